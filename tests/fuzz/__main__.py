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

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "kernels"
WORK = HERE.parents[1] / "build" / "fuzz"


def bmp_seeds():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    for mode in ("L", "P", "RGB", "RGBA"):
        file = io.BytesIO()
        Image.fromarray(pixels).convert(mode).save(file, "BMP")
        yield file.getvalue()


def weights_seeds():
    tensors = bytes(range(128))
    checksum = xxhash.xxh64_intdigest(tensors)
    yield struct.pack("<8sII32sQQ", b"EIWEIGHT", 1, 0x01020304, bytes(32), 192, checksum) + tensors


def tensors_seeds():
    yield struct.pack("<8sIIQ3fQ2?", b"EITENSOR", 1, 2, 12, 1, 2, 3, 2, True, False)


SEEDS = {"bmp": bmp_seeds, "weights": weights_seeds, "tensors": tensors_seeds}


def fuzz(name, seconds):
    harness, corpus = HERE / f"{name}.cpp", WORK / f"{name}-corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    needed = kernel_files(included_by(harness.read_text()))
    units = [KERNELS / path for path in needed if path.endswith(".cpp")]
    sanitizers = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    compiler = ["clang++", "-std=c++17", "-O1", "-g", *sanitizers, "-I", KERNELS]
    subprocess.run([*compiler, harness, *units, "-o", WORK / name], check=True)
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={WORK}/{name}-"]
    return subprocess.run([WORK / name, *options, corpus]).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    parser.add_argument("parsers", nargs="*", help=f"of: {', '.join(SEEDS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parsers) - set(SEEDS):
        parser.error(f"no such parser: {', '.join(unknown)}")
    statuses = [fuzz(name, arguments.seconds) for name in arguments.parsers or SEEDS]
    sys.exit(1 if any(statuses) else 0)
