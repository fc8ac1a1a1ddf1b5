"""Arrays that come from users, and archives that go back to them."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeinfer.core.binding.inputs import describe, stored_name
from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import replacing
from edgeinfer.core.manifest import TensorInfo

Array = NDArray[Any]

_DAMAGE = (ValueError, EOFError, TokenError, SyntaxError, zipfile.BadZipFile, zlib.error)


def require_inputs(infos: Sequence[TensorInfo], inputs: Mapping[str, Array]) -> None:
    if missing := [describe(info) for info in infos if info.name not in inputs]:
        raise UsageError(f"No value for input {', '.join(missing)}. Add --input NAME=FILE.")


@contextmanager
def reading_arrays(path: Path) -> Iterator[None]:
    """Explains whatever NumPy and zipfile raise on a user's file."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UsageError(f"{path} does not fit in memory. Save it as several files.") from error
    except _DAMAGE as error:
        raise UsageError(
            f"{path} is damaged, or is not a NumPy file of numbers ({error}). "
            "Save it with numpy.save or numpy.savez."
        ) from error


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """Unlike `np.savez`, this takes any name, "file" too, and never leaves half an archive."""
    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{stored_name(name)}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error
