"""Trained weights, their preprocessing and their labels, from Hugging Face."""

import math
import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from edgeinfer.core.errors import ToolError
from edgeinfer.core.preprocessing import Filter, Preprocessing
from edgeinfer.core.progress import Progress

# timm's repositories hold no class names.
_IMAGENET_LABELS = "microsoft/resnet-50"

_Config = TypeVar("_Config", bound=BaseModel)


class _TimmPreprocessing(BaseModel):
    interpolation: Filter
    crop_pct: float
    mean: tuple[float, ...]
    std: tuple[float, ...]


class _TimmConfig(BaseModel):
    pretrained_cfg: _TimmPreprocessing


class _LabelConfig(BaseModel):
    id2label: dict[int, str]


def fetch(repository: str, filename: str, progress: Progress) -> Path:
    """The file, in Hugging Face's cache. The network is used only if it is not there yet."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    cached = huggingface_hub.try_to_load_from_cache(repository, filename)
    if isinstance(cached, str):
        return Path(cached)
    with progress.step(f"Downloading {filename} of {repository} from Hugging Face"):
        try:
            with disable_progress_bars():
                return Path(huggingface_hub.hf_hub_download(repository, filename))
        except Exception as error:  # Those of the HTTP client come through unwrapped.
            raise ToolError(
                f"Cannot download {filename} of {repository} from Hugging Face ({error}). "
                "Check the network, or build with --weights FILE or --random-weights."
            ) from error


def _read_config(repository: str, schema: type[_Config], progress: Progress) -> _Config:
    path = fetch(repository, "config.json", progress)
    try:
        return schema.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise ToolError(
            f"{path} is not as expected ({error.errors()[0]['msg']}). Delete it and try again."
        ) from error


def timm_preprocessing(repository: str, side: int, progress: Progress) -> Preprocessing:
    """For an input whose shorter side is `side`."""
    config = _read_config(repository, _TimmConfig, progress).pretrained_cfg
    return Preprocessing(
        resize="crop",
        filter=config.interpolation,
        shorter_side=math.floor(side / config.crop_pct),
        mean=config.mean,
        deviation=config.std,
    )


def imagenet_labels(progress: Progress) -> tuple[str, ...]:
    labels = _read_config(_IMAGENET_LABELS, _LabelConfig, progress).id2label
    return tuple(labels[index] for index in sorted(labels))
