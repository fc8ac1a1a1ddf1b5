"""The reference's side of a parity check, for one bundle and one set of inputs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from pathlib import Path

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.tensor_file import read_tensors
from edgeinfer.deploy.inference import Inference
from edgeinfer.deploy.parity.squeezed import squeezed_names
from edgeinfer.deploy.parity.ties import is_tie, selections
from edgeinfer.generator.frontend.load import load_model
from edgeinfer.generator.graph import Array
from edgeinfer.generator.reference.oracle import Oracle
from edgeinfer.generator.reference.samples import SAMPLE_FILE, sample_inputs
from edgeinfer.generator.reference.structure import Assembly


class Expected:
    """`inputs` are as the bundle takes them: those given, and seeded ones for the rest."""

    def __init__(self, bundle: Path, manifest: Manifest, given: Mapping[str, Array]) -> None:
        source = bundle / "reference" / "model.onnx"
        if not source.is_file():
            raise UsageError(
                f"{source} is missing, so there is nothing to compare with. "
                "Use the bundle as it was built, not a device's copy, or build it again."
            )
        self.oracle = Oracle(load_model(source))
        self.inputs = self._samples(source.with_name(SAMPLE_FILE), manifest) | dict(given)
        channels_last = manifest.options.get("input_layout") == "nhwc"
        self._feeds = {
            name: value.transpose(0, 3, 1, 2).copy() if channels_last and value.ndim == 4 else value
            for name, value in self.inputs.items()
        }
        self._outputs = [info.name for info in manifest.outputs]
        self._assemblies = {name: Assembly(name, self.oracle.written_by) for name in self._outputs}
        self._selections = selections(self.oracle, self._outputs)
        self._squeezed = squeezed_names(manifest.layers, self.oracle.model.graph)
        # The index tensors in which the reference follows the device.
        self.ties: dict[str, Array] = {}
        self.values: dict[str, Array] = {}

    def _samples(self, path: Path, manifest: Manifest) -> dict[str, Array]:
        if not path.is_file():
            return sample_inputs(self.oracle.model, manifest.inputs)
        names = [info.name for info in manifest.inputs]
        return dict(zip(names, read_tensors(path, manifest.inputs), strict=True))

    def under_onnx_names(self, inference: Inference) -> Inference:
        """`inference`, with each squeezed tensor under the name and shape that ONNX gives it."""
        if not inference.layers or not self._squeezed:
            return inference
        values = self.oracle.evaluate(self._feeds, list(self._squeezed.values()))

        def renamed(name: str, value: Array) -> tuple[str, Array]:
            right = values[self._squeezed[name]] if name in self._squeezed else None
            if right is None or right.squeeze().shape != value.squeeze().shape:
                return name, value
            return self._squeezed[name], value.reshape(right.shape)

        layers = [dict(starmap(renamed, layer.items())) for layer in inference.layers]
        return Inference(inference.outputs, layers)

    def compute(self, actual: Mapping[str, Array], tolerance: float) -> None:
        """Fill `values` with each tensor in `actual` that the model has under that name."""
        choices = [each for each in self._selections if each.indices in actual]
        names = [
            *self._known(actual),
            *(name for assembly in self._assemblies.values() for name in assembly.names()),
            *(each.scores for each in choices),
        ]
        self.ties = {}
        self.values = self.oracle.evaluate(self._feeds, names)
        for choice in choices:
            if is_tie(choice, actual[choice.indices], self.values, tolerance):
                self.ties[choice.indices] = actual[choice.indices]
                self.values = self.oracle.evaluate(self._feeds, names, self.ties)

    def parts(self, name: str) -> Array | None:
        return self._assemblies[name].parts(self.values) if name in self._assemblies else None

    def _known(self, names: Iterable[str]) -> Sequence[str]:
        written = self.oracle.written_by
        return [name for name in names if name in written or name in self._outputs]
