"""`edgeinfer package --format deb`, and what a real dpkg makes of the file."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import edgeinfer
from edgeinfer._bundle.files import seal
from edgeinfer._cli import cli
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.profiles import host_architecture, load_profile
from tests.support.board_python import OLD_CPU
from tests.support.cli import edgeinfer as command_line
from tests.support.dpkg import System, changed, dpkg_deb, field, on_cpu
from tests.support.released import released_edgeinfer
from tests.support.tiny import X, save_tiny

BUNDLE = Path("build/tiny/native")
NAME = "edgeinfer-tiny"
FIRST, RETRAINED = [[2, 0, 12, 0]], [[7, 0, 3, 0]]
FOREIGN = "x86_64" if host_architecture() == "aarch64" else "aarch64"


@pytest.fixture(autouse=True)
def project(tiny_project, monkeypatch):
    for name in ("SOURCE_DATE_EPOCH", "DEBFULLNAME", "DEBEMAIL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def system(tmp_path):
    return System(tmp_path / "a board's root")


def attempt(*arguments, status):
    words = ["package", "--format", "deb", *map(str, arguments)]
    result = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def package(*arguments):
    return Path(attempt(*arguments, status=0).stdout.removesuffix("\n")).absolute()


def refusal(*arguments, status=2):
    message = attempt(*arguments, status=status).stderr
    assert not list(Path().glob("*.deb*"))
    return message


def retrain():
    save_tiny("tiny.onnx", (7, 1, 1, 1))
    edgeinfer.build("tiny")


def variant(folder, *, target=None, **fields):
    """The bundle, as a build would have left it with these fields in its manifest."""
    manifest = read_manifest(BUNDLE)
    copy = shutil.copytree(BUNDLE, Path(folder), ignore=shutil.ignore_patterns("manifest.json"))
    fields["target"] = manifest.target.model_copy(update=target)
    seal(copy, manifest.model_copy(update=fields))
    return copy


def answer(system, model="tiny", name=NAME):
    """What the model in service makes of X."""
    bundle = system.root / "usr/lib" / name / "current/models" / model
    write_tensors(Path("x.bin"), [X])
    subprocess.check_output([bundle / "bin/runner", "--input", "x.bin", "--output", "y.bin"])
    return read_tensors(Path("y.bin"), read_manifest(bundle).outputs)[0].tolist()


def with_weights(weights, model="tiny"):
    """They load, but are not those that were verified."""

    def change(tree):
        (path,) = (each for each in tree.rglob("weights.bin") if each.parent.name == model)
        path.write_bytes(weights)

    return change


def is_higher(version, than):
    return subprocess.run(["dpkg", "--compare-versions", version, "gt", than]).returncode == 0


def test_install_upgrade_downgrade_and_remove(system):
    os.utime(BUNDLE / "manifest.json", (1700000000, 1700000000))
    printed = command_line("package", BUNDLE, "--format", "deb", "--output", "out/é", status=0)
    architecture = system.dpkg("--print-architecture").strip()
    assert printed.stdout == f"out/é/{NAME}_0.0.20231114.221320_{architecture}.deb\n"
    first = Path(printed.stdout.strip())
    assert "warning" not in system.dpkg("--install", first)
    assert system.state(NAME) == ("0.0.20231114.221320", "installed")
    assert answer(system) == FIRST
    assert system.dpkg("--verify", NAME) == ""
    files = system.files()

    retrain()
    second = package(BUNDLE)
    assert is_higher(field(second, "Version"), field(first, "Version"))
    assert is_higher("0.1", field(second, "Version"))
    assert field(second, "Provides") == field(first, "Provides") != ""
    for each in (second, second):
        assert "warning" not in system.dpkg("--install", each)
        assert answer(system) == RETRAINED
    system.dpkg("--install", first)
    assert (answer(system), system.files()) == (FIRST, files)

    system.dpkg("--remove", NAME)
    assert not (system.root / "usr/lib" / NAME).exists()
    assert "warning" not in system.dpkg("--purge", NAME)


def test_a_failed_check_leaves_the_earlier_version_installed_and_working(system):
    weights = (BUNDLE / "weights.bin").read_bytes()
    system.dpkg("--install", package(BUNDLE, "--version", "1"))
    files = system.files()
    retrain()
    second = package(BUNDLE, "--version", "2")
    failures = {
        "the output 'y' differs from the verified one": with_weights(weights),
        "weights.bin: ": with_weights(weights[:-1]),
        "check.bin: it is damaged": lambda tree: next(tree.rglob("check.bin")).write_bytes(b""),
    }
    if load_profile("native").name not in ("portable", "pi-cm4"):
        failures["this CPU lacks the feature"] = on_cpu(OLD_CPU)
    for message, change in failures.items():
        assert message in system.dpkg("--install", changed(second, change), status=1)
        assert system.state(NAME) == ("1", "installed")
        assert (answer(system), system.files()) == (FIRST, files)
        assert system.dpkg("--verify", NAME) + system.dpkg("--audit") == ""
    system.dpkg("--install", second)
    assert answer(system) == RETRAINED


def test_a_failed_first_installation_puts_nothing_in_service(system):
    weights = (BUNDLE / "weights.bin").read_bytes()
    retrain()
    good = package(BUNDLE, "--version", "1")
    printed = system.dpkg("--install", changed(good, with_weights(weights)), status=1)
    assert "failed its check, and was not put in service" in printed
    assert system.state(NAME) == ("1", "half-configured")
    assert not os.path.lexists(system.root / "usr/lib" / NAME / "current")
    system.dpkg("--install", good)
    assert answer(system) == RETRAINED


def test_models_switch_together_and_their_names_stay_text(system, monkeypatch):
    odd = '.-it\'s "$(touch ran)" `touch ran` \\ %s * modèle: '
    monkeypatch.setenv("DEBFULLNAME", "Zoë\nEssential: yes")
    monkeypatch.setenv("DEBEMAIL", "Z <zoe@example.org>")
    weights = (BUNDLE / "weights.bin").read_bytes()
    first = package(BUNDLE, variant("odd", model=odd), "--version", "1:1.0~rc1-2")
    name = field(first, "Package")
    assert first.name.startswith(f"{name}_1.0~rc1-2_")
    assert field(first, "Maintainer") == "Zoë Essential: yes <zoe@example.org>"
    assert field(first, "Description").startswith(odd)
    system.dpkg("--install", first)
    assert system.dpkg("--verify", name) == ""

    retrain()
    second = package(BUNDLE, variant("odd 2", model=odd), "--version", "1:2")
    system.dpkg("--install", changed(second, with_weights(weights, "tiny")), status=1)
    assert [answer(system, model, name) for model in (odd, "tiny")] == [FIRST] * 2
    system.dpkg("--install", second)
    assert [answer(system, model, name) for model in (odd, "tiny")] == [RETRAINED] * 2
    assert not list(system.root.parent.rglob("ran"))


def test_the_same_bundles_give_the_same_bytes(monkeypatch):
    other = variant("other", model="other")
    first = package(BUNDLE, other)
    assert package(other, BUNDLE, BUNDLE, "--output", "again").read_bytes() == first.read_bytes()

    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    here = package(BUNDLE)
    copy = shutil.copytree(BUNDLE, Path("elsewhere"), copy_function=shutil.copy)
    (copy / "weights.bin").chmod(0o600)
    assert package(copy, "--output", "again").read_bytes() == here.read_bytes()
    listing = [line.split() for line in dpkg_deb("--contents", here).splitlines()]
    assert {row[0] for row in listing} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"}
    assert {row[1] for row in listing} == {"root/root"}

    assert "same version" not in attempt(BUNDLE, status=0).stderr
    retrain()
    assert "different package of the same version" in attempt(BUNDLE, status=0).stderr


def test_the_stored_input_is_that_of_the_parity_settings():
    np.save("x.npy", X)
    with Path("edgeinfer.toml").open("a") as settings:
        settings.write('parity.inputs = ["x.npy"]\n')
    dpkg_deb("--extract", package(BUNDLE, "--name", "camera"), "files")
    (bundle,) = Path("files").glob("usr/lib/camera/releases/*/*/models/tiny")
    stored = (bundle / "check.bin").read_bytes()
    assert X.tobytes() in stored
    assert np.float32(FIRST).tobytes() in stored
    report = subprocess.check_output([bundle / "bin/runner", "--check", bundle / "check.bin"])
    assert json.loads(report)["budget_used"] == 0


def test_a_bundle_that_fails_parity_is_not_packaged():
    (BUNDLE / "reference/model.onnx").unlink()
    save_tiny(BUNDLE / "reference/model.onnx", (7, 1, 1, 1))
    assert "is not as it was built: reference/model.onnx" in refusal(BUNDLE)
    assert "was not packaged" in refusal(variant("wrong"), status=1)


def test_what_cannot_be_one_package_is_refused(monkeypatch):
    assert "cannot be named 'My_Model'" in refusal(BUNDLE, "--name", "My_Model")
    for version in ("v1", "1\nEssential: yes", "1_0", "1-", "1/../2", ""):
        assert "not a Debian version" in refusal(BUNDLE, "--version", version)
    assert "not a writable folder" in refusal(BUNDLE, "--output", "tiny.onnx/out")
    assert "Name one of that model's: build/tiny/native" in refusal("tiny")
    assert "are both tiny for" in refusal(BUNDLE, variant("twice"))
    assert r"a folder named 'a\nb'" in refusal(variant("lines", model="a\nb"))
    foreign = variant("foreign", target={"name": "far", "architecture": FOREIGN})
    assert "has one architecture" in refusal(BUNDLE, foreign)
    twin = variant("twin", target={"name": "twin"})
    assert "need the same CPU features" in refusal(BUNDLE, twin)
    assert "No bundle of other for twin" in refusal(BUNDLE, twin, variant("other", model="other"))
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "yesterday")
    assert "SOURCE_DATE_EPOCH is 'yesterday'" in refusal(BUNDLE)


@pytest.mark.slow
def test_a_bundle_of_the_release_is_refused_until_it_is_built_again():
    released_edgeinfer("build", "--target", "native", "--bundle", "old", status=0)
    assert "earlier edgeinfer, whose runner cannot check" in refusal("old")
    assert package(edgeinfer.build("tiny", bundle="old")).is_file()


@pytest.mark.slow
def test_an_installation_chooses_the_best_target_that_the_cpu_runs(system):
    native = load_profile("native").name
    if native in ("portable", "pi-cm4"):
        pytest.skip("this CPU has no feature that an older one lacks")
    both = package(edgeinfer.build("tiny", "portable", shared=True), BUNDLE)
    assert field(both, "Depends").startswith("libc6 (>= 2.")
    current = system.root / "usr/lib" / NAME / "current"
    for each, target in ((both, native), (changed(both, on_cpu(OLD_CPU)), "portable")):
        system.dpkg("--force-depends", "--install", each)
        assert (current.readlink().name, answer(system)) == (target, FIRST)
    assert list(current.glob("models/tiny/lib/*.so"))


@pytest.mark.slow
def test_another_architecture_is_verified_under_qemu(system):
    target, architecture = ("pi-5", "arm64") if FOREIGN == "aarch64" else ("x86-avx2", "amd64")
    precision = "fp16" if FOREIGN == "aarch64" else "fp32"
    foreign = package(edgeinfer.build("tiny", target, precision=precision))
    assert field(foreign, "Architecture") == architecture
    assert "does not match system" in system.dpkg("--install", foreign, status=1)
