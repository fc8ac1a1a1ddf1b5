"""Fuzzes the C++ parsers with libFuzzer under sanitizers: `make fuzz ARGS="--seconds 60 bmp"`."""

import argparse
import io
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import xxhash
from PIL import Image

from edgeinfer.generator.emit.kernel_files import included_by, kernel_files
from edgeinfer.profiles import load_profile

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "kernels"
WORK = HERE.parents[1] / "build" / "fuzz"


def bmp_seeds():
    random = np.random.default_rng(0)
    for height, width in ((5, 7), (2, 700), (700, 1), (40, 67)):
        pixels = random.integers(0, 256, (height, width, 3), np.uint8)
        for mode in ("L", "P", "RGB", "RGBA"):
            file = io.BytesIO()
            Image.fromarray(pixels).convert(mode).save(file, "BMP")
            yield file.getvalue()[:6] + random.bytes(4) + file.getvalue()[10:]
    # Pillow writes neither colour masks nor the top row first.
    for masks in ((0xFF, 0xFF00, 0xFF0000), (0xFF000000, 0xFF0000, 0xFF00)):
        header = struct.pack("<2s8xIIiiHHI20x3I", b"BM", 66, 40, 19, -3, 1, 32, 3, *masks)
        yield header + random.bytes(19 * 3 * 4)


def weights_seeds():
    tensors = bytes(range(128))
    checksum = xxhash.xxh64_intdigest(tensors)
    file = struct.pack("<8sII32sQQ", b"EIWEIGHT", 1, 0x01020304, bytes(32), 192, checksum) + tensors
    # The choices of weights.cpp: the file as it is, misaligned, and grown to several chunks.
    for choices in ((0, 2, 0, 0), (0, 2, 0, 1), (6, 130, 7, 0)):
        yield bytes(choices) + file


def tensors_seeds():
    sample = struct.pack("<Q3fQ2?Q", 12, 1, 2, 3, 2, True, False, 0)
    for count in (1, 2):
        choices = bytes([2 * 12, 2 * 2 + 1, 0, count - 1])
        yield choices + struct.pack("<8sII", b"EITENSOR", 1, 3 * count) + sample * count
    # Version 2, with shapes of 1x4, 2x1 and 2x0 where the largest are 2x6, 2x1 and 2x0.
    shaped = struct.pack("<4Qf4Q2?4Q", 2, 1, 4, 4, 1, 2, 2, 1, 2, True, False, 2, 2, 0, 0)
    yield bytes([2 * 12, 2 * 2 + 1, 0, 4]) + struct.pack("<8sII", b"EITENSOR", 2, 3) + shaped


SEEDS = {"bmp": bmp_seeds, "weights": weights_seeds, "tensors": tensors_seeds}


def fuzz(name, seconds, work=WORK):
    harness, corpus = HERE / f"{name}.cpp", work / f"{name}-corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    needed = kernel_files(included_by(harness.read_text()))
    units = [KERNELS / path for path in needed if path.endswith(".cpp")]
    sanitizers = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    compiler = ["clang++", "-std=c++17", "-O1", "-g", *sanitizers, "-I", KERNELS]
    compiler += load_profile("native").compiler_flags
    subprocess.run([*compiler, harness, *units, "-o", work / name], check=True)
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={work}/{name}-"]
    options += ["-use_value_profile=1", "-print_final_stats=1"]
    # Started directly, it would count this process's peak memory against its own limit.
    shell = ["sh", "-c", '"$@"; exit $?', "sh"]
    return subprocess.run([*shell, work / name, *options, corpus]).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    parser.add_argument("parsers", nargs="*", help=f"of: {', '.join(SEEDS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parsers) - set(SEEDS):
        parser.error(f"no such parser: {', '.join(unknown)}")
    statuses = [fuzz(name, arguments.seconds) for name in arguments.parsers or SEEDS]
    sys.exit(1 if any(statuses) else 0)
