"""What a deploy sends, keeps and removes, and going back."""

import json
import shutil

import pytest

from edgeinfer._releases import rollback, status
from edgeinfer._settings import find_settings
from edgeinfer.core.progress import SILENT
from edgeinfer.deploy.releases.history import parse_history
from edgeinfer.deploy.staging import staged
from tests.support.boards import Board
from tests.support.relay import Relay
from tests.support.sshd import Sshd, need


def size(bundle, *paths):
    return sum((bundle / path).stat().st_size for path in paths)


def roll_back(board, to=None, allow=False):
    settings = find_settings(board.project)
    return rollback(["board"], None, settings, SILENT, to=to, allow_new_structure=allow)[0]


def damage(path):
    path.chmod(0o644)
    with path.open("r+b") as stream:
        stream.seek(5000)
        stream.write(b"decay")


def test_nothing_is_sent_twice(board, bundles):
    with Relay(board.server) as relay:
        board.configure(port=relay.port)

        def traffic(bundle):
            before = relay.bytes_up
            return board.deployed(bundle), relay.bytes_up - before

        _, first = traffic(bundles.old)
        again, overhead = traffic(bundles.old)
        retrained, third = traffic(bundles.new)
    runner, weights = size(bundles.old, "bin/runner"), size(bundles.old, "weights.bin")
    assert first > runner + weights
    assert (again.entry.outcome, again.bytes_sent) == ("unchanged", 0)
    assert overhead < runner / 4
    assert retrained.bytes_sent == size(bundles.new, "weights.bin", "manifest.json")
    assert third < weights + runner / 4
    sent = {path.name for path in (board.home / "current").iterdir()}
    assert sent == {"bin", "manifest.json", "release.json", "weights.bin"}


def test_current_moves_between_two_syncs(serving, bundles):
    old, log = serving.link("current"), serving.server.folder / "syncs"
    serving.server.replace_tool("sync", f"echo $(readlink current) $(ls releases | wc -l) >>{log}")
    new = serving.deployed(bundles.new).entry.release
    assert log.read_text().splitlines()[:2] == [f"releases/{old} 2", f"releases/{new} 2"]


def test_rollback_and_pruning(serving, bundles):
    assert "no previous release" in str(roll_back(serving).error)
    first = serving.link("current")
    second = serving.deployed(bundles.new).entry.release
    third = serving.deployed(bundles.third).entry.release
    assert roll_back(serving).value == second
    assert serving.serves(bundles.new)
    assert roll_back(serving, to="1").value == first
    assert serving.serves(bundles.old)
    assert third in str(roll_back(serving, to="9").error)
    (answer,) = status(["board"], None, find_settings(serving.project), SILENT)
    assert (answer.value.current, answer.value.previous) == (first, second)

    # The oldest is now the previous one, so newer ones go in its place.
    serving.configure(keep_releases=2)
    fourth = serving.deployed(bundles.new).entry.release
    assert serving.releases() == [first, fourth]
    stored = {path.read_bytes() for path in (serving.home / "objects").iterdir()}
    assert (bundles.third / "weights.bin").read_bytes() not in stored
    assert len(stored) == 5


def test_decayed_files_are_sent_again_and_never_rolled_back_to(serving, bundles):
    damage(serving.home / "current/weights.bin")
    repaired = serving.deployed(bundles.old)
    assert repaired.bytes_sent == size(bundles.old, "weights.bin")
    assert "is damaged (weights.bin)" in str(roll_back(serving).error)
    assert serving.serves(bundles.old)


def test_a_dry_run_tells_and_changes_nothing(board, bundles):
    before = board.snapshot()
    assert board.deploy(bundles.old, dry_run=True).entry.outcome == "planned"
    assert board.snapshot() == before
    board.configure(keep_releases=2, restart="true")
    first = board.deployed(bundles.old).entry.release
    board.deployed(bundles.new)
    before = board.snapshot()
    planned = board.deploy(bundles.third, dry_run=True)
    assert board.snapshot() == before
    assert any(step.startswith("send weights.bin (1.") for step in planned.plan)
    assert {"restart: true", f"remove release {first}"} < set(planned.plan)
    assert not any("runner" in step for step in planned.plan)
    assert board.deployed(bundles.third).entry.release == planned.entry.release


def test_staging_leaves_the_service_alone(serving, bundles):
    releases = serving.releases()
    with serving.server.device() as device:
        with staged(device, bundles.new) as one, staged(device, bundles.third) as other:
            for each in (one, other):
                assert len(each.runner(["--runs", 2], timeout=60)["samples_ms"]) == 2
        assert not any((serving.home / "work").iterdir())
    assert serving.releases() == releases
    assert serving.serves(bundles.old)
    assert serving.deployed(bundles.third).bytes_sent == 0


@pytest.mark.parametrize(
    "shell",
    [
        "busybox",
        pytest.param("system", marks=pytest.mark.slow),
        pytest.param("bash", marks=pytest.mark.slow),
    ],
)
def test_awkward_names_with_each_shell(tmp_path, bundles, shell):
    extra = tmp_path / '- it\'s $(a) "b" é'
    extra.mkdir()
    (extra / "*\n`c`\\").write_text("data")
    (extra / "empty").touch()
    with Sshd(tmp_path / "sshd", busybox=shell == "busybox") as server:
        if shell == "bash":
            (server.tools / "sh").symlink_to(need("bash"))
        board = Board(tmp_path / "project", server)
        board.configure(
            directory="~/my 'apps' \"here\"/$(touch x) `y` \\n *",
            files=[extra],
            restart="cat ./-*/* >>~/seen",
            health_check="bin/runner --runs 1",
            keep_releases=2,
        )
        for bundle in (bundles.old, bundles.new, bundles.third):
            board.deployed(bundle)
        assert board.deployed(bundles.third).entry.outcome == "unchanged"
        assert roll_back(board).error is None
        assert board.serves(bundles.new)
        assert len(board.releases()) == 2
        assert (server.home / "seen").read_text() == "data" * 4
        board.configure(directory=str(board.home.parent), health_check="false", health_timeout=1)
        assert "within 1 s.\nRolled back" in board.deploy(bundles.old).entry.error
        assert board.serves(bundles.new)
        assert len(list(server.home.iterdir())) == 2
        server.wait_until_idle()


def test_a_newer_layout_is_left_alone(serving, bundles):
    (serving.home / "layout-1").rename(serving.home / "layout-2")
    before = serving.snapshot()
    assert "upgrade edgeinfer" in serving.deploy(bundles.new).entry.error
    assert serving.snapshot() == before


def test_a_folder_of_the_users_own_is_left_alone(board, bundles):
    (board.home / "work").mkdir(parents=True)
    (board.home / "work/notes").write_text("mine")
    before = board.snapshot()
    assert "work is not ours" in board.deploy(bundles.old).entry.error
    assert board.snapshot() == before


def test_the_wrong_cpu_is_refused_before_anything_is_written(board, bundles, tmp_path):
    bundle = shutil.copytree(bundles.old, tmp_path / "copy")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["target"]["cpu_features"].append("warp_drive")
    (bundle / "manifest.json").unlink()
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    outcome = board.deploy(bundle)
    assert outcome.exit_status == 3
    assert "lacks warp_drive" in outcome.entry.error
    assert "would fit" in outcome.entry.error
    assert not any(board.server.home.iterdir())


def test_a_listing_is_only_data():
    history = parse_history(
        "current ../../elsewhere\nreleases/../x {}\nreleases/0001-0123abcd; {}\n"
        "releases/0010-0123abcd {broken\nreleases/0009-0123abcd \nlock \x1b[2J\n"
    )
    assert list(history.releases.items()) == [("0009-0123abcd", None), ("0010-0123abcd", None)]
    assert (history.current, history.locked_by) == (None, r"\x1b[2J")
