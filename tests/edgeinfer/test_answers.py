"""What `run` and the report show of a detector, whose every 8x8 cell is a box with its mean red,
green and blue as scores. The pictures are 128x128, so that a cell is 32 of their pixels wide."""

import base64
import io
import json
import re
import shutil
import sys
from pathlib import Path

import av
import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeinfer import build
from edgeinfer._cli import cli
from tests.support.detectors import colour_finder
from tests.support.sshd import Sshd

RED, BLUE = [32, 64, 64, 96], [96, 0, 128, 32]
PIXELS = np.zeros((128, 128, 3), np.uint8)
PIXELS[64:96, 32:64], PIXELS[:32, 96:] = (255, 0, 0), (0, 0, 204)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    onnx.save(colour_finder(), folder / "detector.onnx")
    return build(folder / "detector.onnx", bundle=folder / "bundle")


@pytest.fixture(autouse=True)
def project(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(built, "bundle")
    Image.fromarray(PIXELS).save("squares.png")


def edgeinfer(line, status=0):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def boxes(result):
    return [(each["label"], each["box"]) for each in result["detections"]]


def results(line, status=0):
    return json.loads(edgeinfer(f"run bundle --json {line}", status).stdout)["results"]


def save_video(path, frames, **options):
    with av.open(path, "w", options=options) as video:
        stream = video.add_stream("mpeg4", rate=10, width=128, height=128, bit_rate=10**6)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())


def has_outline(pixels, box):
    """Of a light colour, along the box's left side, where the picture has no green."""
    side = pixels.shape[0] / 128
    x1, y1, _, y2 = (round(value * side) for value in box)
    return pixels[(y1 + 3 * y2) // 4, x1 - 1 : x1 + 2, 1].max() > 70


def test_a_picture_is_listed_and_drawn():
    shown = edgeinfer("run bundle --input squares.png --draw out.png").stdout
    rows = [line.split() for line in shown.splitlines()[1:3]]
    assert [(row[-1], row[1], [*map(int, row[2:6])]) for row in rows] == [
        ("red", "1.000", RED),
        ("blue", "0.800", BLUE),
    ]
    assert "Found: 1 red, 1 blue" in shown
    drawn = np.asarray(Image.open("out.png"))
    assert has_outline(drawn, RED) and has_outline(drawn, BLUE) and not has_outline(PIXELS, RED)
    assert (drawn[80, 48] != PIXELS[80, 48]).any() and not drawn[100:].any()


def test_json_and_the_limits():
    (result,) = results("--input squares.png")
    assert (result["input"], boxes(result)) == ("squares.png", [("red", RED), ("blue", BLUE)])
    assert [each["class"] for each in result["detections"]] == [0, 2] and "frame" not in result
    assert boxes(results("--input squares.png --confidence 0.9")[0]) == [("red", RED)]
    shown = edgeinfer("run bundle --input squares.png --confidence 1").stdout
    assert "Nothing scores above 1" in shown


def test_tensors_are_still_saved_and_taken():
    edgeinfer("run bundle --input squares.png --output out.npz")
    assert np.load("out.npz")["output0"].shape == (1, 8, 16)
    np.save("input.npy", PIXELS[::4, ::4].transpose(2, 0, 1)[None] / 255)
    assert boxes(results("--input input.npy")[0])[0] == ("red", [value / 4 for value in RED])


def test_a_folder_goes_on_past_a_damaged_picture():
    Path("photos/night").mkdir(parents=True)
    Path("photos/bad.jpg").write_text("no picture")
    Image.fromarray(PIXELS).save("photos/day.png")
    Image.fromarray(PIXELS * 0).save("photos/night/dark.png")
    done = edgeinfer("run bundle --input photos --draw drawn --json", 2)
    found = {each["input"]: len(boxes(each)) for each in json.loads(done.stdout)["results"]}
    assert found == {"photos/day.png": 2, "photos/night/dark.png": 0}
    assert "bad.jpg" in done.stderr
    assert sorted(map(str, Path("drawn").rglob("*.*"))) == ["drawn/day.png", "drawn/night/dark.png"]


def test_a_video_is_answered_and_drawn_frame_by_frame():
    save_video("in.mp4", [PIXELS, PIXELS * 0] * 9)
    done = edgeinfer("run bundle --input in.mp4 --draw out.mp4 --json")
    found = json.loads(done.stdout)["results"]
    assert [each["frame"] for each in found] == [*range(18)]
    assert [boxes(each) for each in found] == [[("red", RED), ("blue", BLUE)], []] * 9
    assert "18 of 18 frames" in done.stderr
    with av.open("out.mp4") as video:
        assert video.streams.video[0].average_rate == 10
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    assert [has_outline(frame, RED) for frame in frames] == [True, False] * 9


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_that_is_cut_short_gives_its_frames_and_an_error(suffix):
    path = Path(f"cut.{suffix}")
    noise = np.random.default_rng(0).integers(0, 60, (12, 128, 128, 3), np.uint8)
    save_video(str(path), noise, **({"movflags": "faststart"} if suffix == "mp4" else {}))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    done = edgeinfer(f"run bundle --input {path} --json", 2)
    assert f"The video {path} is damaged or cut short" in done.stderr
    assert 0 < len(json.loads(done.stdout)["results"]) < 12


def test_mistakes_are_explained(monkeypatch):
    save_video("in.mp4", [PIXELS])
    Path("stopped.mp4").write_bytes(Path("in.mp4").read_bytes()[:200])
    Path("empty").mkdir()
    mistakes = {
        "squares.png --output out.jpg": "use --draw out.jpg",
        "squares.png --draw squares.png": "would overwrite the input",
        "squares.png --draw out.mp4": "End the name with one of .jpg",
        "squares.png in.mp4 --draw out.jpg": "Give --draw a folder",
        "in.mp4 --output out.npz": "For many, use --json",
        "stopped.mp4": "is damaged, or is not a video",
        "missing.mp4": "Cannot read missing.mp4",
        "empty": "holds no pictures or videos",
    }
    for arguments, message in mistakes.items():
        assert message in edgeinfer(f"run bundle --input {arguments}", 2).stderr, arguments
    monkeypatch.setitem(sys.modules, "av", None)
    assert "edgeinfer[video]" in edgeinfer("run bundle --input in.mp4", 3).stderr


def pictures_in(page):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', Path(page).read_text())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in found]


def test_the_report_draws_the_device_s_detections_beside_the_reference_s():
    edgeinfer("verify bundle --report seeded")
    assert not pictures_in("seeded/report.html")

    # A reference that takes blue for red, and is blind to red.
    model = onnx.load("bundle/reference/model.onnx")
    model.graph.node[0].input[0] = "exchanged"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([2, 1, 1]), "order"))
    exchange = onnx.helper.make_node("Gather", ["images", "order"], ["exchanged"], axis=1)
    model.graph.node.insert(0, exchange)
    Path("bundle/reference/model.onnx").unlink()
    onnx.save(model, "bundle/reference/model.onnx")
    edgeinfer("verify bundle --input squares.png --report given", 1)
    device, reference = pictures_in("given/report.html")
    assert [has_outline(device, box) for box in (RED, BLUE)] == [True, True]
    assert [has_outline(reference, box) for box in (RED, BLUE)] == [False, True]
    captions = re.findall("<figcaption>(.*?)<", Path("given/report.html").read_text())
    assert captions[:2] == ["1 red, 1 blue", "1 red"]
    assert "base64" not in Path("given/report.json").read_text()


def test_on_a_device(tmp_path):
    with Sshd(tmp_path / "board") as board:
        parity = '[models.detector]\nsource = "detector.onnx"\nparity.inputs = ["squares.png"]\n'
        Path("edgeinfer.toml").write_text(parity + board.settings("board", target="native"))
        (result,) = results("--input squares.png --device board --draw out.png")
        assert boxes(result) == [("red", RED), ("blue", BLUE)]
        assert has_outline(np.asarray(Image.open("out.png")), RED)
        edgeinfer("deploy board --bundle bundle --no-bench --report deployed")
    assert [has_outline(each, RED) for each in pictures_in("deployed/report.html")] == [True] * 2
