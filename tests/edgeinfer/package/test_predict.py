"""`predict`, on a model whose every 8x8 cell is a box with its mean red, green and blue as scores.

The frames are 64x64, so that a cell is 16 of their pixels wide.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pip
import pytest
from PIL import Image

import edgeinfer
from benchmarks.arm.emulator import download_tools
from edgeinfer.core.binding.frames import read_frame
from tests.support.board_python import board_python
from tests.support.cli import edgeinfer as command_line
from tests.support.detectors import colour_finder, model_giving, with_metadata

ROOT = Path(__file__).parents[3]
RED, BLUE = [16, 32, 32, 48], [48, 0, 64, 16]


def painted(background, red, blue):
    frame = np.full((64, 64, np.size(background)), background, np.uint8)
    frame[32:48, 16:32], frame[:16, 48:] = red, blue
    return frame


def padded(array):
    """The same values, in longer rows."""
    wide = np.full((len(array), array.shape[1] + 7, *array.shape[2:]), 255, np.uint8)
    wide[:, 3:-4] = array
    return wide[:, 3:-4]


RGB = painted([0, 0, 0], [255, 0, 0], [0, 0, 204])
RGBA = np.dstack([RGB, np.full((64, 64), 255, np.uint8)])
# The same colours by BT.601's formulas.
Y, U, V = painted([16, 128, 128], [81, 90, 240], [36, 218, 113]).transpose(2, 0, 1).copy()
UV = np.dstack([U, V])[::2, ::2].copy()
NV12 = np.vstack([Y, UV.reshape(32, 64)])
I420 = np.vstack([Y, UV.transpose(2, 0, 1).reshape(32, 64)])
YUYV = np.dstack([Y, UV.reshape(32, 64).repeat(2, 0)])
READ_IN_PLACE = [
    ("rgb", RGB),
    ("rgb", padded(RGB)),
    ("rgb", RGB[::-1].copy()[::-1]),
    ("rgb", RGB[..., ::-1].copy()[..., ::-1]),
    ("BGR", RGB[..., ::-1].copy()),
    ("rgba", padded(RGBA)),
    ("bgra", RGBA[..., [2, 1, 0, 3]].copy()),
    ("xbgr", RGBA[..., ::-1].copy()),
    ("nv12", NV12),
    ("nv12", padded(NV12)),
    ("i420", I420),
    ("yuyv", padded(YUYV)),
    ("yuyv", YUYV.reshape(64, 128)),
]
OTHERS = [
    ("rgb", np.asfortranarray(RGB)),
    ("rgb", RGBA[..., :3]),
    ("rgb", Image.fromarray(RGB)),
    ("i420", padded(I420)),
    ("nv12", (Y[::-1].copy()[::-1], padded(UV))),
    ("i420", (padded(Y), UV[..., 0], padded(UV[..., 1]))),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    onnx.save(colour_finder(), folder / "detector.onnx")
    edgeinfer.build(folder / "detector.onnx", python=True, bundle=folder / "bundle")
    return folder


@pytest.fixture(scope="module", params=["in this process", "in the runner"])
def model(request, project):
    unused = "runner" if request.param == "in this process" else "python"
    bundle = project / request.param
    shutil.copytree(project / "bundle", bundle, ignore=shutil.ignore_patterns(unused))
    with edgeinfer.load(bundle, threads=1) as loaded:
        yield loaded


def test_every_format_and_stride_gives_the_same_answers(model):
    for name, frame in READ_IN_PLACE + OTHERS:
        found = model.predict(frame, format=name)
        assert (found.boxes.tolist(), found.labels) == ([RED, BLUE], ["red", "blue"]), name
        assert (found.classes.tolist(), found.keypoints, len(found)) == ([0, 2], None, 2)
        np.testing.assert_allclose(found.scores, [1, 0.8], atol=0.01)
        assert found.masks.dtype == bool
        np.testing.assert_array_equal(
            found.masks[:, 8::16, 8::16], RGB[8::16, 8::16, ::2].transpose(2, 0, 1) > 0
        )
        assert 240 <= found.masks[0].sum() <= 256
    assert model.predict(RGB[..., 0], "grey").boxes.tolist() == [RED]
    # Full-range YUV reads these levels as darker: 81 + 1.402 * 112 = 238.
    assert model.predict(NV12, "nv12", encoding="jpeg").scores[0] == pytest.approx(238 / 255)


def test_a_frame_with_dense_rows_is_not_copied():
    for name, frame in READ_IN_PLACE:
        assert all(np.shares_memory(p, frame) for p in read_frame(frame, name, "bt601").planes)


def test_a_region_and_the_limits(model):
    wide = np.full((101, 201, 3), 255, np.uint8)
    wide[21:85, 101:165] = RGB
    found = model.predict(wide, region=np.float32([101.5, 21.9, 164.2, 85]))
    assert (found.boxes - [101, 21, 101, 21]).tolist() == [RED, BLUE]
    assert found.masks.shape == (2, 101, 201) and found.masks[0, 61, 125]
    assert model.predict(RGB, region=(-5, -1e30, 1e30, 64)).boxes.tolist() == [RED, BLUE]
    odd = (np.pad(Y, (0, 1)), np.pad(UV, ((0, 1), (0, 1), (0, 0))))
    assert model.predict(odd, "nv12", (0, 0, 64, 64)).boxes.tolist() == [RED, BLUE]

    assert model.predict(RGB, confidence=0.9).labels == ["red"]
    assert model.predict(RGB, max_detections=np.int64(1)).labels == ["red"]
    for nothing in (model.predict(RGB * 0), model.predict(RGB, max_detections=0)):
        assert (nothing.boxes.shape, nothing.masks.shape) == ((0, 4), (0, 64, 64))


def test_mistakes_are_explained_and_the_model_goes_on(model):
    mistakes = {
        "holds float32": (RGB.astype(np.float32),),
        "None, which OpenCV gives": (None,),
        "not a str": ("bus.jpg",),
        "not a bytes": (RGB.tobytes(),),
        'mode P. Give it .convert("RGB")': (Image.fromarray(RGB).convert("P"),),
        'suits the format "rgba" or "bgra"': (RGBA,),
        'suits the format "grey" or "nv12"': (NV12,),
        "channels last": (RGB.transpose(2, 0, 1),),
        "no batch axis": (RGB[None],),
        "is 64 x 0 pixels": (RGB[:0],),
        "from 1 to 32768": (np.broadcast_to(RGB[0, 0], (10**6, 10**6, 3)),),
        "with even sides": (Y, "nv12"),
        "an even width": (YUYV[:, 1:], "yuyv"),
        "must have the shapes [(64, 64), (32, 32), (32, 32)]": ((Y, U, V), "i420"),
        'For that, give format="bgr"': (RGB, "RGB888"),
        "Did you mean 'nv12'": (NV12, "nv21"),
        "four numbers": (RGB, "rgb", (1, 2, 3)),
        "and not (0, 0, nan, 9)": (RGB, "rgb", (0, 0, float("nan"), 9)),
        "has no pixel of the 64 x 64 frame": (RGB, "rgb", (40, 40, 10, 10)),
        "confidence must be a number from 0 to 1, not 25": (RGB, "rgb", None, 25),
        "max_detections must be a whole number": (RGB, "rgb", None, 0.2, 0.5, 2.5),
    }
    for message, arguments in mistakes.items():
        with pytest.raises(edgeinfer.UsageError, match=re.escape(message)) as raised:
            model.predict(*arguments)
        assert isinstance(raised.value, ValueError)
    assert len(model.predict(RGB)) == 2


def test_a_frame_given_to_the_model_itself_is_pointed_to_predict(model):
    pixels = RGB[::2, ::2].transpose(2, 0, 1)[None]
    with pytest.warns(UserWarning, match=r"uint8 pixels.*call predict") as warned:
        assert model(pixels)["output0"][0, 4].max() == 255
    assert warned[0].filename == __file__
    with pytest.raises(edgeinfer.UsageError, match=r"shape 64x64x3.*call predict"):
        model(RGB)
    with warnings.catch_warnings(action="error"):
        assert model(pixels / 255)["output0"][0, 4].max() == 1


def test_the_board_s_package_predicts_without_the_gil(project):
    np.save(project / "frame.npy", RGB)
    script = f"""
        import threading, numpy, detector
        model, frame = detector.Model(threads=1), numpy.load({str(project / "frame.npy")!r})
        print(model.task, model.predict(frame).boxes.astype(int).tolist())
        # No thread is made to give way, so the other runs only if predict lets it.
        sys.setswitchinterval(1000)
        go, seen = threading.Event(), []
        threading.Thread(target=lambda: go.wait() and seen.append(1)).start()
        go.set()
        while not seen:
            model.predict(frame, max_detections=0)
    """
    assert board_python(script, project / "bundle/python") == f"segment {[RED, BLUE]}\n"


def test_the_example_s_camera_loop_on_a_video(project, tmp_path):
    import av

    with av.open(tmp_path / "video.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=64, height=64)
        for frame in (RGB, RGB * 0, RGB[::-1].copy()):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    (tmp_path / "damaged.mp4").write_bytes((tmp_path / "video.mp4").read_bytes()[:200])
    shutil.copytree(project / "bundle", tmp_path / "build/bundle")
    for path in (project / "detector.onnx", ROOT / "examples/loop/loop.py"):
        shutil.copy(path, tmp_path)
    readme = (ROOT / "examples/README.md").read_text()
    commands = re.search(r"^## loop:.*?```sh\n(.*?)```", readme, re.DOTALL | re.MULTILINE)[1]

    def shell(script):
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(["sh", "-ec", script], **options)

    done = shell(commands)
    rows = [line.split() for line in done.stdout.splitlines()[1:]]
    assert [(int(row[0]), row[1], [*map(int, row[3:])]) for row in rows] == [
        (0, "red", RED),
        (0, "blue", BLUE),
        (2, "red", [16, 16, 32, 32]),
        (2, "blue", [48, 48, 64, 64]),
    ], done.stderr
    failed = shell(commands.splitlines()[-1].replace("video.mp4", "damaged.mp4"))
    assert failed.returncode and "Cannot read a frame from damaged.mp4" in failed.stderr


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["in this process", "in the runner"])
def test_keypoints_and_classes(tmp_path, engine):
    """Every output is the brightest level of the frame, which is 0.8."""

    def predict(task, shape, **metadata):
        model = model_giving({"output0": shape}, (1, 3, 32, 32))
        onnx.save(with_metadata(model, task=task, **metadata), tmp_path / f"{task}.onnx")
        bundle = edgeinfer.build(tmp_path / f"{task}.onnx", bundle=tmp_path / task)
        if engine == "in the runner":
            shutil.rmtree(bundle / "lib/python")
        return edgeinfer.load(bundle).predict(np.full((64, 64, 3), 204, np.uint8))

    pose = predict("pose", (1, 11, 21), names={0: "person"}, kpt_shape=[2, 3])
    np.testing.assert_allclose(pose.keypoints, [[[1.6, 1.6, 0.8]] * 2], rtol=1e-5)
    assert (pose.labels, pose.masks) == (["person"], None)
    best = predict("classify", (1, 2), names={0: "cat", 1: "dog"})
    assert (best.boxes, best.labels, best.classes.tolist()) == (None, ["cat", "dog"], [0, 1])


@pytest.mark.slow
def test_an_arm64_python_installs_the_wheel_and_gets_the_same_boxes(project, tmp_path):
    tools = Path(os.environ.get("EDGEINFER_ARM_TOOLS", ROOT / "build/arm-tools"))
    try:
        download_tools(tools, with_llvm=False)
    except edgeinfer.EdgeinferError as error:
        pytest.skip(f"needs an arm64 Python: {error}")
    bundles = [
        edgeinfer.build(project / "detector.onnx", target, python=True, bundle=tmp_path / target)
        for target in ("pi-cm4", "pi-5")
    ]
    wheel = command_line("package", *bundles, "--format=wheel", "--output", tmp_path, status=0)
    (tmp_path / "pip").symlink_to(Path(pip.__file__).parent)
    path = [tools / "site", tmp_path]

    def python(cpu, *arguments):
        root = tools / "sysroot"
        environment = {"PYTHONHOME": f"{root}/usr", "PYTHONPATH": ":".join(map(str, path))}
        command = [shutil.which("qemu-aarch64"), "-L", root, "-cpu", cpu]
        command += [root / "usr/bin/python3.11", *arguments]
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    install = ["install", "--no-index", "--no-compile", "--prefix", "board", wheel.stdout.strip()]
    assert "already satisfied: numpy" in python("cortex-a72", "-m", "pip", *install)
    path.append(next(tmp_path.glob("board/**/detector")).parent)
    np.save(tmp_path / "frame.npy", NV12)
    script = (
        "import json, numpy, detector; model = detector.Model(2); "
        "found = model.predict(numpy.load('frame.npy'), 'nv12'); "
        "print(json.dumps([model.target, found.boxes.tolist(), found.scores.tolist()]))"
    )
    here = edgeinfer.load(project / "bundle").predict(NV12, "nv12")
    for cpu, target in (("cortex-a72", "pi-cm4"), ("cortex-a76", "pi-5")):
        chosen, boxes, scores = json.loads(python(cpu, "-c", script))
        assert (chosen, boxes) == (target, [RED, BLUE])
        np.testing.assert_allclose(scores, here.scores, rtol=1e-5)
    with edgeinfer.load(bundles[1]) as emulated:
        assert emulated.emulated and emulated.predict(NV12, "nv12").boxes.tolist() == [RED, BLUE]
