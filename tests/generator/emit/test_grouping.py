import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.generator.emit.grouping import group
from edgeinfer.generator.emit.text import KEYWORDS
from edgeinfer.generator.graph import FLOAT, Origin, Tensor
from edgeinfer.generator.program import Call, Parameters
from edgeinfer.generator.view import Buffer, Space, View


def grouped(names, shortcuts=()):
    """A chain of layers, in which layer `to` also reads what layer `start` wrote."""
    values = [
        (Tensor("", (1,)), View(Buffer("", Space.ARENA, 4), FLOAT, (1,), (1,))) for _ in names
    ]
    calls = []
    for at, name in enumerate(names):
        reads = values[at - 1 : at] + [values[start] for start, to in shortcuts if to == at]
        calls.append(Call((Origin(name, "Op"),), Parameters(), "", reads, [values[at]]))
    return {
        stage.name: {block.name: list(block.layers) for block in stage.blocks}
        for stage in group(calls)
    }


RESNET = {
    "stem": {"stem": [0, 1]},
    "layer1": {"layer1_0": [2, 3], "layer1_1": [4]},
    "layer2": {"layer2_0": [5, 6]},
    "head": {"head": [7]},
}


@pytest.mark.parametrize(
    "names",
    [
        "/conv1/Conv /maxpool/MaxPool /layer1/layer1.0/conv1/Conv /layer1/layer1.0/Add "
        "/layer1/layer1.1/conv1/Conv /layer2/layer2.0/downsample/downsample.0/Conv "
        "/layer2/layer2.0/conv1/Conv /fc/Gemm",
        "conv1 maxpool layer1.0.conv1 Add_7 layer1.1.conv1 layer2.0.downsample.0 layer2.0.conv1 fc",
    ],
)
def test_pytorch_and_dotted_names_give_the_models_own_blocks(names):
    assert grouped(names.split()) == RESNET


def test_transformer_and_yolo_names():
    names = ["/embeddings/LayerNorm/Sub", "/encoder/layer.0/attention/MatMul", "/model.2/m.0/Conv"]
    assert grouped(names) == {
        "embeddings": {"embeddings_block": [0]},
        "encoder_layer": {"encoder_layer_0": [1]},
        "model": {"model_2": [2]},
    }


def test_without_names_a_block_ends_where_one_tensor_is_left():
    names = [f"Conv_{number}" for number in range(11)]
    assert grouped(names, shortcuts=[(0, 4), (4, 8)]) == {
        "layers": {"block_1": [0, 1, 2, 3, 4], "block_2": [5, 6, 7, 8], "block_3": [9, 10]}
    }


def test_a_long_model_is_spread_over_files():
    stages = grouped([""] * 500)
    sizes = [sum(map(len, blocks.values())) for blocks in stages.values()]
    assert sizes == [48] * 10 + [20]


WORDS = st.sampled_from(
    ["a", "A", "0", "1", "stem", "int", "run", "a_0", "block", "é", "-", "part"]
)
NAMES = st.tuples(st.sampled_from("./_"), st.lists(WORDS, max_size=4)).map(
    lambda p: p[0].join(p[1])
)


@given(st.lists(NAMES | st.text(max_size=6), max_size=60))
def test_any_names_keep_every_layer_in_order_under_distinct_identifiers(names):
    stages = grouped(names)
    blocks = [block for stage in stages.values() for block in stage.items()]
    assert [layer for _, layers in blocks for layer in layers] == list(range(len(names)))
    functions = [name for name, _ in blocks] + [f"{stage}_stage" for stage in stages]
    assert len(set(functions)) == len(functions)
    for name in functions:
        assert re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name)
        assert name not in KEYWORDS | {"run", "assign", "infer"}
