"""The verdict on a dynamically quantised model whose length varies."""

from functools import cache

import numpy as np
import pytest

from edgeinfer.checking.parity import check_parity
from tests.support.compiled import compile_model
from tests.support.dynamic_layers import feed_forward
from tests.support.measured import here, make_bundle, with_weight


@cache
def compiled(target):
    return compile_model(feed_forward(), target, shapes={"x": (1, (1, 90), 48)})


def verdict(folder, reference, target="native"):
    with here(make_bundle(folder / "bundle", compiled(target), reference)) as staged:
        return check_parity(staged)


@pytest.mark.parametrize("target", ["native", pytest.param("pi-cm4", marks=pytest.mark.slow)])
def test_every_layer_is_compared_at_both_ends_of_the_range(tmp_path, target):
    result = verdict(tmp_path, feed_forward(), target)
    assert result.passed
    assert {sizes["rows"] for sizes in result.sizes_checked} > {1, 90}
    compared = {tensor.name: tensor for layer in result.layers for tensor in layer.tensors}
    assert list(compared) == ["q", "s", "z", "hidden", "q2", "s2", "z2", "out"]
    assert {compared[name].max_abs_error for name in compared if name != "hidden"} == {0}


@pytest.mark.parametrize(
    ("weight", "bit", "seen_in"), [("w", 1, "hidden"), ("w2", 64, "out"), ("wz2", 1, "out")]
)
def test_one_wrong_bit_fails_in_its_own_layer_alone(tmp_path, weight, bit, seen_in):
    def spoilt(values):
        return values ^ bit * (np.arange(values.size) == 5).reshape(values.shape)

    result = verdict(tmp_path, with_weight(feed_forward(), weight, spoilt))
    failed = [each.name for layer in result.layers for each in layer.tensors if not each.passed]
    assert not result.passed
    assert failed == [seen_in]
