"""The float model, made to answer under the names of a bundle's inputs and outputs."""

from collections.abc import Mapping, Sequence

import numpy as np

from edgeinfer.checking.parity.expected import in_onnx_layout
from edgeinfer.checking.reference.litert import oracle_for
from edgeinfer.checking.reference.sorted_tensors import sorted_tensors
from edgeinfer.checking.reference.structure import Assembly, input_names
from edgeinfer.core.binding.inputs import takes
from edgeinfer.core.decoding import DETECTING
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.generator.frontend.formats import Model
from edgeinfer.generator.frontend.tflite.model import TfliteModel
from edgeinfer.generator.graph import FLOAT, Array, format_shape


class FloatModel:
    def __init__(
        self, name: str, source: Model, manifest: Manifest, built: Model | None = None
    ) -> None:
        """`built` is the bundle's own model. A TFLite one may take its inputs quantised."""
        self._built = built
        self.name = name
        self.source = source
        self._manifest = manifest
        self._oracle = oracle_for(source)
        self.model = model = self._oracle.model
        written = self._oracle.written_by
        inputs, outputs = input_names(model), [info.name for info in model.graph.output]
        self._inputs = self._matched("inputs", [i.name for i in manifest.inputs], inputs, inputs)
        self._outputs = self._matched(
            "outputs", [info.name for info in manifest.outputs], outputs, [*written, *outputs]
        )
        self._assemblies = {ours: Assembly(own, written) for ours, own in self._outputs.items()}
        # Tensors whose rows another model may give in another order, and such outputs of ours.
        self.sorted = sorted_tensors(model.graph, is_detector=manifest.task in DETECTING)
        self.sorted_outputs = [ours for ours, own in self._outputs.items() if own in self.sorted]

    def _matched(
        self, role: str, ours: Sequence[str], own: Sequence[str], allowed: Sequence[str]
    ) -> dict[str, str]:
        """By name, or else by position."""
        if set(ours) <= set(allowed):
            return {name: name for name in ours}
        if len(ours) != len(own):
            raise UsageError(
                f"{self.name} has the {role} {', '.join(own)}, and the bundle has "
                f"{', '.join(ours)}. Name the float model that this one was quantised from."
            )
        return dict(zip(ours, own, strict=True))

    def feeds(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        laid_out = in_onnx_layout(inputs, self._manifest)
        return {self._inputs[name]: self._real(name, value) for name, value in laid_out.items()}

    def _real(self, name: str, value: Array) -> Array:
        if not isinstance(self._built, TfliteModel):
            return value
        ours, source = self._built.tensors[name], self.source
        takes_floats = (
            not isinstance(source, TfliteModel)
            or source.tensors[self._inputs[name]].type == "FLOAT32"
        )
        if not (ours.is_quantised and takes_floats):
            return value
        return np.asarray((value.astype(FLOAT) - int(ours.zero_points[0])) * ours.scales[0])

    def run(self, inputs: Mapping[str, Array]) -> dict[str, tuple[Array, Array]]:
        """Each output, with the number of the concatenated part that each element is in."""
        names = [name for each in self._assemblies.values() for name in each.names()]
        values = self._oracle.evaluate(self.feeds(inputs), names)
        for info in self._manifest.outputs:
            if not takes(info, shape := values[self._outputs[info.name]].shape):
                raise UsageError(
                    f"{self.name} gives {format_shape(shape)} for {info.name!r}, and the bundle "
                    f"{format_shape(info.shape)}. Name the float model that it was quantised from."
                )
        return {
            name: (values[each.name], each.parts(values)) for name, each in self._assemblies.items()
        }
