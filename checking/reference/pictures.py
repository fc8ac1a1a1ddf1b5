"""Pictures through Pillow: what `edgeinfer run` feeds a model, and the C++ code's reference."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import MAX_PICTURE_SIDE, Filter, PictureShape, Preprocessing

# Above a 108-megapixel phone photo; two copies at four bytes a pixel stay near 1 GB.
MAX_PICTURE_PIXELS = 128_000_000

_TAGS = ExifTags.Base
_WHITE_IS_ZERO, _PLANAR = 0, 2
# By EXIF orientation. Pillow's own function also writes the EXIF data back, and fails if any other
# entry is malformed.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# By a file's first bytes.
_WHY_UNOPENED = {
    (b"\xff\xd8\xff",): "is a JPEG whose header or EXIF data is damaged. Save it again without "
    "its metadata.",
    (b"II*\0", b"MM\0*"): "is a TIFF that is damaged, or of a kind that Pillow cannot read. Save "
    "it as PNG.",
}


def load_picture(path: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, over white where transparent, 8-bit RGB or L."""
    too_large = (
        f"{path} is too large: the limits are {MAX_PICTURE_PIXELS:,} pixels, and "
        f"{MAX_PICTURE_SIDE:,} on a side. Scale it down first."
    )
    try:
        with warnings.catch_warnings():
            # Of sizes, which are checked below, and of malformed metadata, which is passed over.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            with Image.open(path) as image:
                pixels = image.width * image.height
                if pixels > MAX_PICTURE_PIXELS or max(image.size) > MAX_PICTURE_SIDE:
                    raise UsageError(too_large)
                tiff_tags = dict(getattr(image, "tag_v2", {}))
                _check_planes(tiff_tags, path)
                image.load()
                turn = _UPRIGHT.get(image.getexif().get(_TAGS.Orientation, 1))
                picture = _opaque(_eight_bit(image, tiff_tags, path))
        return picture if turn is None else picture.transpose(turn)
    except UsageError:
        raise
    except Image.DecompressionBombError as error:
        raise UsageError(too_large) from error
    except UnidentifiedImageError as error:
        raise UsageError(f"{path} {_why_unopened(path)}") from error
    except Exception as error:  # On damage, Pillow's parsers raise errors of any kind.
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read the picture {path}: {reason}.") from error


def _why_unopened(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    return next(
        (reason for starts, reason in _WHY_UNOPENED.items() if start.startswith(starts)),
        "is not a picture that Pillow can open. Pass a PNG, JPEG, BMP or the like, or an array as "
        ".npy or .npz.",
    )


def _check_planes(tiff_tags: Mapping[int, Any], path: Path) -> None:
    """Pillow reads the planes of an uncompressed TIFF as plain bytes, whatever they hold."""
    is_raw = tiff_tags.get(_TAGS.Compression, 1) == 1
    is_plain = set(tiff_tags.get(_TAGS.BitsPerSample, ())) == {8}
    is_plain &= tiff_tags.get(_TAGS.PhotometricInterpretation) != _WHITE_IS_ZERO
    if tiff_tags.get(_TAGS.PlanarConfiguration) == _PLANAR and is_raw and not is_plain:
        raise UsageError(
            f"{path} is an uncompressed planar TIFF that is white-is-zero or not 8-bit, which "
            "Pillow misreads. Save it as PNG, or as a TIFF that is interleaved or compressed."
        )


def _eight_bit(image: Image.Image, tiff_tags: Mapping[int, Any], path: Path) -> Image.Image:
    """Pillow narrows 16-bit colour as it reads, but would clip 16-bit grey at 255."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    levels = np.asarray(image)
    if image.mode == "F" or levels.min() < 0 or levels.max() > 65535:
        raise UsageError(
            f"{path} has floating-point, signed or 32-bit pixels, whose white level is unknown. "
            "Save it with 8 or 16 bits, or pass the model's input as .npy."
        )
    # Nor does it scale 12 bits, or invert more than 8.
    white = 4095 if tiff_tags.get(_TAGS.BitsPerSample) == (12,) else 65535
    table = np.rint(np.arange(white + 1) * 255 / white).astype(np.uint8)
    is_inverted = tiff_tags.get(_TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO
    narrowed = (table[::-1] if is_inverted else table)[levels]
    if "transparency" in image.info:
        narrowed[levels == image.info["transparency"]] = 255
    return Image.fromarray(narrowed)


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    layer = image if image.mode == "RGBA" else image.convert("RGBA")
    backdrop = Image.new("RGB", image.size, "white")
    backdrop.paste(layer, mask=layer)
    return backdrop


@dataclass(frozen=True)
class Placement:
    """The resized picture's size, and where its corner lies in the input: negative in a crop."""

    width: int
    height: int
    left: int
    top: int


def place(size: tuple[int, int], preprocessing: Preprocessing, shape: PictureShape) -> Placement:
    """Sizes round as torchvision's Resize and CenterCrop do, and as YOLO's letterbox does."""
    width, height = size
    if preprocessing.resize == "stretch":
        return Placement(shape.width, shape.height, 0, 0)
    if preprocessing.resize in ("letterbox", "corner-letterbox"):
        ratio = min(shape.width / width, shape.height / height)
        width, height = max(1, round(width * ratio)), max(1, round(height * ratio))
        if preprocessing.resize == "corner-letterbox":
            return Placement(width, height, 0, 0)
        return Placement(width, height, (shape.width - width) // 2, (shape.height - height) // 2)
    least = min(shape.width, shape.height)
    side = preprocessing.shorter_side or least
    cover_width, cover_height = shape.width * side // least, shape.height * side // least
    if cover_width * height >= cover_height * width:
        width, height = cover_width, cover_width * height // width
    else:
        width, height = cover_height * width // height, cover_height
    left, top = round((width - shape.width) / 2), round((height - shape.height) / 2)
    return Placement(width, height, -left, -top)


def preprocess(image: Image.Image, preprocessing: Preprocessing, info: TensorInfo) -> NDArray[Any]:
    """The model's input for one picture, which is repeated to fill a batch."""
    shape = preprocessing.picture_shape(info).for_frame(*image.size)
    placement = place(image.size, preprocessing, shape)
    if placement.width * placement.height > MAX_PICTURE_PIXELS:
        raise UsageError(
            f"A {image.width}x{image.height} picture is too narrow to be resized and cropped to "
            f"{shape.width}x{shape.height}. Crop it first."
        )
    mode = "L" if shape.channels == 1 else "RGB"
    canvas = Image.new(mode, (shape.width, shape.height), (preprocessing.fill,) * shape.channels)
    source = image if image.mode == mode else image.convert(mode)
    resized = _resize(source, (placement.width, placement.height), preprocessing.filter)
    canvas.paste(resized, (placement.left, placement.top))

    levels = np.atleast_3d(np.asarray(canvas))
    if preprocessing.colour == "bgr":
        levels = levels[..., ::-1]
    gains, offsets = preprocessing.gains_and_offsets()
    values = levels * np.array(gains, np.float32) + np.array(offsets, np.float32)
    if np.dtype(info.dtype).kind != "f":
        limits = np.iinfo(info.dtype)
        values = np.rint(values).clip(limits.min, limits.max)
    if not shape.channels_last:
        values = values.transpose(2, 0, 1)
    return np.array(np.broadcast_to(values, shape.axes), dtype=info.dtype, order="C")


def _resize(image: Image.Image, size: tuple[int, int], filter_name: Filter) -> Image.Image:
    if filter_name != "plain-bilinear":
        return image.resize(size, Image.Resampling[filter_name.upper()])
    # An affine transform samples two by two pixels and does not antialias, as OpenCV does.
    # On floats, since on bytes it would truncate where OpenCV rounds.
    steps = (image.width / size[0], 0, 0, 0, image.height / size[1], 0)
    bands = [
        band.convert("F").transform(size, Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR)
        for band in image.split()
    ]
    return Image.merge(image.mode, [band.point(lambda x: x + 0.5).convert("L") for band in bands])
