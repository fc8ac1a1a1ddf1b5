"""The reference's side of a parity check, for one bundle and one set of inputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from onnx import ModelProto

from edgeinfer.checking.parity.ties import is_tie, selections, taken_by
from edgeinfer.checking.reference.branches import inline_branches
from edgeinfer.checking.reference.halves import unrounded
from edgeinfer.checking.reference.litert import oracle_for
from edgeinfer.checking.reference.samples import SAMPLE_FILE, inputs_at
from edgeinfer.checking.reference.structure import Assembly
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.sizes import first_sizes
from edgeinfer.core.tensor_file import read_tensors
from edgeinfer.generator.frontend.formats import Model, load_any_model
from edgeinfer.generator.graph import Array


def reference_model(bundle: Path) -> Model:
    """The model that the device computes."""
    source = bundle / "reference" / "model.tflite"
    if not source.is_file():
        source = source.with_suffix(".onnx")
    if not source.is_file():
        raise UsageError(
            f"{source} is missing, so there is nothing to compare with. "
            "Use the bundle as it was built, not a device's copy, or build it again."
        )
    return load_any_model(source)


def seeded_inputs(
    bundle: Path, manifest: Manifest, model: ModelProto, sizes: Mapping[str, int] | None = None
) -> dict[str, Array]:
    path = bundle / "reference" / SAMPLE_FILE
    if sizes or manifest.state or not path.is_file():
        return inputs_at(model, manifest, sizes or first_sizes(manifest))
    names = [info.name for info in manifest.inputs]
    return dict(zip(names, read_tensors(path, manifest.inputs), strict=True))


def in_onnx_layout(inputs: Mapping[str, Array], manifest: Manifest) -> dict[str, Array]:
    channels_last = manifest.options.get("input_layout") == "nhwc"
    state = {each.input.name for each in manifest.state}
    pictures = {n for n, v in inputs.items() if channels_last and v.ndim == 4 and n not in state}
    return {n: v.transpose(0, 3, 1, 2).copy() if n in pictures else v for n, v in inputs.items()}


class Expected:
    """`inputs` are as the bundle takes them: those given, and seeded ones for the rest."""

    def __init__(
        self,
        bundle: Path,
        manifest: Manifest,
        given: Mapping[str, Array],
        sizes: Mapping[str, int] | None = None,
    ) -> None:
        self.oracle = oracle_for(model := reference_model(bundle))
        self.inputs = seeded_inputs(bundle, manifest, self.oracle.model, sizes) | dict(given)
        self._feeds = in_onnx_layout(self.inputs, manifest)
        self._outputs = [info.name for info in manifest.outputs]
        if isinstance(model, ModelProto) and any(node.op_type == "If" for node in model.graph.node):
            inline_branches(model, self._feeds, self._outputs)
            self.oracle = oracle_for(model)
        self._assemblies = {name: Assembly(name, self.oracle.written_by) for name in self._outputs}
        self._selections = selections(self.oracle, self._outputs)
        # The results of selections in which the reference follows the device.
        self.ties: dict[str, Array] = {}
        self.values: dict[str, Array] = {}

    def compute(self, actual: Mapping[str, Array], tolerance: float) -> None:
        """Fill `values` with each tensor in `actual` that the model has under that name."""
        choices = [each for each in self._selections if each.indices in actual]
        names = self._needed(actual)
        self.ties = {}
        self.values = self.oracle.evaluate(self._feeds, names)
        for choice in choices:
            if is_tie(choice, actual[choice.indices], self.values, tolerance):
                self.ties |= taken_by(choice, actual[choice.indices], self.values)
                self.values = self.oracle.evaluate(self._feeds, names, self.ties)

    def compute_stepwise(self, actual: Mapping[str, Array], tolerance: float) -> None:
        """As `compute`, but each tensor is made from the nearest ones before it in `actual`."""
        self.values = self.oracle.evaluate_stepwise(self._feeds, self._needed(actual), actual)
        self.ties = {}
        for each in self._selections:
            if each.indices in actual and is_tie(
                each, actual[each.indices], self.values, tolerance
            ):
                self.ties |= taken_by(each, actual[each.indices], self.values)
        self.values |= self.ties

    def in_float64(self, names: Sequence[str]) -> dict[str, Array]:
        """With the same indices selected, or a tie would pass for the reference's own error."""
        indices = [each.indices for each in self._selections]
        selected = self.oracle.evaluate(self._feeds, indices, self.ties)
        return self.oracle.evaluate_in_float64(selected, names)

    def rounded_otherwise(self, names: Sequence[str], trials: int) -> Iterator[dict[str, Array]]:
        return self.oracle.evaluate_rounded_otherwise(self._feeds | self.ties, names, trials)

    def tie_notes(self) -> list[str]:
        return [
            f"{each.indices!r} "
            + (
                "breaks a tie the other way"
                if each.is_ordered
                else "has no order, and is the same set"
            )
            + "; the reference went on from the device's choice."
            for each in self._selections
            if each.indices in self.ties
        ]

    def pairs(self, actual: Mapping[str, Array]) -> list[tuple[str, Array, Array]]:
        """Those that the model has: the name, the device's value and the reference's."""
        known = ((n, value, self.values[n]) for n, value in actual.items() if n in self.values)
        return [(name, unrounded(value, right), right) for name, value, right in known]

    def parts(self, name: str) -> Array | None:
        return self._assemblies[name].parts(self.values) if name in self._assemblies else None

    def _needed(self, actual: Mapping[str, Array]) -> list[str]:
        return [
            *self._known(actual),
            *(name for assembly in self._assemblies.values() for name in assembly.names()),
            *(each.scores for each in self._selections if each.indices in actual),
        ]

    def _known(self, names: Iterable[str]) -> Sequence[str]:
        written = self.oracle.written_by
        return [name for name in names if name in written or name in self._outputs]
