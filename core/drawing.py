"""Draws a prediction on its picture."""

import colorsys
import unicodedata
from functools import cache
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgeinfer.core.arrays import Array
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.predictions import Prediction

Colour = tuple[int, int, int]

_MASK_OPACITY = 110
_LEAST_KEYPOINT_SCORE = 0.5
_LONGEST_LABEL = 40
# For COCO's 17 keypoints of a person: the face, the arms, the trunk and the legs.
_COCO_KEYPOINTS = 17
_COCO_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (5, 11, 12, 6), (11, 13, 15), (12, 14, 16))


def draw_prediction(picture: Image.Image, found: Prediction) -> Image.Image:
    """A copy, with the best answer on top. `picture` may be `found.size` at another scale."""
    canvas = picture.convert("RGB")
    pen = ImageDraw.Draw(canvas)
    scale = canvas.width / found.size[0]
    line = max(1, round(max(canvas.size) / 320))
    font_size = max(11, round(max(canvas.size) / 45))
    worst_first = range(len(found.scores))[::-1]
    colours = [_colour(int(index)) for index in found.classes]

    for n in worst_first if found.mask_runs else ():
        opacity = Image.fromarray(found.mask(n) * np.uint8(_MASK_OPACITY))
        canvas.paste(colours[n], mask=opacity.resize(canvas.size))
    for n in worst_first:
        if found.boxes is not None:
            x1, y1, x2, y2 = (found.boxes[n] * scale).tolist()
            corners = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
            pen.rectangle(corners, outline=colours[n], width=line)
        if found.keypoints is not None:
            _draw_keypoints(pen, found.keypoints[n] * (scale, scale, 1), colours[n], line)
    for n in worst_first:
        text = f"{_drawable(found.labels[n], int(found.classes[n]))} {found.scores[n]:.2f}"
        width, height = _font(font_size).getlength(text) + font_size / 2, font_size * 1.3
        x, y = 0.0, n * height
        if found.boxes is not None:
            x, y = (found.boxes[n, :2] * scale).tolist()
            x, y = max(0, min(x, canvas.width - width)), y - height if y >= height else y
        pen.rectangle((x, y, x + width, y + height), fill=colours[n])
        pen.text((x + width / 2, y + height / 2), text, "black", _font(font_size), anchor="mm")
    return canvas


def picture_of_input(values: Array, manifest: Manifest) -> Image.Image:
    """Undoes the preprocessing's arithmetic. Preprocessing the result would not scale it."""
    settings = manifest.preprocessing
    assert settings is not None
    shape = settings.picture_shape(manifest.inputs[0])
    gains, offsets = settings.gains_and_offsets()
    pixels = values[0] if shape.channels_last else values[0].transpose(1, 2, 0)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num((pixels - np.array(offsets)) / gains)
    levels = np.rint(levels[..., :: -1 if settings.colour == "bgr" else 1]).clip(0, 255)
    seen = Image.fromarray(np.broadcast_to(levels, (*levels.shape[:2], 3)).astype(np.uint8))
    least = min(seen.size)
    width, height = (side * (settings.shorter_side or least) // least for side in seen.size)
    whole = Image.new("RGB", (width, height), "grey")
    whole.paste(seen, (round((width - seen.width) / 2), round((height - seen.height) / 2)))
    return whole


def _draw_keypoints(pen: ImageDraw.ImageDraw, points: Array, colour: Colour, line: int) -> None:
    is_seen = (points[:, 2] >= _LEAST_KEYPOINT_SCORE) & np.isfinite(points).all(axis=1)
    for limb in _COCO_LIMBS if len(points) == _COCO_KEYPOINTS else ():
        for ends in map(list, pairwise(limb)):
            if is_seen[ends].all():
                pen.line(points[ends, :2].ravel().tolist(), colour, line)
    for x, y, _ in points[is_seen].tolist():
        pen.circle((x, y), 1 + 1.5 * line, colour, "black")


def _colour(index: int) -> Colour:
    """Light, for black text. Steps of the golden ratio keep neighbouring classes' hues apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.36 + index * 0.618034) % 1, 0.65, 255)
    return round(red), round(green), round(blue)


def _drawable(label: str, index: int) -> str:
    """Pillow's own font has little more than ASCII."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", label) if not unicodedata.combining(c))
    is_drawable = plain and plain.isascii() and plain.isprintable()
    return plain[:_LONGEST_LABEL] if is_drawable else f"class {index}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
