"""What a bundle's tensors are held to at each precision."""

from collections.abc import Mapping

from edgeinfer.core.classes import is_classifier
from edgeinfer.core.manifest import Manifest
from edgeinfer.deploy.inference import Inference
from edgeinfer.deploy.parity.compare import (
    compare,
    compare_half,
    compare_quantised,
    top_class_problem,
)
from edgeinfer.deploy.parity.expected import Expected
from edgeinfer.deploy.parity.limits import Limits
from edgeinfer.deploy.parity.result import TensorParity
from edgeinfer.generator.graph import Array
from edgeinfer.generator.reference.quantised import quantiser_of


class Rule:
    """Runs the reference for one inference of the device, and compares tensors with it."""

    def __init__(
        self, manifest: Manifest, inference: Inference, expected: Expected, limits: Limits
    ) -> None:
        self._manifest = manifest
        self._inference = inference
        self._expected = expected
        self._limits = limits
        self._tensors = inference.tensors()
        if manifest.precision == "int8":
            # One value rounded the other way changes many after it, so errors must not add up.
            expected.compute_stepwise(self._tensors, limits.tolerance)
        else:
            is_half = manifest.precision == "fp16"
            expected.compute(self._tensors, limits.noise_share if is_half else limits.tolerance)

    def outputs(self) -> list[TensorParity]:
        outputs = self.compare_all(self._inference.outputs)
        is_fp32 = self._manifest.precision == "fp32"
        if is_fp32 and is_classifier(self._manifest) and (scores := outputs[0]).passed:
            actual, expected = self._inference.outputs, self._expected.values
            scores.problem = top_class_problem(actual[scores.name], expected[scores.name])
            scores.passed = not scores.problem
        return outputs

    def compare_all(self, tensors: Mapping[str, Array]) -> list[TensorParity]:
        """Those that the ONNX model has."""
        values = self._expected.values
        return [self._compare(name, each) for name, each in tensors.items() if name in values]

    def _compare(self, name: str, actual: Array) -> TensorParity:
        expected, parts = self._expected.values[name], self._expected.parts(name)
        if self._manifest.precision == "fp16":
            return compare_half(name, actual, expected, self._limits, parts)
        # What was only moved since the device last stored it has had no occasion to be rounded.
        if quantiser_of(name, self._expected.oracle.written_by, short_of=self._tensors):
            return compare_quantised(name, actual, expected, self._limits)
        return compare(name, actual, expected, self._limits.tolerance, parts)
