"""Talks to tests/kernels/vision/probe.cpp."""

import subprocess

import numpy as np

from edgeinfer.core.manifest import TensorInfo

# In the order of the C++ enumerations.
FITS = ["stretch", "crop", "letterbox", "corner-letterbox"]
FILTERS = ["nearest", "bilinear", "bicubic", "lanczos", "plain-bilinear"]
COLOURS = ["rgb", "bgr", "grey"]
FORMATS = ["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "i420", "yuyv"]
ENCODINGS = ["bt601", "bt709", "jpeg"]


class Refused(Exception):
    """The C++ code returned a fault."""


def model_input(width, height, channels=3, channels_last=False):
    shape = (1, height, width, channels) if channels_last else (1, channels, height, width)
    return TensorInfo(name="input", shape=shape, dtype="float32")


def preprocessing_numbers(settings, info):
    shape = settings.picture_shape(info)
    gains, offsets = settings.gains_and_offsets()
    return [
        *(shape.width, shape.height, shape.channels_last),
        *(FITS.index(settings.resize), FILTERS.index(settings.filter)),
        *(settings.shorter_side or 0, settings.fill, COLOURS.index(settings.colour)),
        *(gains * 3)[:3],
        *(offsets * 3)[:3],
    ]


class Probe:
    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, name, numbers, payload):
        data = payload if isinstance(payload, bytes) else payload.tobytes()
        line = " ".join([name, *(repr(float(number)) for number in [*numbers, len(data)])])
        self.process.stdin.write(line.encode() + b"\n" + data)
        self.process.stdin.flush()
        status = self.process.stdout.readline().decode()
        assert status, f"the probe died on: {line}"
        if not status.startswith("ok "):
            raise Refused(status)
        return np.frombuffer(self.process.stdout.read(4 * int(status[3:])), np.float32)

    def frame(
        self,
        settings,
        info,
        data,
        size,
        *,
        pixel_format="rgb",
        stride=0,
        encoding="bt601",
        chroma_stride=0,
        offsets=(0, 0, 0),
    ):
        """`offsets` are those of the top row and of the chroma planes within `data`."""
        numbers = [*preprocessing_numbers(settings, info), *size, stride]
        numbers += [FORMATS.index(pixel_format), ENCODINGS.index(encoding), chroma_stride, *offsets]
        return self.ask("frame", numbers, data).reshape(info.shape)

    def bmp(self, settings, info, data):
        return self.ask("bmp", preprocessing_numbers(settings, info), data).reshape(info.shape)
