"""Models with branches and state, and ONNX Runtime run as a stream."""

import numpy as np

from tests.support.batched import text_model
from tests.support.compiled import onnxruntime_session


def either(condition, outputs, then, otherwise):
    first, second = (f"g () => ({outputs}) {{ {body} }}" for body in (then, otherwise))
    return f"If({condition}) <then_branch = {first}, else_branch = {second}>"


def weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape) / np.sqrt(shape[0])


def decoder():
    """A merged decoder in miniature, with the shapes and the state to build it with.

    Its first call replaces both caches. Later ones add to the first and leave the second.
    """

    def attend(queries, keys, result):
        return f"""t{result} = Transpose<perm=[0,1,3,2]>({keys})
            p{result} = MatMul({queries}, t{result}) s{result} = Softmax(p{result})
            {result} = MatMul(s{result}, {keys})"""

    project = "m = MatMul(x, w) new = Mul(m, half)"
    choice = either(
        "cached",
        "z, own, other",
        f"""{project} own = Concat<axis=2>(past_own, new) other = Identity(nothing)
            {attend("x", "own", "a")} {attend("a", "past_other", "z")}""",
        f"""{project} own = Identity(new) other = MatMul(context, w)
            {attend("x", "own", "a")} {attend("a", "other", "z")}""",
    )
    inputs = """float[1,2,S,16] x, float[1,2,5,16] context, bool[1] cached,
        float[1,2,P,16] past_own, float[1,2,5,16] past_other"""
    model = text_model(
        inputs,
        f"y, present_own, present_other = {choice}",
        "y present_own present_other",
        w=weights(16, 16),
        half=0.5,
        nothing=np.zeros((0, 2, 1, 16)),
    )
    shapes = {"x": (1, 2, (1, 3), 16), "past_own": (1, 2, (0, 6), 16)}
    return model, {"shapes": shapes, "state": {"present_*": "past_*"}}


def decoder_feeds(tokens, cached, seed=0):
    random = np.random.default_rng(seed)
    return {
        "x": random.normal(size=(1, 2, tokens, 16)).astype(np.float32),
        "context": random.normal(size=(1, 2, 5, 16)).astype(np.float32),
        "cached": np.array([cached]),
    }


def recurrent():
    """A cell of fixed shapes, all inside the branch that `rate` takes."""
    cell = "a = MatMul(x, w) b = MatMul(h, u) c = Add(a, b) n = Tanh(c) z = MatMul(n, w)"
    choice = either("is_usual", "z, n", cell, "z = Neg(x) n = Abs(h)")
    return text_model(
        "float[1,32] x, float[1,32] h, int64 rate",
        f"is_usual = Equal(rate, usual) y, next = {choice}",
        "y next",
        usual=16000,
        w=weights(32, 32),
        u=weights(32, 32, seed=1),
    )


def stream_in_onnxruntime(model, state, start, calls):
    """Each call's outputs. `state` has each output's input, and `start` their first values."""
    kept, session = dict(start), onnxruntime_session(model)
    names = [each.name for each in session.get_outputs()]
    for feeds in calls:
        outputs = dict(zip(names, session.run(names, kept | feeds), strict=True))
        kept |= {read: outputs[written] for written, read in state.items() if outputs[written].size}
        yield {name: value for name, value in outputs.items() if name not in state}
