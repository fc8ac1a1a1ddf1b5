"""A board that the released edgeinfer deployed to."""

import json
from unittest.mock import Mock

import pytest

from edgeinfer._releases import rollback
from edgeinfer._settings import find_settings
from edgeinfer.core.progress import SILENT
from tests.support.boards import Board, save_model, write_settings
from tests.support.released import released_edgeinfer
from tests.support.sshd import Sshd, toml_table


def commands(program):
    return {
        "restart": f"./{program} >~/running",
        "health_check": f"grep -qx {program} ~/running",
        "files": [program],
    }


@pytest.fixture
def board(tmp_path):
    with Sshd(tmp_path / "sshd") as server:
        board = Board(tmp_path / "project", server)
        for program in ("app", "app2"):
            (board.project / program).write_text(f"#!/bin/sh\necho {program}\n")
            (board.project / program).chmod(0o755)
        save_model(board.project / "tiny.onnx")
        write_settings(board.project, server.settings("board", target="native", **commands("app")))
        released_edgeinfer("deploy", "board", "--no-bench", cwd=board.project, status=0)
        yield board


@pytest.mark.slow
def test_it_is_upgraded_and_rolled_back_to_that_release(board, bundles):
    def contents():
        files = (board.home / "releases" / first).rglob("*")
        return {path: path.read_bytes() for path in files if path.is_file()}

    def running():
        return (board.server.home / "running").read_text().strip()

    first, released_bundle = board.link("current"), board.project / "build/classifier/native"
    before = contents()
    upgrade = {"allow_new_structure": True}

    # Its restart command cannot be known, so changing that at once gets a warning.
    board.configure(**commands("app2"))
    progress = Mock(wraps=SILENT)
    board.deploy(bundles.new, dry_run=True, progress=progress)
    assert "did not store its restart command" in str(progress.warn.call_args_list)

    board.configure(**commands("app"))
    same = board.deploy(released_bundle, dry_run=True)
    assert f"leave release {first} in service" in same.plan
    board.deployed(bundles.new, **upgrade)
    board.configure(**commands("app2"))
    third = board.deployed(bundles.third).entry.release
    assert running() == "app2"

    settings = find_settings(board.project)
    (answer,) = rollback(["board"], None, settings, SILENT, to="1", **upgrade)
    assert (answer.value, running(), contents()) == (first, "app", before)
    assert board.serves(released_bundle)

    # A colleague who has not upgraded can still work with the board.
    write_settings(board.project, board.server.settings("board", **commands("app2")))
    done = released_edgeinfer("rollback", "board", "--json", cwd=board.project, status=0)
    assert (json.loads(done.stdout)["devices"][0]["current"], running()) == (third, "app2")


@pytest.mark.slow
def test_a_lone_model_s_program_is_revived_if_the_application_that_replaces_it_fails(
    board, bundles
):
    first = board.link("current")
    keys = commands("app2") | {"health_check": "false", "health_timeout": 1}
    write_settings(
        board.project,
        toml_table("applications.camera", models=["classifier"], **keys),
        board.server.settings("board", applications=["camera"], health_stable=0, **commands("app")),
    )
    error = board.deploy(bundles.new).entry.error
    assert error.endswith(f"{first} of classifier, from before the application, is running.")
    assert (board.server.home / "running").read_text() == "app\n"
