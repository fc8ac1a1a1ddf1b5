import contextlib
import io
import struct

import numpy as np
import pytest
from PIL import Image

from edgeinfer.core.preprocessing import Preprocessing
from tests.support.vision import Refused, model_input

LEVELS = Preprocessing(scale=1)


def picture(width=30, height=13):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def saved(image):
    file = io.BytesIO()
    image.save(file, "BMP")
    return file.getvalue()


def patched(data, offset, layout, value):
    changed = bytearray(data)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)


def decoded(probe, data, size=(30, 13)):
    return probe.bmp(LEVELS, model_input(*size, channels_last=True), data)[0]


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("width", [1, 29, 30, 31, 32])
def test_rows_with_any_padding_in_either_order(probe, mode, width):
    image = picture(width).quantize(17) if mode == "P" else picture(width).convert(mode)
    expected = np.asarray(image.convert("RGB"))
    np.testing.assert_array_equal(decoded(probe, saved(image), image.size), expected)
    top_down = patched(saved(image), 22, "<i", -image.height)
    np.testing.assert_array_equal(decoded(probe, top_down, image.size), expected[::-1])


@pytest.mark.parametrize("order", ["bgrx", "rgbx", "xbgr"])
@pytest.mark.parametrize("header_size", [40, 124])
def test_bit_fields(probe, order, header_size):
    masks = struct.pack("<3I", *(0xFF << 8 * order.index(letter) for letter in "rgb"))
    header = struct.pack("<IiiHHI20x", header_size, 30, -13, 1, 32, 3) + masks
    header = header.ljust(header_size, b"\0")
    pixels = np.asarray(picture().convert("RGBA"))[..., ["rgbx".index(c) for c in order]]
    data = struct.pack("<2s8xI", b"BM", 14 + len(header)) + header + pixels.tobytes()
    np.testing.assert_array_equal(decoded(probe, data), picture())


def test_an_index_past_the_palette_is_black(probe):
    data = patched(saved(picture().convert("L")), 46, "<I", 100)
    levels = np.asarray(picture().convert("L"))
    np.testing.assert_array_equal(decoded(probe, data)[..., 0], np.where(levels < 100, levels, 0))


GOOD = saved(picture())
DAMAGED = {
    "empty": (b"", "not a BMP"),
    "png": (b"\x89PNG\r\n" + GOOD, "not a BMP"),
    "half a header": (GOOD[:30], "cut short"),
    "last pixel missing": (GOOD[:-3], "cut short"),
    "pixels far away": (patched(GOOD, 10, "<I", 0xFFFFFFFF), "cut short"),
    "huge header": (patched(GOOD, 14, "<I", 0xFFFFFFFF), "overlap"),
    "no width": (patched(GOOD, 18, "<i", 0), "width and height"),
    "lowest height": (patched(GOOD, 22, "<i", -(2**31)), "width and height"),
    "run-length coded": (patched(GOOD, 30, "<I", 1), "uncompressed"),
    "one bit": (saved(picture().convert("1")), "24-bit"),
    "huge palette": (patched(saved(picture().convert("L")), 46, "<I", 2**30), "palette"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_named(probe, name):
    data, message = DAMAGED[name]
    with pytest.raises(Refused, match=message):
        decoded(probe, data)


def test_random_header_damage_is_refused_or_read_in_bounds(probe):
    generator = np.random.default_rng(3)
    read = 0
    for mode in ["P", "RGB", "RGBA"] * 100:
        data = bytearray(saved(picture().convert(mode)))
        for offset in generator.integers(2, 54, 3):
            data[offset] = generator.choice([0, 1, 3, 8, 24, 32, 128, 255])
        with contextlib.suppress(Refused):
            levels = decoded(probe, bytes(data), (8, 8))
            assert ((levels >= 0) & (levels <= 255)).all()
            read += 1
    assert 0 < read < 300
