"""Reads a user's frame as planes of bytes, which are copied only if their pixels lie apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from edgeinfer.core.binding.library import RawFrame
from edgeinfer.core.errors import InputError
from edgeinfer.core.suggestions import suggest

if TYPE_CHECKING:
    from numpy.typing import NDArray

Format = Literal["rgb", "bgr", "rgba", "bgra", "xbgr", "grey", "nv12", "i420", "yuyv"]
Encoding = Literal["bt601", "bt709", "jpeg"]

_LONGEST_SIDE = 32768
_ENCODINGS = ("bt601", "bt709", "jpeg")
# Its edgeinfer_pixel_format, the bytes of a pixel in the first plane, and the array's shape.
_FORMATS = {
    "rgb": (0, 3, "(height, width, 3)"),
    "bgr": (1, 3, "(height, width, 3)"),
    "rgba": (2, 4, "(height, width, 4)"),
    "bgra": (3, 4, "(height, width, 4)"),
    "xbgr": (9, 4, "(height, width, 4)"),
    "grey": (4, 1, "(height, width)"),
    "nv12": (5, 1, "(height * 3 / 2, width) with even sides, or be the tuple of planes (y, uv)"),
    "i420": (6, 1, "(height * 3 / 2, width) with even sides, or be the tuple of planes (y, u, v)"),
    "yuyv": (7, 2, "(height, width, 2) with an even width"),
}
_REVERSED = {"rgb": "bgr", "bgr": "rgb"}
# picamera2 names the bytes from last to first.
_OTHER_NAMES = {
    "rgb888": "bgr",
    "bgr888": "rgb",
    "xrgb8888": "bgra",
    "xbgr8888": "rgba",
    "yuv420": "i420",
    "gray": "grey",
}


@dataclass
class Frame:
    """Each plane is rows x pixels x bytes, and each of its rows is dense."""

    planes: list[NDArray[np.uint8]]
    format: int
    encoding: int

    @property
    def height(self) -> int:
        return int(self.planes[0].shape[0])

    @property
    def width(self) -> int:
        return int(self.planes[0].shape[1])

    def raw(self) -> RawFrame:
        """Valid for as long as this frame lives."""
        first, *chroma = self.planes
        return RawFrame(
            pixels=first.ctypes.data,
            width=self.width,
            height=self.height,
            stride=_stride(first),
            format=self.format,
            encoding=self.encoding,
            chroma=tuple(plane.ctypes.data for plane in chroma),
            chroma_stride=_stride(chroma[0]) if chroma else 0,
        )


def read_frame(frame: Any, format: str, encoding: str) -> Frame:
    name = _format_name(format)
    if encoding not in _ENCODINGS:
        hint = suggest(str(encoding), _ENCODINGS, "Encodings")
        raise InputError(f"Unknown YUV encoding {encoding!r}. {hint}")
    is_planar = name in ("nv12", "i420")
    if is_planar and isinstance(frame, (tuple, list)):
        planes = _given_planes([_bytes_of(plane) for plane in frame], name)
    else:
        array = _bytes_of(frame)
        planes = _stacked_planes(array, name) if is_planar else [_packed_plane(array, name)]
    height, width = planes[0].shape[:2]
    if not (0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE):
        raise InputError(
            f"The frame is {width} x {height} pixels, and a side must be from 1 to {_LONGEST_SIDE}."
        )
    if name in _REVERSED and planes[0].strides[2] == -1:
        # The usual way from OpenCV's order to RGB: frame[..., ::-1].
        planes, name = [planes[0][..., ::-1]], _REVERSED[name]
    planes = [plane if _has_dense_rows(plane) else plane.copy() for plane in planes]
    if len({_stride(plane) for plane in planes[1:]}) > 1:
        planes[1:] = [plane.copy() for plane in planes[1:]]
    return Frame(planes, _FORMATS[name][0], _ENCODINGS.index(encoding))


def _format_name(format: str) -> str:
    name = str(format).lower()
    if name in _FORMATS:
        return name
    ours = _OTHER_NAMES.get(name)
    hint = f'For that, give format="{ours}".' if ours else suggest(name, _FORMATS, "Formats")
    raise InputError(f"Unknown pixel format {format!r}. {hint}")


def _bytes_of(frame: Any) -> NDArray[np.uint8]:
    if frame is None:
        raise InputError("The frame is None, which OpenCV gives when it cannot read one.")
    if not any(hasattr(frame, each) for each in ("__array__", "__array_interface__", "strides")):
        raise InputError(
            f"A frame is a NumPy array of uint8, not a {type(frame).__name__}. Decode a file "
            "first, and shape raw bytes with numpy.frombuffer(data, numpy.uint8).reshape(...)."
        )
    if getattr(frame, "mode", None) in ("P", "CMYK", "YCbCr", "LAB", "HSV"):
        raise InputError(f'The picture has the mode {frame.mode}. Give it .convert("RGB").')
    array = np.asarray(frame)
    if array.dtype != np.uint8:
        raise InputError(
            f"A frame holds uint8 levels from 0 to 255, and this one holds {array.dtype}. Give "
            "predict the camera's own pixels, or call the model itself on a preprocessed input."
        )
    return array


def _packed_plane(array: NDArray[np.uint8], name: str) -> NDArray[np.uint8]:
    depth, plane = _FORMATS[name][1], array
    if array.ndim == 2 and depth <= 2 and array.shape[1] % depth == 0:
        plane = array.reshape(array.shape[0], array.shape[1] // depth, depth)
    if plane.ndim != 3 or plane.shape[2] != depth or (name == "yuyv" and plane.shape[1] % 2):
        raise _wrong_shape(array.shape, name)
    return plane


def _stacked_planes(array: NDArray[np.uint8], name: str) -> list[NDArray[np.uint8]]:
    """As OpenCV and picamera2 keep them: the chroma in the rows below the luma."""
    if array.shape[2:] not in ((), (1,)) or array.ndim < 2 or len(array) % 3 or array.shape[1] % 2:
        raise _wrong_shape(array.shape, name)
    rows, width = len(array) // 3, array.shape[1]
    luma, chroma = array[: 2 * rows].reshape(2 * rows, width, 1), array[2 * rows :]
    if name == "nv12":
        return [luma, chroma.reshape(rows, width // 2, 2)]
    return [luma, *chroma.reshape(2, rows, width // 2, 1)]


def _given_planes(planes: list[NDArray[np.uint8]], name: str) -> list[NDArray[np.uint8]]:
    shapes = [plane.shape for plane in planes]
    if not planes or planes[0].ndim != 2:
        raise InputError(f"The first plane of {name} is (height, width), and these are {shapes}.")
    height, width = shapes[0]
    half = ((height + 1) // 2, (width + 1) // 2)
    if name == "nv12" and shapes[1:] in ([(*half, 2)], [(half[0], 2 * half[1])]):
        return [planes[0][..., None], planes[1].reshape(*half, 2)]
    if name == "i420" and shapes[1:] == [half, half]:
        return [plane[..., None] for plane in planes]
    wanted = [shapes[0], (*half, 2)] if name == "nv12" else [shapes[0], half, half]
    raise InputError(f"The planes of {name} must have the shapes {wanted}, and not {shapes}.")


def _wrong_shape(shape: tuple[int, ...], name: str) -> InputError:
    depth = shape[2] if len(shape) == 3 else 1 if len(shape) == 2 else 0
    fitting = [f'"{each}"' for each, (_, step, _) in _FORMATS.items() if step == depth]
    hint = ""
    if len(shape) == 4:
        hint = " Give one frame at a time, with no batch axis."
    elif fitting and depth != _FORMATS[name][1]:
        hint = f" That shape suits the format {' or '.join(fitting)}."
    elif len(shape) == 3 and not fitting and shape[0] <= 4:
        hint = " Put the channels last, with frame.transpose(1, 2, 0)."
    return InputError(
        f'The frame has the shape {shape}. In the format "{name}" it must have the shape '
        f"{_FORMATS[name][2]}.{hint}"
    )


def _has_dense_rows(plane: NDArray[np.uint8]) -> bool:
    return bool(plane[0].flags.c_contiguous) and abs(_stride(plane)) >= plane[0].nbytes


def _stride(plane: NDArray[np.uint8]) -> int:
    """NumPy gives an axis of length 1 any stride."""
    return int(plane.strides[0] if len(plane) > 1 else plane[0].nbytes)
