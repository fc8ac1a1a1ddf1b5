"""Several devices at once."""

import json
from contextlib import ExitStack

import pytest

from edgeinfer import _deploy_plan
from edgeinfer._deploy import deploy_devices
from edgeinfer._releases import rollback
from edgeinfer._settings import find_settings
from edgeinfer.core.progress import SILENT
from tests.support.boards import MODEL, write_settings
from tests.support.cli import edgeinfer
from tests.support.sshd import Sshd, free_port, toml_table


@pytest.mark.slow
def test_eight_devices_with_one_dead_and_one_hanging(tmp_path, bundles):
    names = [f"cam{n}" for n in range(8)]
    with ExitStack() as stack:
        servers = [stack.enter_context(Sshd(tmp_path / name)) for name in names]
        # No board passes its health check until all six that work have reached theirs.
        meeting = tmp_path / "meeting"
        meeting.mkdir()
        wait_for_all = f"touch {meeting}/$(basename $(dirname ~)); [ $(ls {meeting} | wc -l) = 6 ]"
        keys = [
            {"health_check": wait_for_all, "health_timeout": 120, "health_stable": 0} for _ in names
        ]
        keys[2]["port"] = free_port()
        keys[5]["timeout"] = 3
        # It accepts the login, and then never answers.
        (servers[5].folder / "login").write_text("exec cat 3>&1 >/dev/null\n")
        tables = [s.settings(n, **k) for s, n, k in zip(servers, names, keys, strict=True)]
        write_settings(tmp_path, *tables, toml_table("groups", cameras=names))
        arguments = ["deploy", "cameras", "cam0", "--bundle", bundles.old, "--no-bench", "--json"]
        result = edgeinfer(*arguments, cwd=tmp_path, status=3)
        for server in servers:
            server.wait_until_idle()
    document = json.loads(result.stdout)
    assert [entry["name"] for entry in document["devices"]] == names
    for number, (entry, server) in enumerate(zip(document["devices"], servers, strict=True)):
        is_in_service = (server.home / "edgeinfer" / MODEL / "current").exists()
        assert is_in_service == (entry["outcome"] == "deployed") == (number not in (2, 5)), entry
    assert "refused" in document["devices"][2]["error"]
    assert "cam5" in document["devices"][5]["error"]
    assert not document["passed"]
    assert {path.name for path in (tmp_path / "reports").iterdir()} == {*names, "fleet"}


def test_a_failed_canary_spares_the_rest_and_a_good_one_builds_once(
    tmp_path, server, bundles, monkeypatch
):
    builds = []
    monkeypatch.setattr(
        _deploy_plan, "ensure_bundle", lambda *arguments: builds.append(arguments) or bundles.old
    )

    def deploy(restart):
        tables = [
            server.settings(name, target="native", directory=name, restart=command)
            for name, command in {"a": "true", "b": restart, "c": "true"}.items()
        ]
        write_settings(tmp_path, *tables)
        result = deploy_devices(["a", "b", "c"], find_settings(tmp_path), canary=2, bench=False)
        return result.exit_status, [entry.outcome for entry in result.report.devices]

    assert deploy("false") == (1, ["deployed", "failed", "skipped"])
    assert not (server.home / "c").exists()
    assert len(builds) == 1
    assert deploy("true") == (0, ["unchanged", "deployed", "deployed"])


@pytest.mark.slow
def test_a_fleet_shares_digests_and_rolls_back_only_if_every_device_can(tmp_path, server, bundles):
    def in_service():
        return [(server.home / name / MODEL / "current").readlink().name for name in "ab"]

    def roll_back(to):
        return rollback(["a", "b"], None, settings, SILENT, to=to, allow_new_structure=False)

    tables = [server.settings(name, directory=name, restart=f"touch ~/{name}/up") for name in "ab"]
    write_settings(tmp_path, *tables)
    settings = find_settings(tmp_path)
    for names, bundle in (("a", bundles.third), ("ab", bundles.old), ("ab", bundles.new)):
        assert deploy_devices(list(names), settings, bundle=bundle, bench=False).exit_status == 0
        if bundle == bundles.old:
            wanted = in_service()
    digest = wanted[0].partition("-")[2]
    assert wanted == [f"0002-{digest}", f"0001-{digest}"]

    before, folder = in_service(), server.home / "b" / MODEL / "releases" / wanted[1] / "bin"
    folder.rename(tmp_path / "lost")
    held_back, damaged = roll_back(digest)
    assert "Not changed, because b cannot" in str(held_back.error)
    assert "is damaged (bin/runner)" in str(damaged.error)
    assert in_service() == before
    (tmp_path / "lost").rename(folder)
    assert [answer.value for answer in roll_back(digest)] == wanted == in_service()
    server.wait_until_idle()
