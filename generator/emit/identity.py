"""What a bundle is besides its program, and the names that follow from that."""

import hashlib
from dataclasses import dataclass

from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.emit.text import KEYWORDS, identifier
from edgeinfer.generator.tasks.task import Task
from edgeinfer.profiles import Profile

# include/NAME.h would hide these system headers, or the name is a macro or one of our own.
_TAKEN = KEYWORDS | frozenset(
    """aio alloca ar argp arm_bf16 arm_fp16 arm_neon assert byteswap complex cpuid ctype dirent
    dlfcn edgeinfer edgeinfer_predict edgeinfer_types
    elf endian err errno error fcntl features fenv getopt glob grp
    inttypes limits link linux locale malloc math memory mm_malloc poll pthread pwd regex sched
    search semaphore setjmp signal spawn std stdalign stdarg stdatomic stdbool stddef stderr stdin
    stdint stdio stdlib stdout string strings syscall syslimits syslog termios threads time ucontext
    unistd unix unwind values wait wchar wctype zlib""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Identity:
    name: str
    source: str
    random_weights: bool
    version: str
    shared: bool = False
    debug: bool = False
    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    task: Task | None = None


def short_prefix(model_name: str) -> str:
    """The model's name as a C identifier: what a program with one target of the model uses."""
    name = identifier(model_name)
    if not model_name.isascii() or len(name) > 48 or not name:
        # What could not be kept must still tell two models apart.
        digest = hashlib.sha256(model_name.encode(errors="replace")).hexdigest()[:6]
        name = identifier(f"{name[:40]}_{digest}")
    is_taken = name in _TAKEN or name.endswith("intrin")
    return f"model_{name}" if name[0].isdigit() or is_taken else name


def symbol_prefix(model_name: str, profile: Profile) -> str:
    """Names the symbols, the library, the CMake package and the Conan package."""
    return f"{short_prefix(model_name)}_{identifier(profile.name)[:40]}".rstrip("_")
