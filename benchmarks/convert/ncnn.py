"""ncnn's form of a model: pnnx's conversion, and int8 weights."""

import importlib
import importlib.util
import os
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.peers import NO_TELEMETRY, load_ncnn
from benchmarks.server import EngineFailed, last_line

_CONVOLUTIONS = ("Convolution", "ConvolutionDepthWise")
_INT8_TAG = (0x000D4B38).to_bytes(4, "little")


def write_ncnn(case: Case, folder: Path) -> None:
    source = case.original or case
    (folder / "model.onnx").symlink_to(source.model_path)
    # pnnx traces the model on these.
    samples = [f"input{index}.npy" for index in range(len(case.inputs))]
    for sample, array in zip(samples, case.inputs.values(), strict=True):
        np.save(folder / sample, array)
    # The program itself: importing its package would need PyTorch.
    package = importlib.util.find_spec("pnnx")
    assert package and package.origin
    program = Path(package.origin).with_name("pnnx")
    done = subprocess.run(
        [program, "model.onnx", "fp16=0", f"input={','.join(samples)}"],
        cwd=folder,
        env=os.environ | NO_TELEMETRY,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode or not (folder / "model.ncnn.param").exists():
        raise EngineFailed(f"pnnx cannot convert the model: {last_line(done.stdout)}")
    for by_product in folder.glob("model.pnnx*"):
        by_product.unlink()
    if case.original:
        _quantise(folder, case)


def _quantise(folder: Path, case: Case) -> None:
    """What ncnn2int8 makes, which the wheel lacks; calibrated by the largest value on the input."""
    ncnn = importlib.import_module("ncnn")
    net = load_ncnn(ncnn, folder, threads=1, use_half=False)
    extractor = net.create_extractor()
    extractor.set_light_mode(False)
    for index, array in enumerate(case.inputs.values()):
        extractor.input(f"in{index}", ncnn.Mat(array[0]).clone())
    structure, weights_file = folder / "model.ncnn.param", folder / "model.ncnn.bin"
    lines = structure.read_text().splitlines()
    # Type, name, how many inputs and outputs, their names, and KEY=VALUE settings.
    layers = [line.split() for line in lines[2:]]

    def scale(blob: str) -> bytes:
        return np.float32(127 / np.abs(np.array(extractor.extract(blob)[1])).max()).tobytes()

    def only_convolutions_read(blob: str) -> bool:
        reader = next((each for each in layers if blob in each[4 : 4 + int(each[2])]), [""])
        if reader[0] == "Split":
            return all(map(only_convolutions_read, reader[5 : 5 + int(reader[3])]))
        return reader[0] in _CONVOLUTIONS

    parts = []
    with weights_file.open("rb") as source:
        for layer in layers:
            kind, is_dense = layer[0], layer[0] == "InnerProduct"
            keys = dict(word.split("=") for word in layer if "=" in word)
            if kind == "MemoryData" and "21" not in keys:
                sizes = [int(keys.get(key, 0)) or 1 for key in ("0", "1", "11", "2")]
                parts.append(source.read(4 * int(np.prod(sizes))))
            if kind not in _CONVOLUTIONS and not is_dense:
                continue
            if source.read(4) != bytes(4):
                raise EngineFailed("it has weights that cannot be quantised for ncnn")
            channels, count = int(keys["0"]), int(keys["2" if is_dense else "6"])
            weights = np.frombuffer(source.read(4 * count), np.float32).reshape(channels, -1)
            bias = source.read(4 * channels * int(keys.get("1" if is_dense else "5", 0)))
            scales = (127 / np.maximum(np.abs(weights).max(axis=1), 1e-6)).astype(np.float32)
            data = np.rint(weights * scales[:, None]).astype(np.int8).tobytes()
            parts += [_INT8_TAG, data, bytes(-count % 4), bias, scales.tobytes(), scale(layer[4])]
            requantises = not is_dense and only_convolutions_read(layer[5])
            parts.append(scale(layer[5]) if requantises else b"")
            layer.append(f"8={(1 if kind == 'ConvolutionDepthWise' else 2) + 100 * requantises}")
        if source.read(1):
            raise EngineFailed("it has weights that cannot be quantised for ncnn")
    extractor.clear()
    weights_file.write_bytes(b"".join(parts))
    structure.write_text("\n".join([*lines[:2], *map(" ".join, layers), ""]))
