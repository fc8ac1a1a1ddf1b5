"""How a connection asks the user something without printing."""

import threading
from pathlib import Path
from typing import Any


class Interaction:
    """Has nobody to ask; the command line overrides it."""

    is_interactive = False

    def __init__(self) -> None:
        # Held for a whole exchange, so that a fleet's questions come one at a time.
        self.turn = threading.RLock()
        # Keys whose passphrase was typed, so that it is asked once for a whole fleet.
        self.unlocked_keys: dict[Path, Any] = {}

    def confirm(self, question: str) -> bool:
        return False

    def ask(self, question: str, *, secret: bool = True) -> str:
        return ""
