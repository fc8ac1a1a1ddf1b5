"""Today's edgeinfer takes over a device that the release deployed to."""

import json
import shutil

import pytest

from tests.promises.fields import broken_fields
from tests.support.compiled import check_call
from tests.support.sshd import Sshd

DEPLOY = "deploy board --no-bench --allow-new-structure --json"


@pytest.fixture
def server(tmp_path):
    with Sshd(tmp_path / "sshd") as started:
        yield started


@pytest.fixture
def project(server, stored, upgraded, tmp_path):
    """It has the release's bundles, named by their precisions, and today's as `rebuilt`."""
    project = shutil.copytree(stored("fp32"), tmp_path / "project")
    for precision in ("fp32", "fp16", "int8"):
        shutil.copytree(stored(precision) / "bundle", project / precision)
    shutil.copytree(upgraded("fp32") / "bundle", project / "rebuilt")
    (project / "camera.conf").write_text("exposure = 3\n")
    restart = "pwd -P >>~/restarts"
    with (project / "edgeinfer.toml").open("a") as settings:
        keys = {"files": ["camera.conf"], "restart": restart, "keep_releases": 9}
        settings.write(server.settings("board", target="native", **keys))
    return project


def only(result):
    (entry,) = result.json["devices"]
    return entry


def test_status_deploy_and_rollback_on_top_of_the_release_s(project, server, release, today):
    current = server.home / "edgeinfer/net/current"

    def assert_serves(bundle):
        manifest = json.loads((project / bundle / "manifest.json").read_text())
        report = json.loads(check_call([current / "bin/runner"]))
        assert report["structure_hash"] == manifest["structure_hash"]
        assert (current / "camera.conf").read_text() == "exposure = 3\n"
        assert (server.home / "restarts").read_text().splitlines()[-1] == str(current.resolve())

    def assert_same_fields(old, new):
        assert not broken_fields(old.json, new.json)

    first = release(project, f"{DEPLOY} --bundle fp32")
    second = release(project, f"{DEPLOY} --bundle int8")
    old_rollback = release(project, "rollback board --allow-new-structure --json")
    old_plan = release(project, f"{DEPLOY} --bundle fp16 --dry-run")
    old_status = release(project, "status board --json")
    old_record = json.loads((current / "release.json").read_text())
    names = [only(each)["release"] for each in (first, second)]

    status = today(project, "status board --json")
    assert_same_fields(old_status, status)
    assert [only(status)["current"], only(status)["previous"]] == names
    for old, new in zip(only(old_status)["releases"], only(status)["releases"], strict=True):
        assert old.items() <= new.items()
    assert_same_fields(old_plan, today(project, f"{DEPLOY} --bundle fp16 --dry-run"))

    again = only(today(project, f"{DEPLOY} --bundle fp32"))
    assert (again["outcome"], again["release"], again["bytes_sent"]) == ("unchanged", names[0], 0)

    deployed = today(project, f"{DEPLOY} --bundle rebuilt")
    assert_same_fields(first, deployed)
    assert only(deployed)["release"].startswith("0003-")
    assert not broken_fields(old_record, json.loads((current / "release.json").read_text()))
    assert_serves("rebuilt")

    rollback = today(project, "rollback board --allow-new-structure --json")
    assert_same_fields(old_rollback, rollback)
    assert only(rollback)["current"] == names[0]
    assert_serves("fp32")
    today(project, f"rollback board --to {names[1]} --allow-new-structure")
    assert_serves("int8")

    assert only(today(project, f"{DEPLOY} --bundle fp16"))["outcome"] == "deployed"
    assert_serves("fp16")
    assert only(today(project, f"{DEPLOY} --bundle int8"))["parity"]["passed"]
    assert_serves("int8")
