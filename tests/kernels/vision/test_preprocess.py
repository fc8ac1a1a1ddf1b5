import numpy as np
import pytest
import skimage.data
import skimage.transform
from PIL import Image

from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.preprocessing import Preprocessing
from tests.support.vision import COLOURS, FILTERS, FITS, Refused, model_input

PILLOW_FILTERS = [name for name in FILTERS if name != "plain-bilinear"]
LEVELS = Preprocessing(scale=1)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def resized(probe, pixels, size, filter_name):
    settings = Preprocessing(scale=1, filter=filter_name)
    info = model_input(*size, channels_last=True)
    return probe.frame(settings, info, pixels, pixels.shape[1::-1])[0]


def padded(rows, stride):
    """Rows `stride` bytes apart, with noise between them and nothing after the last."""
    rows = rows.reshape(len(rows), -1)
    whole = noise(len(rows), stride, seed=9)
    whole[:, : rows.shape[1]] = rows
    return whole.tobytes()[: whole.size - stride + rows.shape[1]]


@pytest.mark.parametrize("filter_name", PILLOW_FILTERS)
def test_resizing_noise_gives_pillows_levels(probe, filter_name):
    generator = np.random.default_rng(1)
    cases = [tuple(generator.integers(1, 150, 4).tolist()) for _ in range(40)]
    cases += [(1, 1, 9, 9), (64, 48, 64, 48), (40, 40, 30, 30), (30, 500, 224, 224)]
    cases += [(700, 9, 300, 9), (3000, 20, 10, 7), (20, 3000, 7, 10), (1400, 680, 4, 4)]
    for width, height, *size in cases:
        pixels = noise(height, width, 3)
        expected = Image.fromarray(pixels).resize(size, Image.Resampling[filter_name.upper()])
        actual = resized(probe, pixels, size, filter_name)
        np.testing.assert_array_equal(actual, expected, f"{width}x{height} to {size}")


@pytest.mark.parametrize("size", [(31, 17), (120, 90), (333, 200), (200, 11), (11, 200), (1, 1)])
def test_plain_bilinear_does_not_antialias(probe, size):
    pixels = noise(90, 240, 3)
    expected = skimage.transform.resize(
        pixels, size[::-1], order=1, mode="edge", anti_aliasing=False, preserve_range=True
    )
    assert np.abs(resized(probe, pixels, size, "plain-bilinear") - np.rint(expected)).max() <= 1


def test_any_settings_give_what_the_python_side_gives(probe):
    generator = np.random.default_rng(2)
    for _ in range(120):
        width, height, input_width, input_height = generator.integers(4, 90, 4).tolist()
        fit, colour = str(generator.choice(FITS)), str(generator.choice(COLOURS))
        channels = 1 if colour == "grey" else 3
        side = min(input_width, input_height) + int(generator.integers(12))
        settings = Preprocessing(
            resize=fit,
            filter=str(generator.choice(FILTERS)),
            shorter_side=side if fit == "crop" else None,
            fill=int(generator.integers(256)),
            colour=colour,
            mean=(0.4, 0.5, 0.6)[:channels],
            deviation=(0.2, 0.22, 0.25)[:channels],
        )
        info = model_input(input_width, input_height, channels, generator.random() < 0.5)
        pixels = noise(height, width, 3)
        actual = probe.frame(settings, info, pixels, (width, height))
        expected = preprocess(Image.fromarray(pixels), settings, info)
        one_level = 1 / 255 / 0.2 if settings.filter == "plain-bilinear" else 0
        assert np.abs(actual - expected).max() <= one_level + 1e-6, (settings, info, width, height)


def test_a_wide_photo_is_letterboxed(probe):
    photo = Image.fromarray(skimage.data.coffee()).resize((3775, 1571))
    settings = Preprocessing(resize="letterbox", scale=1)
    actual = probe.frame(settings, model_input(640, 640, 3, True), photo.tobytes(), photo.size)[0]
    # 1571 * 640 / 3775 = 266.3 rows, which leaves 187 above and below.
    expected = np.full((640, 640, 3), 114)
    expected[187:453] = photo.resize((640, 266), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(actual, expected)


# The tall size makes the vertical pass come first, which reads the frame in another way.
SIZES = [((37, 23), (37, 23)), ((150, 20), (41, 9)), ((21, 131), (20, 17)), ((1, 1), (4, 4))]


@pytest.mark.parametrize("pixel_format", ["rgb", "bgr", "rgba", "bgra", "grey"])
@pytest.mark.parametrize("bottom_up", [False, True])
def test_packed_formats_with_a_stride(probe, pixel_format, bottom_up):
    order = {"grey": [0]}.get(pixel_format) or ["rgba".index(letter) for letter in pixel_format]
    for (width, height), size in SIZES:
        pixels = noise(height, width, 4)
        stride = width * len(order) + 5
        actual = probe.frame(
            LEVELS,
            model_input(*size, channels_last=True),
            padded(pixels[:: -1 if bottom_up else 1][..., order], stride),
            (width, height),
            pixel_format=pixel_format,
            stride=-stride if bottom_up else stride,
            offsets=(stride * (height - 1) * bottom_up, 0, 0),
        )
        seen = pixels[..., [0, 0, 0] if pixel_format == "grey" else [0, 1, 2]]
        expected = Image.fromarray(seen).resize(size, Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(actual[0], expected)


# As the standards print them: luma's black and gain, then red from V, green from U and V, and
# blue from U.
YUV = {
    "bt601": (16, 1.164384, 1.596027, -0.391762, -0.812968, 2.017232),
    "bt709": (16, 1.164384, 1.792741, -0.213249, -0.532909, 2.112402),
    "jpeg": (0, 1, 1.402, -0.344136, -0.714136, 1.772),
}


def yuv_frame(pixel_format, width, height, encoding, apart):
    """The frame's bytes, their layout, and the RGB picture that they stand for."""
    pairs = (width + 1) // 2
    rows_per_sample = 1 if pixel_format == "yuyv" else 2
    y = noise(height, 2 * pairs, seed=1)
    u, v = noise(2, -(-height // rows_per_sample), pairs, seed=2)
    black, gain, red_v, green_u, green_v, blue_u = YUV[encoding]
    cb, cr = (c.repeat(rows_per_sample, 0).repeat(2, 1)[:height] - 128.0 for c in (u, v))
    rgb = np.dstack([red_v * cr, green_u * cb + green_v * cr, blue_u * cb])
    rgb = np.rint(rgb + gain * (y[..., None] - float(black))).clip(0, 255).astype(np.uint8)

    if pixel_format == "yuyv":
        planes = [np.dstack([y[:, ::2], u, y[:, 1::2], v])]
    else:
        planes = [y[:, :width], *([np.dstack([u, v])] if pixel_format == "nv12" else [u, v])]
    if not apart:
        return b"".join(plane.tobytes() for plane in planes), {}, rgb[:, :width]
    stride, chroma_stride = 4 * pairs + 3, 2 * pairs + 7
    data, offsets = padded(planes[0], stride), [0]
    for plane in planes[1:]:
        offsets.append(len(data) + 11)
        data += bytes(11) + padded(plane, chroma_stride)
    layout = {"stride": stride, "chroma_stride": chroma_stride, "offsets": [*offsets, 0, 0][:3]}
    return data, layout, rgb[:, :width]


@pytest.mark.parametrize("pixel_format", ["nv12", "i420", "yuyv"])
@pytest.mark.parametrize(("encoding", "apart"), [("bt601", 0), ("bt709", 1), ("jpeg", 1)])
def test_yuv_formats(probe, pixel_format, encoding, apart):
    for frame_size, size in SIZES:
        data, layout, rgb = yuv_frame(pixel_format, *frame_size, encoding, apart)
        info = model_input(*size, channels_last=True)
        actual = probe.frame(
            LEVELS, info, data, frame_size, pixel_format=pixel_format, encoding=encoding, **layout
        )
        errors = np.abs(actual[0] - Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))
        assert errors.max() <= 1
        assert errors.mean() < 0.02


def test_i420_chroma_stride_defaults_to_half_the_stride(probe):
    y, u, v = np.full((4, 6), 81), np.full((2, 3), 90), np.full((2, 3), 240)
    data = padded(y, 16).ljust(64) + padded(u, 8).ljust(16) + padded(v, 8)
    info = model_input(6, 4, channels_last=True)
    actual = probe.frame(LEVELS, info, data, (6, 4), pixel_format="i420", stride=16)
    assert np.abs(actual - (255, 0, 0)).max() <= 1


@pytest.mark.parametrize(
    ("size", "layout", "message"),
    [
        ((0, 4), {}, "width and height"),
        ((4, -4), {}, "width and height"),
        ((32769, 1), {}, "width and height"),
        ((4, 4), {"offsets": (-1, 0, 0)}, "null"),
        ((4, 4), {"stride": 4}, "in bytes, not pixels"),
        ((4, 4), {"pixel_format": "nv12", "chroma_stride": 2}, "chroma stride"),
        ((4, 4), {"pixel_format": "nv12", "stride": -4}, "bottom-up"),
        ((32768, 1), {}, "scale it down"),
    ],
)
def test_a_bad_frame_is_refused_before_it_is_read(probe, size, layout, message):
    with pytest.raises(Refused, match=message):
        probe.frame(LEVELS, model_input(8, 8), b"\0", size, **layout)


def test_a_sliver_is_refused_rather_than_blown_up(probe):
    with pytest.raises(Refused, match="too narrow"):
        probe.frame(Preprocessing(resize="crop"), model_input(64, 64), b"\0", (32768, 1))
