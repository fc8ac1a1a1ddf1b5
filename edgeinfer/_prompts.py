"""Questions on the terminal, for host keys, passphrases and passwords."""

import getpass
import sys

import click

from edgeinfer._console import TerminalProgress, printable
from edgeinfer.deploy.ssh.prompter import Prompter


class TerminalPrompter(Prompter):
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
                return sys.stdin.readline().rstrip("\n")
            try:
                return getpass.getpass(text)
            except EOFError:
                return ""
