"""The packed constants of one program, each stored once."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from edgeinfer.generator.graph import Array, Tensor
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.program import Call, Weight
from edgeinfer.generator.view import Buffer, Space, View, dense_strides


class WeightStore:
    def __init__(self) -> None:
        # The sources are kept alive, so that no other array comes to have their identity.
        self._stored: dict[Hashable, tuple[Weight, list[Array]]] = {}

    def add(
        self,
        name: str,
        value: Array | Callable[[], Array],
        sources: Sequence[Tensor | Array],
        packing: str,
    ) -> View:
        """`sources` and `packing` must settle `value`, which is otherwise its own source."""
        arrays = [each.data if isinstance(each, Tensor) else each for each in sources]
        if not arrays:
            value = value() if callable(value) else value
            arrays = [value]
        key = packing, *map(_identity, arrays)
        if key not in self._stored:
            packed = value() if callable(value) else value
            buffer = Buffer(name, Space.WEIGHTS, packed.nbytes)
            self._stored[key] = Weight(buffer, packed, packing), arrays
        weight, _ = self._stored[key]
        shape = weight.value.shape
        return View(weight.buffer, weight.value.dtype, shape, dense_strides(shape))

    def sources(self) -> dict[Buffer, Hashable]:
        """Equal for two buffers that hold the same constants, however each is packed."""
        return {
            weight.buffer: tuple(map(_identity, arrays)) for weight, arrays in self._stored.values()
        }

    def place(self, calls: Sequence[Call], alignment: int) -> list[Weight]:
        """Lay out the weights that calls use, in the order of use, which prefetching relies on."""
        used = {view.buffer for call in calls for view in call.views()}
        weights = [weight for weight, _ in self._stored.values() if weight.buffer in used]
        end = 0
        for weight in weights:
            weight.buffer.offset = align(end, alignment)
            end = weight.buffer.offset + weight.buffer.nbytes
        return weights


def _identity(array: Array) -> Hashable:
    """Which elements of which constant these are, however often it was transposed or reshaped.

    Values must play no part: two weights that are equal today may differ after retraining.
    """
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return id(owner), array.ctypes.data, array.dtype, array.shape, array.strides
