import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from edgeinfer.checking.reference.pictures import load_picture, preprocess
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import Preprocessing
from tests.support.vision import model_input

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)


def reloaded(image, path, **options):
    image.save(path, **options)
    return np.asarray(load_picture(path))


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # A quarter turn clockwise.
    actual = reloaded(Image.fromarray(PIXELS), tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    np.testing.assert_array_equal(actual, np.rot90(PIXELS, -1))


def test_what_is_transparent_becomes_white(tmp_path):
    image = Image.fromarray(np.uint8([[[9, 8, 7, 255], [9, 8, 7, 0], [0, 0, 0, 51]]]))
    assert reloaded(image, tmp_path / "a.png").tolist() == [[[9, 8, 7], [255] * 3, [204] * 3]]
    palette = Image.frombytes("P", (2, 1), bytes([0, 1]))
    palette.putpalette([1, 2, 3, 4, 5, 6])
    assert reloaded(palette, tmp_path / "a.gif", transparency=0).tolist() == [
        [[255] * 3, [4, 5, 6]]
    ]


@pytest.mark.parametrize(("suffix", "dtype"), [("png", "<u2"), ("tiff", ">u2"), ("pgm", "<u2")])
def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path, suffix, dtype):
    image = Image.fromarray(np.array([[0, 257, 100 * 257, 65535]], dtype))
    assert reloaded(image, tmp_path / f"a.{suffix}").tolist() == [[0, 1, 100, 255]]


def test_cmyk_becomes_rgb(tmp_path):
    red = Image.new("CMYK", (1, 1), (0, 255, 255, 0))
    assert reloaded(red, tmp_path / "a.tiff").tolist() == [[[255, 0, 0]]]


def test_files_that_cannot_be_read_are_explained(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:999])
    (tmp_path / "text.png").write_text("hello")
    Image.new("F", (2, 2)).save(tmp_path / "depth.tiff")
    for name, message in [
        ("cut.png", "truncated"),
        ("text.png", "not a picture"),
        ("absent.png", "No such file"),
        ("depth.tiff", "white level"),
    ]:
        with pytest.raises(UsageError, match=message):
            load_picture(tmp_path / name)


@pytest.mark.parametrize("size", [(12_000, 12_000), (100_000, 100_000), (40_000, 1)])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, size):
    path = tmp_path / "a.png"
    Image.new("L", (1, 1)).save(path)
    header = b"IHDR" + struct.pack(">IIBBBBB", *size, 8, 0, 0, 0, 0)
    data = path.read_bytes()
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(UsageError, match="too large"):
        load_picture(path)


def test_a_crop_is_the_centre_of_the_resized_picture():
    settings = Preprocessing(resize="crop", shorter_side=32, filter="bicubic", scale=1)
    image = Image.fromarray(PIXELS)
    # 64 * 32 / 48 = 42.7, which torchvision cuts to 42.
    expected = np.asarray(image.resize((42, 32), Image.Resampling.BICUBIC))[2:30, 7:35]
    np.testing.assert_array_equal(
        preprocess(image, settings, model_input(28, 28, 3, True))[0], expected
    )


def test_mean_and_deviation_are_in_the_models_order_and_a_batch_is_filled():
    settings = Preprocessing(colour="bgr", scale=0.5, mean=(1, 2, 3), deviation=(2, 4, 8))
    info = TensorInfo(name="x", shape=(2, 3, 1, 1), dtype="float32")
    actual = preprocess(Image.new("RGB", (5, 5), (22, 44, 66)), settings, info)
    assert actual.reshape(2, 3).tolist() == [[16, 5, 1]] * 2


def test_a_sliver_is_refused_rather_than_blown_up():
    with pytest.raises(UsageError, match="too narrow"):
        preprocess(Image.new("L", (30_000, 1)), Preprocessing(resize="crop"), model_input(224, 224))


def directory(entries):
    """A little-endian TIFF header and one directory, of {tag: (type, count, four bytes)}."""
    rows = [struct.pack("<HHI4s", tag, *entry) for tag, entry in sorted(entries.items())]
    return b"II*\0" + struct.pack("<IH", 8, len(rows)) + b"".join(rows) + bytes(4)


def short(value):
    return 3, 1, struct.pack("<I", value)


def grey_tiff(path, pixels, width, bits, photometric=1, planar=1):
    tags = {
        256: width,
        257: 1,
        258: bits,
        262: photometric,
        273: 200,
        279: len(pixels),
        284: planar,
    }
    header = directory({tag: short(value) for tag, value in tags.items()})
    path.write_bytes(header.ljust(200, b"\0") + pixels)
    return path


def test_white_is_zero_and_twelve_bits_are_honoured(tmp_path):
    inverted = grey_tiff(tmp_path / "a.tif", struct.pack("<3H", 0, 25700, 65535), 3, 16, 0)
    assert np.asarray(load_picture(inverted)).tolist() == [[255, 155, 0]]
    twelve = grey_tiff(tmp_path / "b.tif", bytes.fromhex("fff333"), 2, 12)
    assert np.asarray(load_picture(twelve)).tolist() == [[255, 51]]


@pytest.mark.parametrize(("bits", "photometric"), [(16, 1), (8, 0)])
def test_planes_that_pillow_misreads_are_refused(tmp_path, bits, photometric):
    with pytest.raises(UsageError, match="planar TIFF"):
        load_picture(grey_tiff(tmp_path / "a.tif", bytes(4), 2, bits, photometric, planar=2))


def test_a_malformed_exif_resolution_is_passed_over_or_named(tmp_path, recwarn):
    def load(resolution, unit=None):
        exif = directory({274: short(6), 282: resolution, 296: unit or short(2)})
        Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=b"Exif\0\0" + exif)
        return load_picture(tmp_path / "a.jpg")

    assert load((2, 3, b"72")).size == load(short(72), unit=(2, 3, b"in")).size == (4, 8)
    assert load((3, 2, struct.pack("<2H", 72, 72))).size == (4, 8)
    assert not recwarn.list
    with pytest.raises(UsageError, match="EXIF data is damaged"):
        load((7, 1, b"H"))
