"""Other people's files. A test that cannot get one is skipped."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

DATA = Path(__file__).parents[3] / "shared" / "data"


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is someone else's, and is not part of the project")
    return DATA / name


def downloaded(repository, name):
    try:
        return Path(hf_hub_download(repository, name))
    except OSError as error:
        pytest.skip(f"the model is out of reach: {error}")
