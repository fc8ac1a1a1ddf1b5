"""Questions on the terminal, for host keys, passphrases and passwords."""

import atexit
import getpass
import os
import sys
import termios
from functools import partial

import click

from edgeinfer._console import TerminalProgress, printable
from edgeinfer.deploy.interaction import Interaction


class TerminalInteraction(Interaction):
    def __init__(self, progress: TerminalProgress) -> None:
        super().__init__()
        self._progress = progress
        self.is_interactive = sys.stdin is not None and sys.stdin.isatty()

    def confirm(self, question: str) -> bool:
        return self.ask(f"{question} [y/N]", secret=False).strip().lower() in ("y", "yes")

    def ask(self, question: str, *, secret: bool = True) -> str:
        text = f"{printable(question)}: "
        with self._progress.paused():
            if not secret:
                click.echo(text, nl=False, err=True)
                # Unbuffered: Python cannot exit while a thread holds sys.stdin's lock.
                return os.read(sys.stdin.fileno(), 1024).decode(errors="replace").rstrip("\n")
            # Ctrl-C ends the program with this thread still waiting, and the echo off.
            modes = termios.tcgetattr(sys.stdin)
            restore = partial(termios.tcsetattr, sys.stdin.fileno(), termios.TCSANOW, modes)
            atexit.register(restore)
            try:
                return getpass.getpass(text)
            except EOFError:
                return ""
            finally:
                atexit.unregister(restore)
