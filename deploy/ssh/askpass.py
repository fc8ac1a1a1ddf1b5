"""Brings ssh's questions to our own terminal code, so that a fleet's come one at a time."""

import io
import os
import select
from pathlib import Path

from edgeinfer.core.progress import Progress
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.shell import safe_excerpt

# Answers pass through a named pipe, so a password is never on a disk or in a command line.
_PROGRAM = r"""#!/bin/sh
printf '%s:%s\0' "$SSH_ASKPASS_PROMPT" "$1" >"${0%/*}/questions"
[ "$SSH_ASKPASS_PROMPT" = none ] || exec head -n 1 "${0%/*}/answers"
"""
_TRUST_QUESTION = "Are you sure you want to continue connecting (yes/no"


class Askpass:
    """An SSH_ASKPASS program in `folder`, which only this user may be able to open."""

    def __init__(self, folder: Path, interaction: Interaction, progress: Progress) -> None:
        self._interaction, self._progress = interaction, progress
        self._program = folder / "askpass"
        self._program.write_text(_PROGRAM)
        self._program.chmod(0o700)
        self._questions, self._answers = _pipe(folder / "questions"), _pipe(folder / "answers")
        self._unread = b""

    @property
    def environment(self) -> dict[str, str]:
        return {
            # Before 8.4, ssh runs the program only if there seems to be a display.
            "DISPLAY": os.environ.get("DISPLAY") or "none",
            "SSH_ASKPASS": str(self._program),
            "SSH_ASKPASS_REQUIRE": "force",
        }

    def serve(self, seconds: float) -> bool:
        """Wait this long for ssh to ask or say something. Returns whether it did."""
        if not select.select([self._questions], [], [], seconds)[0]:
            return False
        *messages, self._unread = (self._unread + self._questions.read(4096)).split(b"\0")
        for message in messages:
            kind, _, text = message.decode(errors="replace").partition(":")
            text = safe_excerpt(text.replace("\r", "")).rstrip(":")
            if kind == "none":
                self._progress.note(text)
            else:
                self._answers.write(os.fsencode(self._answer(kind, text)) + b"\n")
        return True

    def close(self) -> None:
        self._questions.close()
        self._answers.close()

    def _answer(self, kind: str, question: str) -> str:
        about_host_key, asks_to_trust, _ = question.partition(_TRUST_QUESTION)
        if asks_to_trust:
            question = f"{about_host_key}Trust it and connect?"
        with self._interaction.turn:
            if asks_to_trust or kind == "confirm":
                return "yes" if self._interaction.confirm(question) else "no"
            return self._interaction.ask(question)


def _pipe(path: Path) -> io.FileIO:
    os.mkfifo(path, 0o600)
    # Open at both ends, it neither blocks here nor ends between two questions.
    return io.FileIO(path, "r+")
