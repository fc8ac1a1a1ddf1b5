"""The operands and fields that integer layers with a sliding window share."""

from dataclasses import dataclass

from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.program import Argument
from edgeinfer.generator.view import View


@dataclass(frozen=True)
class Product:
    """An int8 layer's node, its input as an image, and the fields that all its kernels have."""

    node: Node
    layer: Layer
    source: View
    fields: dict[str, Argument]


def image(view: View) -> Argument:
    """integer/image.h's InputBytes or OutputBytes, from an NCHW-shaped view."""
    batch, channels, height, width = view.shape
    pixel_pitch = view.strides[3] if width > 1 else channels
    return (view, batch, height, width, channels, view.strides[0], view.strides[2], pixel_pitch)


def pixel_pitch(view: View) -> int | None:
    """Of an NCHW-shaped view whose pixels are evenly spaced through the whole batch."""
    channels = view.shape[1]
    matrix = view.transposed((0, 2, 3, 1)).reshaped((view.size // channels, channels))
    if matrix is None:
        return None
    return matrix.strides[0] if matrix.shape[0] > 1 else channels
