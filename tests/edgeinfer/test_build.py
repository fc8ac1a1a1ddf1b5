"""When a build compiles, what it keeps, and what it leaves behind when it fails."""

import hashlib
import mmap
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import edgeinfer
from edgeinfer._bundle.build import ensure_bundle
from edgeinfer._settings import find_settings
from edgeinfer.core.manifest import read_manifest
from tests.support import cli
from tests.support.tiny import X, save_tiny

pytestmark = pytest.mark.usefixtures("tiny_project")

BUNDLE = Path("build/tiny/native")
BUILD = ("build", "--target", "native")
FIRST, RETRAINED = [[2, 0, 12, 0]], [[0, 2, 21, 8]]


def retrain(**save_options):
    save_tiny("tiny.onnx", (-1, -1, 7, -2), **save_options)


def answer(bundle=BUNDLE):
    with edgeinfer.load(bundle) as model:
        return model(X)["y"].tolist()


def contents(folder=BUNDLE):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path):
    path.chmod(0o644)
    with path.open("a") as file:
        file.write("\n")


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(
        "edgeinfer._bundle.contents.find_toolchain", lambda *_: pytest.fail("compiled")
    )


def test_files_are_read_only_and_carry_their_hashes():
    files = {str(path.relative_to(BUNDLE)): data for path, data in contents().items()}
    assert {"bin/runner", "weights.bin", "graph.txt", "reference/model.onnx"} < files.keys()
    assert all((BUNDLE / name).stat().st_mode & 0o222 == 0 for name in files)
    del files["manifest.json"]
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert read_manifest(BUNDLE).files == hashes
    for name in files:
        if name.startswith(("src/", "include/", "lib/cmake/", "graph.txt")):
            first, _, rest = files[name].partition(b"\n")
            assert first.endswith(hashlib.sha256(rest).hexdigest().encode()), name


def test_an_unchanged_rebuild_of_a_moved_project_loads_nothing_heavy():
    before = (BUNDLE / "weights.bin").stat()
    result = cli.edgeinfer(*BUILD, env={"PYTHONPROFILEIMPORTTIME": "1"}, status=0)
    assert "is up to date" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"numpy", "onnx", "onnxruntime", "paramiko", "conan", "huggingface_hub"}
    assert os.path.samestat(before, (BUNDLE / "weights.bin").stat())


@pytest.mark.parametrize("can_exchange", [True, False])
def test_retraining_compiles_nothing_and_spares_a_mapped_file(
    no_compiler, monkeypatch, can_exchange
):
    if not can_exchange:
        monkeypatch.setattr("edgeinfer._bundle.swap._exchange", lambda *_: False)
    before = contents()
    dates = {path: path.stat().st_mtime_ns for path in before}
    with (BUNDLE / "weights.bin").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    assert answer() == FIRST

    retrain()
    edgeinfer.build("tiny")

    assert answer() == RETRAINED
    assert mapped[:] == before[BUNDLE / "weights.bin"]
    changed = {path for path, data in contents().items() if data != before[path]}
    assert {path.name for path in changed} == {"weights.bin", "manifest.json", "model.onnx"}
    assert {path for path in dates if path.stat().st_mtime_ns != dates[path]} == changed
    assert list(BUNDLE.parent.iterdir()) == [BUNDLE]


def test_a_change_to_external_data_alone_is_noticed(no_compiler):
    external = {"save_as_external_data": True, "location": "tiny.data", "size_threshold": 0}
    save_tiny("tiny.onnx", **external)
    edgeinfer.build("tiny")
    graph = Path("tiny.onnx").read_bytes()
    Path("tiny.data").unlink()
    retrain(**external)
    assert Path("tiny.onnx").read_bytes() == graph
    edgeinfer.build("tiny")
    Path("tiny.data").unlink()
    assert answer() == RETRAINED
    assert edgeinfer.verify(BUNDLE).passed


@pytest.mark.parametrize("name", ["include/tiny.h", "manifest.json"])
def test_a_hand_edit_is_warned_of_and_never_overwritten_unasked(name):
    edit(BUNDLE / name)
    before = contents()
    with pytest.warns(UserWarning, match=name):
        edgeinfer.build("tiny")
    retrain()
    with pytest.raises(edgeinfer.UsageError, match=f"(?s){name}.*--force"):
        edgeinfer.build("tiny")
    assert contents() == before


def test_force_restores_a_damaged_bundle_byte_for_byte():
    before = contents()
    edit(BUNDLE / "bin/runner")
    with pytest.raises(edgeinfer.UsageError, match="bin/runner"):
        edgeinfer.build("tiny")
    edit(BUNDLE / "src/CMakeLists.txt")
    edgeinfer.build("tiny", force=True)
    assert contents() == before


def test_a_missing_file_is_made_again_and_the_user_s_own_are_kept(no_compiler):
    (BUNDLE / "weights.bin").unlink()
    (BUNDLE / "src/build/empty").mkdir(parents=True)
    (BUNDLE / "lib/notes.txt").write_text("mine")
    (BUNDLE / "link").symlink_to("src")
    edgeinfer.build("tiny")
    assert answer() == FIRST
    assert (BUNDLE / "lib/notes.txt").read_text() == "mine"
    assert (BUNDLE / "link").readlink() == Path("src")
    assert (BUNDLE / "src/build/empty").is_dir()
    assert "lib/notes.txt" not in read_manifest(BUNDLE).files


def test_a_folder_that_is_not_a_bundle_is_left_alone():
    Path("site").mkdir()
    Path("site/manifest.json").write_text('{"name": "a web page"}')
    with pytest.raises(edgeinfer.UsageError, match="is not a bundle"):
        edgeinfer.build("tiny", bundle="site")
    assert contents(Path("site")) == {Path("site/manifest.json"): b'{"name": "a web page"}'}


def test_deploy_s_rule_rebuilds_what_is_stale_but_not_what_has_other_options(no_compiler):
    retrain()
    assert answer(ensure_bundle("tiny", "native", find_settings())) == RETRAINED
    before = contents()
    with Path("edgeinfer.toml").open("a") as file:
        file.write("debug = true\n")
    message = "(?s)debug: false in the bundle, true in the.*`edgeinfer build tiny --target native`"
    with pytest.raises(edgeinfer.UsageError, match=message):
        ensure_bundle("tiny", "native", find_settings())
    assert contents() == before


def test_running_out_of_space_leaves_the_last_bundle_whole():
    before = contents()
    retrain()
    result = subprocess.run(
        cli.command_line(*BUILD),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 3
    assert "Free some space" in result.stderr
    assert contents(BUNDLE.parent) == before


def test_a_full_temporary_folder_is_named(monkeypatch, tmp_path):
    before = contents()
    compiler = tmp_path / "c++"
    compiler.write_text("#!/bin/sh\necho 'error writing x.s: No space left on device'; exit 1")
    compiler.chmod(0o755)
    with pytest.raises(edgeinfer.ToolError, match=r"is full\. Free some space"):
        edgeinfer.build("tiny", compiler=compiler)

    monkeypatch.setattr(shutil, "copyfile", lambda *_, **__: Path("/dev/full").write_text("x"))
    with pytest.raises(edgeinfer.ToolError, match=r"left on device\. .* Free some space"):
        edgeinfer.build("tiny", force=True)
    assert contents() == before


def _command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return b""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_build_leaves_the_last_bundle_whole(tmp_path, stop):
    before = contents()
    retrain()
    # Stands in for the compiler, so that the build is surely under way when it is stopped.
    started, compiler = tmp_path / "started", tmp_path / "c++"
    compiler.write_text(
        f"#!/bin/sh\necho $$ >{started}.new; mv {started}.new {started}; exec sleep 99"
    )
    compiler.chmod(0o755)
    with subprocess.Popen(cli.command_line(*BUILD, "--compiler", compiler)) as process:
        while not started.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(stop)
    sleeper = int(started.read_text())
    if stop == signal.SIGKILL:
        os.kill(sleeper, stop)
    else:
        # An orphan stays listed until init reaps it, but has no command line.
        for _ in range(600):
            if not _command_line(sleeper):
                break
            time.sleep(0.05)
        assert not _command_line(sleeper)
        assert list(BUNDLE.parent.iterdir()) == [BUNDLE]
    assert contents() == before

    edgeinfer.build("tiny")
    assert answer() == RETRAINED
    assert list(BUNDLE.parent.iterdir()) == [BUNDLE]


@pytest.mark.slow
def test_parallel_builds_do_not_disturb_each_other(tmp_path):
    """Two of one bundle and one of another, whose name and scratch folder are awkward."""
    awkward = 'é "m" $(x);${y}\\'
    shutil.copy("tiny.onnx", f"{awkward}.onnx")
    retrain()
    scratch, home = tmp_path / "dossier temporaire é", tmp_path / "conan home"
    scratch.mkdir()
    environment = os.environ | {
        "TMPDIR": str(scratch),
        "CONAN_HOME": str(home),
        "CXXFLAGS": "--meant-for-another-project",
        "PATH": os.environ["PATH"].replace(str(Path(sys.executable).parent), "/nowhere"),
    }
    builds = [
        subprocess.Popen(
            cli.command_line(*BUILD, model), env=environment, stderr=subprocess.PIPE, text=True
        )
        for model in ("tiny", "tiny", f"{awkward}.onnx")
    ]
    messages = [build.communicate()[1] for build in builds]
    assert [build.returncode for build in builds] == [0, 0, 0], messages
    assert sum("is up to date" in message for message in messages) == 1
    assert answer() == RETRAINED
    assert answer(Path("build", awkward, "native")) == FIRST
    assert not home.exists()
    assert not list(scratch.glob("edgeinfer-*"))
