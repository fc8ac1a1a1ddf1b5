"""The manual covers what the product has, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import edgeinfer
from edgeinfer._cli import COMMANDS, cli
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer._settings.devices import DeviceSettings
from edgeinfer._settings.file import ModelSettings
from edgeinfer._settings.parity import ParitySettings

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
REFERENCE = (ROOT / "docs/commands.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), ROOT / "examples/README.md", *PAGES]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES if f"({page.relative_to(ROOT)})" not in readme]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_s_flags_are_those_documented(name):
    section = REFERENCE.split(f"\n## {name}\n")[1].split("\n## ")[0]
    flags = {
        flag
        for parameter in cli.get_command(None, name).params
        for flag in parameter.opts
        if flag.startswith("--")
        and not (name == "inspect" and parameter.name in BuildOptions.model_fields)
    }
    assert flags <= set(re.findall(r"--[a-z-]+", section))


def test_every_setting_and_public_name_is_documented():
    words = set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", REFERENCE))))
    for table in (ModelSettings, DeviceSettings, ParitySettings):
        assert table.model_fields.keys() <= words
    page = (ROOT / "docs/python.md").read_text()
    assert set(edgeinfer.__all__) <= set(re.findall(r"`(\w+)", page))


@pytest.mark.slow
def test_the_python_example_runs(tmp_path):
    example = (ROOT / "docs/python.md").read_text().split("```python")[1].split("```")[0]
    assert "(1, 10)" in subprocess.check_output(
        [sys.executable, "-c", example], cwd=tmp_path, text=True
    )
