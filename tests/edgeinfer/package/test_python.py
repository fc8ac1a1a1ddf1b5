"""The package that `--python` adds, and its wheel, on a model with no task."""

import ast
import base64
import csv
import hashlib
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from elftools.elf.elffile import ELFFile

import edgeinfer
from edgeinfer._cli import cli
from edgeinfer.deploy.releases.contents import bundle_items
from edgeinfer.deploy.releases.elf import glibc_needs
from edgeinfer.profiles import host_architecture, load_profile
from tests.support.board_python import OLD_CPU, board_python, pip_install
from tests.support.dpkg import System
from tests.support.tiny import save_tiny

BUNDLE = Path("build/tiny/native")
PYTHON = BUNDLE / "python"
ANSWER = "import tiny; print(tiny.Model.target, tiny.Model()([[1, -2, 3, -4]])['y'].tolist())"
NATIVE = load_profile("native").name
has_newer_features = pytest.mark.skipif(
    NATIVE in ("portable", "pi-cm4", "aarch64"), reason="this CPU has only an old one's features"
)


@pytest.fixture(autouse=True)
def project(tiny_project):
    edgeinfer.build("tiny", python=True)


def package(*arguments, status=0, kind="wheel"):
    result = CliRunner().invoke(cli, ["package", "--format", kind, *map(str, arguments)])
    assert result.exit_code == status, result.output
    return result.stderr if status else Path(result.stdout.strip())


def test_a_copy_of_the_folder_is_whole_and_needs_only_numpy():
    shutil.copytree(PYTHON, "elsewhere")
    shutil.rmtree("build")
    assert board_python(ANSWER, "elsewhere") == f"{NATIVE} [[2.0, 0.0, 12.0, 0.0]]\n"
    imported = set()
    for path in Path("elsewhere/tiny").glob("*.py"):
        text = path.read_text()
        assert "->" not in text or "from __future__ import annotations" in text, path
        for node in ast.walk(ast.parse(text, feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy"}


def test_weights_change_while_threads_infer_and_in_a_child():
    shutil.copytree(PYTHON, "old")
    save_tiny("tiny.onnx", (7, 1, 1, 1))
    edgeinfer.build("tiny", python=True)
    Path("cut.bin").write_bytes((BUNDLE / "weights.bin").read_bytes()[:-1])
    script = """
        import glob, os, threading, tiny
        old, new = glob.glob("old/tiny/*.bin")[0], "build/tiny/native/weights.bin"
        model = tiny.Model(threads=2)
        answer = lambda model=model: tuple(model([[1, -2, 3, -4]])["y"][0].tolist())
        seen, done = set(), threading.Event()
        def infer():
            while not done.is_set():
                seen.add(answer())
        thread = threading.Thread(target=infer, daemon=True)
        thread.start()
        while len(seen) < 2:
            model.update_weights(old)
            model.update_weights(new)
        for _ in range(5):
            if not os.fork():
                model.update_weights(old)
                is_right = answer() == (2, 0, 12, 0)
                model.close()
                os._exit(not is_right)
            assert os.wait()[1] == 0
        done.set()
        thread.join()
        print(sorted(seen), answer(tiny.Model(weights=new)))
        for mistake in (
            lambda: model.update_weights("cut.bin"),
            lambda: model.update_weights("absent.bin"),
            lambda: tiny.Model(threads=0),
            lambda: model.predict(None),
            lambda: print(answer()) or model.close() or answer(),
            lambda: model.update_weights(old),
        ):
            try:
                mistake()
            except tiny.UsageError as error:
                print(error)
    """
    ignoring_the_fork = "import warnings; warnings.simplefilter('ignore', DeprecationWarning)"
    lines = board_python(f"        {ignoring_the_fork}{script}", "old").splitlines()
    assert lines[0] == "[(2.0, 0.0, 12.0, 0.0), (7.0, 0.0, 3.0, 0.0)] (7.0, 0.0, 3.0, 0.0)"
    expected = ["keeps its old weights, and refuses cut.bin: the weights have the wrong size"]
    expected += ["absent.bin: No such file", "threads must be a whole number from 1 to 64"]
    expected += ["has no task", "(7.0, 0.0, 3.0, 0.0)", "is closed", "is closed"]
    assert all(words in line for words, line in zip(expected, lines[1:], strict=True)), lines


def test_the_library_needs_no_more_than_glibc_2_17():
    (item,) = (each for each in bundle_items(BUNDLE) if each.path.endswith(".so"))
    assert glibc_needs([item])[item.path] <= (2, 17)
    with item.local.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        needed = {tag.needed for tag in tags if not tag.needed.startswith("ld-linux")}
    assert needed == {"libc.so.6", "libm.so.6", "libpthread.so.0"}


@has_newer_features
def test_a_cpu_that_lacks_a_feature_is_told_at_import():
    message = board_python("import tiny", PYTHON, cpu=OLD_CPU, status=1).splitlines()[-1]
    assert message.startswith("ImportError: tiny cannot run here: this CPU lacks the feature ")
    assert f"which the target {NATIVE} needs" in message


def test_another_architecture_is_told_at_import():
    listing = PYTHON / "tiny/builds.json"
    text = json.dumps(json.loads(listing.read_text()) | {"architecture": "riscv64"})
    listing.unlink()
    listing.write_text(text)
    assert "built for 64-bit Linux on riscv64" in board_python("import tiny", PYTHON, status=1)


def test_pip_installs_the_wheel():
    wheel = package(BUNDLE, "--version", "V1.0-RC1")
    tags = [f"manylinux{each}_{host_architecture()}" for each in ("2014", "_2_17")]
    assert wheel.name == f"edgeinfer_tiny-1.0rc1-py3-none-{'.'.join(tags)}.whl"
    site = pip_install(wheel, "site")
    assert board_python(ANSWER, site) == f"{NATIVE} [[2.0, 0.0, 12.0, 0.0]]\n"
    with zipfile.ZipFile(wheel) as archive:
        info = "edgeinfer_tiny-1.0rc1.dist-info"
        assert "Requires-Dist: numpy>=1.17\n" in archive.read(f"{info}/METADATA").decode()
        *rows, _ = csv.reader(archive.read(f"{info}/RECORD").decode().splitlines())
        assert [row[0] for row in rows] == archive.namelist()[:-1]
        assert "tiny/py.typed" in archive.namelist()
        for name, digest, size in rows:
            content = archive.read(name)
            assert base64.urlsafe_b64decode(digest[7:] + "=") == hashlib.sha256(content).digest()
            assert int(size) == len(content)
    again = package(BUNDLE, "--version", "1.0rc1", "--output", "again")
    assert again.read_bytes() == wheel.read_bytes()


def test_a_debian_package_has_it_too_with_the_weights_once(tmp_path):
    board_python(ANSWER, PYTHON)
    system = System(tmp_path / "root")
    system.dpkg("--force-depends", "--install", package(BUNDLE, kind="deb"))
    installed = system.root / "usr/lib/edgeinfer-tiny/current/models/tiny"
    assert not list(installed.rglob("__pycache__"))
    assert "[[2.0, 0.0, 12.0, 0.0]]" in board_python(ANSWER, installed / "python")
    assert next(installed.glob("python/tiny/*.bin")).samefile(installed / "weights.bin")
    assert system.dpkg("--verify", "edgeinfer-tiny") == ""


def test_what_cannot_be_a_package_or_a_wheel_is_refused():
    assert "cannot be named '../x'" in package(BUNDLE, "--name", "../x", status=2)
    assert "not a version that pip takes" in package(BUNDLE, "--version", "1~2", status=2)
    edgeinfer.build("tiny")
    assert not PYTHON.exists()
    assert "Build it again with --python" in package(BUNDLE, status=2)
    assert not list(Path().glob("*.whl*"))
    for name in ("lambda", "json", "numpy"):
        with pytest.raises(edgeinfer.UsageError, match=f"cannot be named {name}"):
            edgeinfer.build(save_tiny(f"{name}.onnx"), python=True)


@pytest.mark.slow
@has_newer_features
def test_an_import_chooses_the_best_target_that_the_cpu_runs():
    site = pip_install(package(edgeinfer.build("tiny", "portable", python=True), BUNDLE), "site")
    for cpu, target in ((None, NATIVE), (OLD_CPU, "portable")):
        assert board_python(ANSWER, site, cpu=cpu) == f"{target} [[2.0, 0.0, 12.0, 0.0]]\n"


@pytest.mark.slow
def test_a_type_checker_reads_the_package():
    program = "import tiny\nreveal_type(tiny.Model().predict([1], format='RGB888').labels)\n"
    (PYTHON / "use.py").write_text(program)
    command = [sys.executable, "-m", "mypy", "--strict", "use.py"]
    said = subprocess.run(command, cwd=PYTHON, capture_output=True, text=True).stdout
    assert "list[" in said and 'Argument "format"' in said and "Found 1 error" in said, said
