"""Picks ONNX's inference cases on numeric tensors, and judges our answers to them."""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend import readers
from edgeinfer.generator.frontend.checks import LAST_OPSET, RUNTIME_TYPES
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.readers.source import OPERATORS
from tests.support.batched import run_together

# Inputs that give a shape or a mode, by position.
_CONSTANT_INPUTS = {
    "ConstantOfShape": (0,),
    "Range": (0, 1, 2),
    "Pad": (1, 3),
    "Slice": (1, 2, 3, 4),
    "Resize": (1, 2, 3),
    "Dropout": (1, 2),
    "STFT": (1, 2, 3),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1, 2, 3, 4),
    **dict.fromkeys(("HannWindow", "HammingWindow", "BlackmanWindow", "If"), (0,)),
    **dict.fromkeys(("DFT", "Col2Im"), (1, 2)),
    "Loop": (0, 1),
    **dict.fromkeys(
        ("Reshape", "Expand", "Tile", "AffineGrid", "Squeeze", "Unsqueeze", "Split"), (1,)
    ),
    **dict.fromkeys(("TopK", "CumSum", "CumProd", "Upsample", "OneHot", "CenterCropPad"), (1,)),
}


@dataclass
class Case:
    name: str
    operator: str
    model: onnx.ModelProto
    feeds: dict
    expected: dict
    rtol: float
    atol: float
    # Whether the table has its operator, and the kernels its element types.
    is_listed: bool


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def _prepare(test):
    graph = test.model.graph
    if "_expanded" in test.name or len(graph.node) != 1:
        return None
    (node,) = graph.node
    if "training" in test.name + node.domain or node.domain == "ai.onnx.ml":
        return None
    if node.op_type == "Bernoulli":  # Its answers are those of NumPy's generator.
        return None
    inputs, outputs = ([_array(value) for value in values] for values in test.data_sets[0])
    if any(array is None or array.dtype.kind in "OSU" for array in inputs + outputs):
        return None
    is_listed = node.op_type in OPERATORS and all(
        a.dtype in RUNTIME_TYPES for a in inputs + outputs
    )
    model = onnx.ModelProto()
    model.CopyFrom(test.model)
    # A size from data is named after its node, and many cases become one program.
    model.graph.node[0].name = test.name
    # A case is written for its operator's newest version, which may be past our last opset.
    model.opset_import[0].version = min(model.opset_import[0].version, LAST_OPSET)
    feeds = dict(zip((value.name for value in graph.input), inputs, strict=True))
    positions = (
        (1,) if node.op_type.startswith("Reduce") else _CONSTANT_INPUTS.get(node.op_type, ())
    )
    for name in {name for index, name in enumerate(node.input) if name and index in positions}:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    expected = dict(zip((value.name for value in graph.output), outputs, strict=True))
    if node.op_type == "HammingWindow":
        _state_defaults(model.graph.node[0], test.model.opset_import[0].version)
    if test.name.startswith("test_dft_inverse"):
        expected = {"y": _inverse_dft(feeds["x"])}
    model = model if node.domain else _at_least_opset_7(model)
    return Case(test.name, node.op_type, model, feeds, expected, test.rtol, test.atol, is_listed)


def _state_defaults(node, opset):
    """Opset 29 changed the window's coefficients, so its cases are not those of an older opset."""
    given = {each.name for each in node.attribute}
    for name, attribute in onnx.defs.get_schema(node.op_type, opset).attributes.items():
        if name not in given and attribute.default_value.type:
            node.attribute.append(attribute.default_value)


def _inverse_dft(x):
    """In float64. ONNX's own answer is made in float32, and has 1.9e-7 where the truth is 0."""
    y = np.fft.ifft(x[..., 0].astype(np.float64) + 1j * x[..., 1], axis=1)
    return np.stack([y.real, y.imag], -1).astype(x.dtype)


def _at_least_opset_7(model):
    """An operator that has not changed since opset 1 has cases that say so."""
    (node,), opset = model.graph.node, model.opset_import[0]
    if opset.version < 7 and onnx.defs.get_schema(node.op_type, 7).since_version <= opset.version:
        opset.version = 7
    return model


def collect():
    readers.load_all()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for test in collect_testcases() if (case := _prepare(test))]


def _judge(case, outputs):
    for name, expected in case.expected.items():
        actual = outputs[name]
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return "wrong", f"{name} is {actual.dtype} {actual.shape}"
        if expected.dtype.kind == "f":
            same = np.isclose(actual, expected, case.rtol, case.atol, equal_nan=True)
        else:
            same = actual == expected
        if not same.all():
            return "wrong", f"{name} has {actual[~same][:4]} for {expected[~same][:4]}"
    return "passed", ""


def _run_batch(cases, target):
    """A batch that fails to compile or crashes is halved until the case at fault is alone."""
    try:
        results = run_together([(case.model, case.feeds) for case in cases], target, threads=(1,))
    except Exception as error:
        if len(cases) == 1:
            return {cases[0].name: ("wrong", repr(error)[-1000:])}
        half = len(cases) // 2
        return _run_batch(cases[:half], target) | _run_batch(cases[half:], target)
    return {case.name: _judge(case, outputs) for case, outputs in zip(cases, results, strict=True)}


def refused(cases):
    """The verdicts that need no compiler, by each case's name."""
    verdicts = {}
    for case in cases:
        try:
            import_model(case.model)
        except ModelError as error:
            named = (f"({case.operator}): ", "input '", "output '")
            reasons = [line for line in str(error).splitlines() if any(n in line for n in named)]
            verdicts[case.name] = (
                ("refused", reasons[0].strip()) if reasons else ("wrong", str(error))
            )
        except Exception as error:
            verdicts[case.name] = ("wrong", repr(error))
    return verdicts


def run(cases, target="native", batch=150):
    """By each case's name: passed, refused or wrong, and why."""
    verdicts = refused(cases)
    accepted = [case for case in cases if case.name not in verdicts]
    for start in range(0, len(accepted), batch):
        verdicts |= _run_batch(accepted[start : start + batch], target)
    return verdicts
