"""`verify --data` compares a detector's boxes, and never its sorted rows."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeinfer._cli import cli
from edgeinfer._data.yolo_labels import read_objects
from edgeinfer.checking.accuracy_loss.boxes import Boxes, box_agreement, mean_average_precision
from edgeinfer.checking.accuracy_loss.counterparts import Counterparts
from edgeinfer.checking.reference.sorted_tensors import sorted_tensors
from edgeinfer.core.errors import UsageError
from tests.support.compiled import compile_model
from tests.support.detectors import identity_for, model_giving, with_metadata
from tests.support.measured import make_bundle, parse, with_weight


@cache
def detector():
    """End to end. Each 8x8 cell is a box, scored by its brightness, and the best five are given."""
    y, x = np.mgrid[:32:8, :32:8].reshape(2, -1)
    model = parse(
        """net (float[1, 3, 32, 32] images) => (float[1, 5, 6] found) {
            grey = ReduceMean<axes = [1]>(images)
            cells = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(grey)
            flat = Reshape(cells, column)
            scores = Mul(flat, gains)
            rows = Concat<axis = 2>(corners, scores, classes)
            best, order = TopK<axis = 1>(scores, five)
            places = Expand(order, wide)
            found = GatherElements<axis = 1>(rows, places)
        }""",
        column=[1, 16, 1],
        gains=np.ones((1, 16, 1), np.float32),
        corners=np.float32([np.c_[x, y, x + 8, y + 8]]),
        classes=np.zeros((1, 16, 1), np.float32),
        five=[5],
        wide=[1, 5, 6],
    )
    return with_metadata(model, task="detect", names={0: "lamp"}, end2end=True)


@cache
def compiled():
    identity = identity_for(
        detector(), preprocessing={"resize": "letterbox", "filter": "nearest", "fill": 0}
    )
    return compile_model(detector(), identity=identity)


def edgeinfer(line, status=0):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A letterbox halves the picture, whose three lamps then fill the cells 4, 6 and 11."""
    monkeypatch.chdir(tmp_path)
    make_bundle(tmp_path / "bundle", compiled(), detector())
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[:16, :16], picture[:16, 32:48], picture[16:, 48:] = 250, 230, 210
    for folder in ("images", "labels"):
        Path("set", folder, "val").mkdir(parents=True)
    Image.fromarray(picture).save("set/images/val/a.png")
    lines = ("0 0.125 0.25 0.25 0.5", "0 0.625 0.25 0.25 0.5", "0 0.875 0.75 0.25 0.5")
    Path("set/labels/val/a.txt").write_text("\n".join(lines))
    # This one ranks the first two the other way, and misses the third.
    gains = np.ones((1, 16, 1))
    gains[0, [4, 11], 0] = 0.8, 0
    onnx.save(with_weight(detector(), "gains", lambda _: gains), "other.onnx")


def test_boxes_are_matched_whatever_their_order(project):
    line = "verify bundle --data set/images/val --float-model other.onnx --layers"
    loss = json.loads(edgeinfer(f"{line} --json").stdout)["devices"][0]["price"]
    counts = {"device": 3, "float_model": 2, "matched": 2}
    assert loss["box_agreement"] == counts | {"mean_iou": 1, "share": 0.8}
    assert loss["device_map"] == pytest.approx({"map50_95": 1, "map50": 1})
    # COCO takes the precision at 101 recalls, of which 67 are within two thirds.
    assert loss["float_map"]["map50_95"] == pytest.approx(67 / 101)
    assert loss["outputs"] == [] and loss["layers"]
    assert not any("found" in layer["name"] for layer in loss["layers"])
    shown = edgeinfer(f"{line} --report out").stdout
    assert "box agreement 80.00%, mAP 100.00% against 66.34%" in shown
    page = Path("out/report.html").read_text()
    assert "80.00%" in page and "66.34%" in page


def test_pictures_without_labels_give_the_agreement_alone(project):
    Path("set/labels/val/a.txt").write_text("1 0.5 0.5 0.1 0.1")
    assert (
        "a.txt, line 1: the model has no class 1" in edgeinfer("verify bundle --data set", 2).stderr
    )
    Path("set/labels/val/a.txt").unlink()
    np.save("set/bright.npy", np.ones((1, 3, 32, 32), np.float32))
    shown = edgeinfer("verify bundle --data set").stdout
    assert "finds 8 boxes" in shown and "so no mAP" in shown
    assert shown.endswith("box agreement 100.00%.\n")


def boxes(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Boxes(table[:, :4], table[:, 4].astype(int), table[:, 5])


def test_a_box_has_one_partner_of_its_class_and_place():
    expected = boxes((0, 0, 10, 10, 0, 0.9), (20, 0, 30, 10, 1, 0.9), (40, 0, 50, 10, 0, 0.9))
    actual = boxes(
        (0, 0, 10, 6, 0, 0.9),
        (0, 0, 10, 8, 0, 0.8),
        (20, 0, 30, 10, 2, 0.7),
        (40, 0, 50, 4, 0, 0.6),
        (40, 0, 50, 10, 0, 0.2),
    )
    result = box_agreement([actual, boxes()], [expected, boxes()])
    assert (result.device, result.float_model, result.matched) == (4, 3, 1)
    assert result.mean_iou == pytest.approx(0.8)
    assert box_agreement([boxes()], [boxes()]).share is None


def test_average_precision_counts_each_overlap_and_class(capfd):
    truth = [boxes((0, 0, 100, 100, 3, 1)), boxes((0, 0, 10, 10, 7, 1))]
    # An IoU of 0.72 passes five of the ten thresholds. Class 7 is missed, and 9 has no true box.
    found = [boxes((0, 0, 100, 72, 3, 0.9)), boxes((0, 0, 10, 10, 9, 0.9))]
    result = mean_average_precision(found, truth)
    assert (result.map50_95, result.map50) == pytest.approx((0.25, 0.5))
    assert mean_average_precision([boxes(), boxes()], truth).map50 == 0
    assert capfd.readouterr() == ("", "")


def test_floats_reach_a_quantised_decoder_in_its_encoding():
    model = model_giving({"y": ((1, 3), "int8", 0.5, -100)})
    stored = Counterparts(model, model).as_stored("y", np.dtype("i1"), np.float32([-99, 3.1, 200]))
    np.testing.assert_array_equal(stored, np.int8([-128, -94, 127]), strict=True)


def test_a_choice_that_layers_follow_sorts_only_in_a_detector():
    graph = parse("""net (float[4] x) => (float[2] y) {
        best, order = TopK(x, k) rows = Gather(x, order) y = MatMul(rows, w) }""").graph
    assert sorted_tensors(graph) == set()
    assert sorted_tensors(graph, is_detector=True) == {"order", "rows", "y"}


def labelled(folder, text, *, is_pose=False):
    (folder / "a.txt").write_text(text)
    return read_objects([folder / "a.jpg"], 80, is_pose=is_pose)[folder / "a.jpg"]


def test_outlines_and_poses_give_their_boxes(tmp_path):
    outline = labelled(tmp_path, "\n2 0.1 0.5 0.3 0.2 0.6 0.9\r\n")
    pose = labelled(tmp_path, "2 0.35 0.55 0.5 0.7 0.2 0.3 2", is_pose=True)
    np.testing.assert_allclose([outline, pose], [[[2, 0.1, 0.2, 0.6, 0.9]]] * 2)
    assert labelled(tmp_path, "").shape == (0, 5)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 10 20 30 40", "outside the picture"),
        ("0 nan 0.5 0.1 0.1", "outside the picture"),
        ("0 0.5 0.5 0.1 0.1 0.9", "has 6 numbers"),
        ("cat 0.5 0.5 0.1 0.1", "'cat'"),
        ("-1 0.5 0.5 0.1 0.1", "no class -1"),
    ],
)
def test_a_bad_label_is_named(tmp_path, line, words):
    with pytest.raises(UsageError, match=rf"a\.txt, line 2: .*{words}"):
        labelled(tmp_path, f"0 0.5 0.5 0.1 0.1\n{line}")
