"""edgeinfer as users install it: outside the checkout, from a wheel or a Git URL."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from tests.support.tiny import X, save_tiny

ROOT = Path(__file__).parents[1]
FOLDERS = (
    "edgeinfer",
    "checking",
    "core",
    "deploy",
    "generator",
    "kernels",
    "profiles",
    "toolchains",
)
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working files as a repository of their own, since pip builds inside what it is given."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *author, "-c", "commit.gpgsign=false", "commit", "-m", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, checkout)
    (path,) = folder.iterdir()
    return path


@pytest.fixture(params=["wheel", pytest.param("git", marks=pytest.mark.slow)])
def source(request, checkout, wheel):
    return str(wheel) if request.param == "wheel" else f"git+{checkout.as_uri()}"


def test_the_wheel_holds_every_file_and_no_other(checkout, wheel):
    expected = {
        name if name.startswith("edgeinfer/") else f"edgeinfer/{name}"
        for name in run("git", "ls-files", *FOLDERS, cwd=checkout).splitlines()
    }
    names = zipfile.ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_every_imported_package_is_a_dependency():
    imported = set()
    for path in (path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"]
    for extra, more in project["optional-dependencies"].items():
        lines += [] if extra in ("bench", "demo", "dev", "torch") else more
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in lines}
    providers = metadata.packages_distributions()
    assert not [
        module
        for module in imported - sys.stdlib_module_names - {"edgeinfer"}
        if not declared & {name.lower().replace("-", "_") for name in providers[module]}
    ]


def test_an_installed_copy_builds_and_runs_a_model(source, tmp_path):
    """The dependencies are borrowed from this environment, to stay offline."""
    environment = tmp_path / "mon env é"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    (packages,) = environment.glob("lib/python*/site-packages")
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", packages, source)
    # A folder that is added in this way does not bring its editable installs along.
    (packages / "borrowed.pth").write_text(str(Path(np.__file__).parents[1]))
    python = environment / "bin/python"
    location = "import edgeinfer.kernels as kernels; print(kernels.__file__)"
    assert run(python, "-c", location, cwd=tmp_path).startswith(str(packages))

    save_tiny(tmp_path / "tiny.onnx")
    np.save(tmp_path / "x.npy", X)
    for words in (
        "build tiny.onnx --target native",
        "run build/tiny/native --input x.npy --output y.npz",
    ):
        run(python, packages / "bin/edgeinfer", *words.split(), cwd=tmp_path)
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [[2, 0, 12, 0]]


@pytest.mark.slow
def test_a_fresh_install_classifies_a_photo_with_resnet50(source, tmp_path):
    from PIL import Image
    from skimage import data

    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(tmp_path / "env/bin/pip", "install", source)
    Image.fromarray(data.chelsea()).save(tmp_path / "cat.png")
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": os.defpath}}
    options["env"].pop("CMAKE_CXX_COMPILER_LAUNCHER", None)
    program = tmp_path / "env/bin/edgeinfer"
    bundle = run(program, "build", "resnet50", "--target", "native", **options).strip()
    run(program, "run", bundle, "--input", "cat.png", "--output", "out.npz", **options)
    (logits,) = np.load(tmp_path / "out.npz").values()
    assert logits.argmax() == 285
    run(program, "verify", bundle, "--input", "cat.png", **options)
