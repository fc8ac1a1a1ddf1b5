"""A real program with two models, released as one thing."""

import json
from unittest.mock import Mock

import pytest

from edgeinfer.core.progress import SILENT
from edgeinfer.deploy import rollout
from tests.support.applications import commands
from tests.support.cli import edgeinfer


@pytest.mark.every_connection
def test_the_first_deploy_an_update_and_a_rollback(camera, versions):
    restart = f"echo >>~/restarts; {commands('camera')['restart']}"
    first = camera.deployed(versions.old, restart=restart)
    assert {path.name for path in (camera.home / "current").iterdir()} == {
        *("camera", "models", "release.json")
    }
    assert [path.name for path in camera.home.parent.iterdir()] == ["camera"]
    entries = json.loads((camera.project / "report/report.json").read_text())["devices"]
    assert [
        (e["application"], e["model"], e["release"], e["parity"]["passed"]) for e in entries
    ] == [
        ("camera", "detector", first, True),
        ("camera", "classifier", first, True),
    ]
    camera.deployed(versions.new, restart=restart)
    # A model never goes back without the rest of its application.
    assert camera.roll_back(model="detector").value == first
    camera.assert_runs(versions.old)
    assert (camera.server.home / "restarts").read_text() == "\n" * 3


def test_status_shows_one_thing(camera, versions):
    release = camera.deployed(versions.old)
    said = edgeinfer("status", "board", "--json", cwd=camera.project, status=0).stdout
    (entry,) = json.loads(said)["devices"]
    assert (entry["application"], entry["current"]) == ("camera", release)
    assert entry["releases"][0]["models"].keys() == {"detector", "classifier"}


def test_one_model_that_fails_parity_holds_all_back(camera, versions, bundles):
    camera.deployed(versions.old)
    pid = camera.assert_runs(versions.old)
    camera.configure(versions.new)
    done = camera.deploy(bundle=bundles.wrong)
    detector, classifier = done.report.devices
    assert (detector.parity.passed, classifier.parity.passed) == (True, False)
    assert (done.exit_status, detector.outcome, classifier.outcome) == (1, "failed", "failed")
    assert detector.error.startswith("classifier: ")
    assert camera.assert_runs(versions.old) == pid


def test_a_late_crash_is_undone_and_its_output_kept(camera, versions):
    old = camera.deployed(versions.old)
    # With the default for health_stable.
    camera.configure(versions.new, flags=["crash"], health_stable=None)
    done = camera.deploy()
    assert done.exit_status == 1
    error = done.report.devices[0].error
    assert "passed at first, but failed within 5 s" in error
    assert error.endswith(f"\n  camera: lost the <sensor>\nRolled back to release {old}.")
    assert "lost the &lt;sensor&gt;" in (camera.project / "report/report.html").read_text()
    assert (camera.home / "failed.log").read_text().endswith("lost the <sensor>\n")
    camera.assert_runs(versions.old)
    assert [path.name for path in (camera.home / "releases").iterdir()] == [old]


@pytest.mark.slow
def test_without_a_health_check_the_program_has_to_stay(camera, versions):
    camera.deployed(versions.old, health_check=None, health_stable=1)
    restart = commands("camera")["restart"].replace("./camera", "./camrea")
    camera.configure(versions.new, restart=restart, health_check=None, health_stable=30)
    error = camera.deploy().report.devices[0].error
    assert "did not stay running" in error
    assert "camrea: not found" in error
    camera.assert_runs(versions.old)


@pytest.mark.slow
def test_a_renamed_program(camera, versions):
    old = camera.deployed(versions.old)
    restart = commands("viewer")["restart"]
    renamed = {"program": "viewer", "restart": restart.replace("./viewer", "setsid ./viewer")}
    # It stays alive, in a session of its own, and the old commands know nothing of it.
    camera.configure(versions.new, **renamed, health_check="false", health_timeout=1)
    assert camera.deploy().report.devices[0].error.endswith(f"Rolled back to release {old}.")
    camera.assert_runs(versions.old)

    camera.deployed(versions.new, **renamed)
    assert camera.roll_back().value == old
    camera.assert_runs(versions.old)


@pytest.mark.slow
def test_a_changed_shape(camera, versions):
    old = camera.deployed(versions.old)
    camera.configure(versions.reshaped._replace(program=versions.old.program))
    refused = camera.deploy()
    assert refused.exit_status == 2
    assert "The structure of classifier" in refused.report.devices[0].error
    camera.assert_runs(versions.old)

    camera.configure(versions.reshaped._replace(program=versions.old.program), health_timeout=1)
    error = camera.deploy(allow_new_structure=True).report.devices[0].error
    assert "The program's output:\n  camera: " in error
    camera.assert_runs(versions.old)

    camera.deployed(versions.reshaped)
    assert camera.roll_back().value == old
    camera.assert_runs(versions.old)


@pytest.mark.slow
def test_going_to_the_release_in_service_checks_and_revives_it(camera, versions):
    release = camera.deployed(versions.old, health_timeout=1)
    pid = camera.assert_runs(versions.old)
    assert camera.roll_back(to="1").value == release
    assert camera.assert_runs(versions.old) == pid

    camera.cut_power()
    assert camera.deploy().report.devices[0].outcome == "unchanged"
    camera.assert_runs(versions.old)

    camera.cut_power()
    camera.configure(versions.new, program="viewer")
    progress = Mock(wraps=SILENT)
    assert camera.roll_back(to="1", progress=progress).value == release
    assert "is not healthy, so it is restarted" in progress.warn.call_args[0][0]
    camera.assert_runs(versions.old)

    camera.cut_power()
    (camera.server.home / "seen").rename(camera.server.home / "gone")
    assert camera.roll_back(to="1").exit_status == 1


@pytest.mark.slow
def test_a_dry_run_prints_the_steps_that_a_deploy_applies(camera, versions, monkeypatch):
    applied, apply_steps = [], rollout.apply_steps

    def spy(steps, *arguments, **options):
        def noting(step):
            def apply(advance):
                applied.extend([step.text, *step.details])
                step.apply(advance)

            return type(step)(**vars(step) | {"apply": apply})

        apply_steps(map(noting, steps), *arguments, **options)

    monkeypatch.setattr(rollout, "apply_steps", spy)
    plans = []
    for version in (versions.old, versions.old, versions.new, versions.reshaped):
        camera.configure(version, keep_releases=2, device={"max_latency_ms": 60_000})
        plans.append(camera.deploy(dry_run=True).outcomes[0].plan)
        applied.clear()
        assert camera.deploy().outcomes[0].plan == applied == plans[-1]
        camera.assert_runs(version)
    first, same, update, last = ([line.split(" 0")[0].split(" (")[0] for line in p] for p in plans)
    assert "leave release" in same
    assert "remove release" in last
    assert "send camera" in first
    hooks = commands("camera")
    assert update == [
        *("check the structure", "remove unused files", "check the disk space"),
        *("send models/classifier/manifest.json", "send models/classifier/weights.bin"),
        *("send models/detector/manifest.json", "send models/detector/weights.bin"),
        "stage the files",
        "check parity of detector",
        "check that the median latency of detector is at most 60000 ms",
        "check parity of classifier",
        "check that the median latency of classifier is at most 60000 ms",
        *("record release", "put release", f"restart: {hooks['restart']}"),
        f"check health: {hooks['health_check']}".split(" 0")[0],
        "clean up",
    ]


def test_a_program_that_needs_a_newer_glibc_is_refused_before_it_is_sent(camera, versions):
    camera.server.replace_tool("getconf", "echo glibc 2.16")
    camera.configure(versions.old)
    error = camera.deploy().report.devices[0].error
    assert "camera needs glibc 2." in error
    assert "it has 2.16" in error
    assert not camera.home.exists()
