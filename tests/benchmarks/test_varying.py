"""The races on published models: ONNX Runtime's side, and which outputs count as right."""

import numpy as np
import onnx

from benchmarks.cases import Case
from benchmarks.outputs import check_outputs
from benchmarks.varying.programs import Session
from benchmarks.varying.workloads import Part
from edgeinfer.generator.onnx_runtime import open_session
from tests.support.measured import parse


def test_a_session_keeps_its_cache_and_gives_only_what_our_build_does(tmp_path):
    text = """net (float[1,1,1,2] x, bool grows, float[1,1,n,2] past_key_values)
            => (float[1,1,1,2] spare, float[1,1,1,1] total, float[1,1,m,2] present) {
        spare, present = If(grows) <
            then_branch = a () => (s, p) { s = Neg(x) p = Concat<axis=2>(past_key_values, x) },
            else_branch = b () => (t, q) { t = Abs(x) q = Identity(nothing) }>
        total = ReduceSum(past_key_values)
    }"""
    onnx.save(parse(text, nothing=np.zeros((1, 1, 0, 2), np.float32)), tmp_path / "net.onnx")
    model = Part("net", tmp_path / "net.onnx", {"cut_at": ["total"]}).for_onnxruntime()
    assert list(model.graph.node[0].output) == ["present"]
    session = Session(open_session(model))

    def total(grows):
        outputs = session({"x": np.float32([[[[1, 2]]]]), "grows": np.array(grows)})
        assert list(outputs) == ["total"]
        return outputs["total"].item()

    assert [total(grows) for grows in (True, False, True, True)] == [0, 3, 3, 6]
    session.reset()
    assert total(True) == 0


def test_float64_excuses_three_times_the_references_own_error(tmp_path):
    case = Case(
        "net", tmp_path, {}, {"y": np.float32([1.01, 0])}, precise={"y": np.array([1.0, 0])}
    )
    near, far = (check_outputs(case, [np.float32([1, n])], "", is_ours=True) for n in (0.02, 0.04))
    assert near[0] == ""
    assert "wrong output" in far[0]
