"""What a bundle's tensors are held to at each precision."""

from collections.abc import Mapping

import numpy as np

from edgeinfer.checking.parity.compare import (
    compare,
    compare_half,
    compare_quantised,
    top_class_problem,
)
from edgeinfer.checking.parity.evidence import Finding, weigh_evidence
from edgeinfer.checking.parity.expected import Expected
from edgeinfer.checking.parity.layers import judge_layers
from edgeinfer.checking.parity.limits import Limits
from edgeinfer.checking.parity.result import LayerParity, TensorParity
from edgeinfer.checking.reference.quantised import quantiser_of
from edgeinfer.checking.runner import Inference
from edgeinfer.core.classes import is_classifier
from edgeinfer.core.manifest import Manifest
from edgeinfer.generator.graph import Array

# The outputs, and the layers if the inference has them.
Findings = tuple[list[TensorParity], list[LayerParity]]


def apply_rule(
    manifest: Manifest, inference: Inference, expected: Expected, limits: Limits
) -> Findings:
    rule = {"fp16": _fp16, "fp16-fast": _fp16_fast, "int8": _int8}.get(manifest.precision, _fp32)
    return rule(manifest, inference, expected, limits)


def _fp32(manifest: Manifest, inference: Inference, expected: Expected, limits: Limits) -> Findings:
    expected.compute(inference.tensors(), limits.tolerance)
    findings: list[Finding] = []

    def compare_all(tensors: Mapping[str, Array]) -> list[TensorParity]:
        found = [
            (compare(name, actual, right, limits.tolerance, expected.parts(name)), actual)
            for name, actual, right in expected.pairs(tensors)
        ]
        findings.extend(found)
        return [result for result, _ in found]

    outputs, *compared = map(compare_all, (inference.outputs, *inference.layers))
    weigh_evidence(findings, inference, expected, limits.tolerance)
    if is_classifier(manifest) and (scores := outputs[0]).passed:
        ((_, actual, right),) = expected.pairs(inference.outputs)
        scores.problem = top_class_problem(actual, right)
        scores.passed = not scores.problem
    if not inference.layers:
        return outputs, []
    return outputs, judge_layers(manifest.layers, compared, expected.inputs)


def _fp16(manifest: Manifest, inference: Inference, expected: Expected, limits: Limits) -> Findings:
    """The ratio is asked of the outputs. Inside a healthy model it dips where values cancel.

    So a layer fails only by a lost value, and one that adds much noise is pointed out.
    """

    def compare_layer(name: str, actual: Array, right: Array) -> TensorParity:
        result = compare_half(name, actual, right, limits)
        if result.snr_db is not None:
            special = ~(np.isfinite(actual) & np.isfinite(right))
            result.passed = np.array_equal(actual[special], right[special], equal_nan=True)
        return result

    layers = []
    if inference.layers:
        expected.compute_stepwise(inference.tensors(), limits.tolerance)
        compared = [[compare_layer(*pair) for pair in expected.pairs(t)] for t in inference.layers]
        layers = _layers(manifest, compared)
    expected.compute(inference.tensors(), limits.noise_share)
    outputs = [
        compare_half(name, actual, right, limits, expected.parts(name))
        for name, actual, right in expected.pairs(inference.outputs)
    ]
    shares = [layer.worst.budget_used if layer.worst else 0 for layer in layers]
    if layers and all(layer.passed for layer in layers):
        is_noisy = max(shares) > 1 or not all(output.passed for output in outputs)
        layers[shares.index(max(shares))].jumped = is_noisy
    return outputs, layers


def _fp16_fast(
    manifest: Manifest, inference: Inference, expected: Expected, limits: Limits
) -> Findings:
    """The ratio is asked of each layer. How the roundings add up is the model's accuracy loss."""
    expected.compute_stepwise(inference.tensors(), limits.tolerance)

    def compare_all(tensors: Mapping[str, Array]) -> list[TensorParity]:
        return [
            compare_half(name, actual, right, limits, expected.parts(name))
            for name, actual, right in expected.pairs(tensors)
        ]

    compared = list(map(compare_all, inference.layers))
    return compare_all(inference.outputs), _layers(manifest, compared)


def _int8(manifest: Manifest, inference: Inference, expected: Expected, limits: Limits) -> Findings:
    """One value rounded the other way changes many after it, so errors must not add up."""
    stored = inference.tensors()
    expected.compute_stepwise(stored, limits.tolerance)

    def compare_all(tensors: Mapping[str, Array]) -> list[TensorParity]:
        return [
            compare_quantised(name, actual, right, limits)
            # What was only moved since the device stored it has had no occasion to be rounded.
            if quantiser_of(name, expected.oracle.written_by, short_of=stored)
            else compare(name, actual, right, limits.tolerance, expected.parts(name))
            for name, actual, right in expected.pairs(tensors)
        ]

    compared = list(map(compare_all, inference.layers))
    return compare_all(inference.outputs), _layers(manifest, compared)


def _layers(manifest: Manifest, compared: list[list[TensorParity]]) -> list[LayerParity]:
    return [
        LayerParity(index=index, name=layer.name, operator=layer.operator, tensors=tensors)
        for index, (layer, tensors) in enumerate(zip(manifest.layers, compared, strict=True))
    ]
