"""Fits LeNet-5 to drawn digits, and writes its state dict and a BMP of each digit."""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from safetensors.numpy import save_file

Floats = NDArray[np.float32]

RANDOM = np.random.default_rng(0)


def draw(digit: int, side: int = 28) -> Image.Image:
    picture = Image.new("L", (side, side))
    x, y = side / 2 + RANDOM.uniform(-2, 2, 2)
    font = ImageFont.load_default(int(RANDOM.integers(20, 28)))
    ImageDraw.Draw(picture).text((x, y), str(digit), fill=255, font=font, anchor="mm")
    return picture.rotate(RANDOM.uniform(-10, 10), Image.Resampling.BILINEAR)


def initial(*shape: int) -> Floats:
    return RANDOM.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape).astype(np.float32)


def convolve_and_pool(x: Floats, filters: Floats, padding: int) -> Floats:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = sliding_window_view(padded, (5, 5), axis=(2, 3))
    y = np.maximum(np.einsum("nchwij,ocij->nohw", windows, filters, optimize=True), 0)
    count, channels, height, width = y.shape
    pooled: Floats = y.reshape(count, channels, height // 2, 2, width // 2, 2).max(axis=(3, 5))
    return pooled


def fit(features: Floats, digits: NDArray[np.int64]) -> list[Floats]:
    """Gradient descent on the three dense layers."""
    layers = [initial(out, into) for into, out in pairwise([400, 120, 84, 10])]
    for _ in range(3000):
        batch = RANDOM.integers(0, len(digits), 32)
        values = [features[batch]]
        for layer in layers[:-1]:
            values.append(np.maximum(values[-1] @ layer.T, 0))
        logits = values[-1] @ layers[-1].T
        error = np.exp(logits - logits.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(batch)), digits[batch]] -= 1
        for layer, value in zip(reversed(layers), reversed(values), strict=True):
            gradient, error = error.T @ value, (error @ layer) * (value > 0)
            layer -= 0.001 * gradient
    return layers


def train() -> dict[str, Floats]:
    """The convolutions stay random, which is enough for one typeface."""
    digits = np.arange(2000, dtype=np.int64) % 10
    x = np.array([[np.asarray(draw(int(digit))) / 255] for digit in digits], np.float32)
    conv1, conv2 = initial(6, 1, 5, 5), initial(16, 6, 5, 5)
    features = convolve_and_pool(convolve_and_pool(x, conv1, 2), conv2, 0).reshape(len(x), -1)
    names = ["conv1", "conv2", "fc1", "fc2", "fc3"]
    state = {}
    for name, weight in zip(names, [conv1, conv2, *fit(features, digits)], strict=True):
        state[f"{name}.weight"] = weight
        state[f"{name}.bias"] = np.zeros(len(weight), np.float32)
    return state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    save_file(train(), folder / "lenet5.safetensors")
    for digit in range(10):
        draw(digit, side=30).save(folder / f"{digit}.bmp")
