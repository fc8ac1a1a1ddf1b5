import re
from importlib import metadata
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner

from edgeinfer._cli import COMMANDS, cli
from edgeinfer._settings import find_settings
from edgeinfer._settings.build_options import BuildOptions
from tests.support.cli import edgeinfer
from tests.support.tiny import save_tiny


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*words):
    return CliRunner().invoke(cli, words, catch_exceptions=False)


def test_version_and_help():
    assert invoke("--version").stdout == f"edgeinfer {metadata.version('edgeinfer')}\n"
    listing = invoke("--help").stdout
    assert re.findall(r"^  (\w+)  ", listing, re.MULTILINE) == list(COMMANDS)


def test_every_build_option_has_a_flag():
    flags = {parameter.name for parameter in cli.get_command(None, "build").params}
    assert flags - {"model", "target", "bundle", "force"} == set(BuildOptions.model_fields)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("biuld", "Did you mean 'build'?"),
        ("build --target pi-5", "there is no edgeinfer.toml"),
        ("build tiny.onnx --target pi5", "Did you mean 'pi-5'?"),
        ("build tiny.onnx --target pi-5 --shape 1x4", "write NAME=1x3x224x224"),
        ("build tiny.onnx --target pi-5 --shape x=1xN", "is not a shape"),
        ("build tiny.onnx --target pi-5 --disable winogard", "Did you mean 'winograd'?"),
        ("build tiny.onnx --target pi-5 --preprocessing maen=0.5", "Did you mean 'mean'?"),
        ("build tiny.onnx --target pi-5 --preprocessing mean=1,2", "mean has 2 values"),
        ("build tiny.onnx --target pi-5 --preprocessing colour=bgr", "Input 'x' is float32 1x4"),
        ("build tiny.onnx --target pi-5 --labels none.txt", "Cannot read the labels"),
        ("build tiny.onnx --target pi-5 --tuning none.toml", "Cannot read the tuning file"),
        ("build tiny.onnx --target pi-5 --bundle tiny.onnx", "is a file"),
        ("build tiny.onnx --target pi-5 --bundle .", "is not a bundle"),
        ("build open.onnx --target pi-5", "--shape x="),
        ("deploy pi-5 --emulate --model tiny.onnx --duration nan", "not a number of seconds"),
        ("verify nowhere --report tiny.onnx/report", "not a writable folder"),
    ],
)
def test_bad_usage_exits_with_2_and_leaves_nothing(words, message):
    save_tiny("tiny.onnx")
    save_tiny("open.onnx", width="n")
    result = invoke(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert {file.name for file in Path().rglob("*") if file.is_file()} == {"open.onnx", "tiny.onnx"}


def test_inspect_shows_layers_and_follows_the_flags():
    save_tiny("open.onnx", width="n")
    whole = invoke("inspect", "open.onnx", "--shape", "x=1x4", "--target", "pi-cm4").stdout
    cut = invoke("inspect", "open.onnx", "--shape", "x=1x4", "--cut-at", "scaled").stdout
    assert whole.startswith("open for pi-cm4\n")
    assert "Relu" in whole
    assert "scaling" in cut
    assert "Relu" not in cut
    assert "with random weights" in invoke("inspect", "lenet5").stdout
    assert "winograd" in invoke("inspect", "--optimisations").stdout.split()


def test_inspect_dumps_the_graph_after_each_pass():
    save_tiny("tiny.onnx")
    invoke("inspect", "tiny.onnx", "--dump-graphs", "graphs/tiny")
    first, *_, last = files = sorted(Path("graphs/tiny").iterdir())
    assert first.name == "00-import.txt"
    assert any(file.name.endswith("-fuse_elementwise.txt") for file in files)
    assert "FusedElementwise" in last.read_text() and "Fused" not in first.read_text()

    invoke("inspect", "tiny.onnx", "--dump-graphs", "graphs/tiny", "--disable", "fuse_elementwise")
    assert sorted(Path("graphs/tiny").iterdir()) == files
    assert last.read_text() == first.read_text()
    assert "is a file" in invoke("inspect", "tiny.onnx", "--dump-graphs", "tiny.onnx").stderr


def test_targets_lists_the_boards():
    names = {line.split(" ")[0] for line in invoke("targets").stdout.splitlines()}
    assert {"x86-avx2", "pi-cm4", "pi-5", "orin-nx", "portable"} <= names


def test_init_writes_settings_whose_examples_are_valid_too():
    path = Path("edgeinfer.toml")
    assert invoke("init").exit_code == 0
    assert find_settings().models["classifier"].source == "resnet50"

    edited = re.sub(r"^# (\[|\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE)
    path.write_text(edited)
    settings = find_settings()
    assert settings.models["classifier"].preprocessing.scale == 1 / 255
    assert settings.groups == {"cameras": ("pi-cm4",)}

    assert invoke("init").exit_code == 2
    assert path.read_text() == edited


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(tmp_path):
    model = onnx.load(save_tiny(tmp_path / "tiny.onnx"))
    model.graph.node[0].name = "猫"
    onnx.save(model, tmp_path / "tiny.onnx")
    latin = {"PYTHONIOENCODING": "latin-1"}
    assert r"\u732b" in edgeinfer("inspect", "tiny.onnx", cwd=tmp_path, env=latin, status=0).stdout
