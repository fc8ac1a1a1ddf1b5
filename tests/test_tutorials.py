"""Follows each page of docs/tutorials: saves its files, and types its commands.

Loopback servers stand in for the boards. They have this machine's CPU, so the boards' target and
compiler become this machine's. Nothing else but the boards' addresses is changed.
"""

import os
import re
import shlex
import shutil
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub.constants import HF_HOME
from PIL import Image

from tests.support.compiled import check_call
from tests.support.detectors import colour_finder
from tests.support.published import data_file, downloaded
from tests.support.sshd import Sshd, need
from tests.support.systemd import imitate_systemd

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
ADDRESS = r"pi@(\w+)\.local"


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def stop_service(board):
    with suppress(FileNotFoundError, ProcessLookupError):
        os.killpg(int((board.home / "main").read_text()), signal.SIGKILL)


class Reader:
    """Someone with a checkout in `folder`, and a board for each address on the page."""

    def __init__(self, folder, servers):
        self.folder, self.servers, self.boards = folder, servers, {}
        shutil.copytree(ROOT / "examples", folder / "examples", ignore=lambda *_: ["build"])

    def start_boards(self, names):
        """The environment in which each name leads to its server."""
        home = self.folder / "home"
        for made in (".ssh", "bin"):
            (home / made).mkdir(parents=True)
        settings = "HostName 127.0.0.1\n"
        for name in names:
            board = self.boards[name] = self.servers.enter_context(Sshd(self.folder / name))
            self.servers.callback(stop_service, board)
            imitate_systemd(board)
            board.replace_tool("python3", f'exec {shlex.quote(sys.executable)} "$@"')
            settings += (
                f'Host {name}\nPort {board.port}\nIdentityFile "{board.identity}"\n'
                f'UserKnownHostsFile "{board.known_hosts}"\n'
            )
        (home / ".ssh/config").write_text(settings)
        # ssh itself ignores $HOME.
        script(home / "bin/ssh", f'exec {need("ssh")} -F "$HOME/.ssh/config" "$@"')
        path = f"{home}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        return os.environ | {"HOME": str(home), "PATH": path, "HF_HOME": HF_HOME}

    def follow(self, name):
        """What each block of commands printed."""
        page = (ROOT / f"docs/tutorials/{name}.md").read_text()
        environment = self.start_boards(set(re.findall(ADDRESS, page)))
        page = re.sub(ADDRESS, r"\1", page)
        page = page.replace("pi-5", "native").replace("aarch64-linux-gnu-g++", "g++")
        here, printed = self.folder, []
        for prose, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", page, re.DOTALL):
            if language == "sh":
                output = check_call(["sh", "-ec", f"{block}pwd"], cwd=here, env=environment)
                *lines, here = output.splitlines()
                printed.append("\n".join(lines))
            else:
                ((verb, file),) = re.findall(r"(Save|Add) this (?:as|to) `(.+?)`", prose)
                with Path(here, file).open("w" if verb == "Save" else "a") as stream:
                    stream.write(block)
        return printed


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as servers:
        yield Reader(tmp_path, servers)


def test_the_detector_finds_a_green_square_here_and_on_the_board(reader):
    onnx.save(colour_finder(), reader.folder / "detector.onnx")
    photo = np.zeros((320, 320, 3), np.uint8)
    photo[80:160, 160:240, 1] = 255
    Image.fromarray(photo).save(reader.folder / "photo.jpg")

    here, on_the_board = reader.follow("detector")

    assert "Found: 1 green" in here
    assert Image.open(reader.folder / "found.jpg").size == (320, 320)
    assert on_the_board.endswith("\ngreen 160 80 240 160")


def test_the_fleet_gets_new_weights_and_goes_back(reader):
    *_, released, updated, _ = reader.follow("fleet")

    assert released.endswith("square at x = 60")
    assert updated.endswith("square at x = 400")
    assert reader.boards.keys() == {"gate", "yard"}
    for board in reader.boards.values():
        assert (board.home / "edgeinfer/watch/previous").readlink().name.startswith("0002-")
        assert (board.home / "journal").read_text().startswith("square at x = 60\n")


def test_speech_is_transcribed_on_the_board(reader):
    shutil.copy(data_file("speech.wav"), reader.folder)
    downloaded("Xenova/whisper-tiny", "vocab.json")

    assert "set a timer for 10 minutes" in reader.follow("speech")[-1].splitlines()[-1]
