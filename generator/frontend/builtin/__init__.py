"""The built-in models: structure descriptions that need no PyTorch."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import SILENT, Progress

if TYPE_CHECKING:
    import onnx

# A description runs as it is written, and its widest layers are about 50 times its input.
_MAX_INPUT_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class _Entry:
    # As module:function, so that asking whether a bundle is stale does not import onnx.
    description: str
    shape: tuple[int, int, int, int]
    # On Hugging Face, in timm's format.
    repository: str | None = None


_MODELS = {
    "resnet50": _Entry("resnet:resnet50", (1, 3, 224, 224), "timm/resnet50.a1_in1k"),
    "resnet18": _Entry("resnet:resnet18", (1, 3, 224, 224), "timm/resnet18.a1_in1k"),
    "mobilenetv2": _Entry("mobilenet:mobilenetv2", (1, 3, 224, 224)),
    "lenet5": _Entry("lenet:lenet5", (1, 1, 28, 28)),
}

BUILTIN_NAMES = tuple(_MODELS)


@dataclass(frozen=True)
class BuiltinModel:
    model: "onnx.ModelProto"
    random_weights: bool
    preprocessing: Preprocessing | None
    labels: tuple[str, ...]


def builtin_model(
    name: str,
    *,
    weights: Path | None = None,
    random_seed: int | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    progress: Progress = SILENT,
) -> BuiltinModel:
    """With neither `weights` nor `random_seed`: the trained weights if it has any, else random."""
    from edgeinfer.generator.frontend.builtin import hub
    from edgeinfer.generator.frontend.builtin.network import describe
    from edgeinfer.generator.frontend.builtin.parameters import RandomWeights, read_state_dict

    entry = _MODELS[name]
    description = resolve_name(f"{__name__}.{entry.description}")
    shape = _input_shape(name, shapes or {})
    side = min(shape[2:])
    if weights is not None and random_seed is not None:
        raise UsageError(f"{name} was given a weights file and random weights. Choose one.")

    if weights is None and random_seed is None and entry.repository:
        trained = read_state_dict(hub.fetch(entry.repository, "model.safetensors", progress))
        return BuiltinModel(
            describe(name, description, shape, trained),
            random_weights=False,
            preprocessing=hub.timm_preprocessing(entry.repository, side, progress),
            labels=hub.imagenet_labels(progress),
        )
    if weights is None and random_seed is None:
        progress.note(f"{name} has random weights. Pass --weights FILE for trained ones.")
    source = read_state_dict(weights) if weights else RandomWeights(random_seed or 0)
    return BuiltinModel(
        describe(name, description, shape, source),
        random_weights=weights is None,
        preprocessing=_usual_preprocessing(shape[1], side),
        labels=(),
    )


def builtin_key(name: str, *, weights: Path | None = None, random_seed: int | None = None) -> str:
    """Changes when the weights that `builtin_model` would use do. Needs no network."""
    if weights is not None:
        try:
            with weights.open("rb") as file:
                return f"{name} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        except OSError as error:
            raise UsageError(f"Cannot read the weights in {weights}: {error.strerror}.") from error
    repository = _MODELS[name].repository
    if random_seed is None and repository:
        return f"{name} {repository}"
    return f"{name} random {random_seed or 0}"


def _input_shape(name: str, shapes: Mapping[str, Sequence[int]]) -> tuple[int, ...]:
    usual = _MODELS[name].shape
    shape = tuple(shapes.get("input", usual))
    if set(shapes) - {"input"} or len(shape) != 4 or shape[1] != usual[1] or min(shape) < 1:
        raise UsageError(
            f"{name} has one input, named 'input', of shape Nx{usual[1]}xHxW. "
            f"For example: --shape input={'x'.join(map(str, usual))}"
        )
    if math.prod(shape) > _MAX_INPUT_ELEMENTS:
        raise UsageError(
            f"The input of a built-in model has at most {_MAX_INPUT_ELEMENTS:,} elements, and "
            f"{'x'.join(map(str, shape))} has {math.prod(shape):,}. Choose a smaller --shape."
        )
    return shape


def _usual_preprocessing(channels: int, side: int) -> Preprocessing:
    """torchvision's: ToTensor alone for digits, and the ImageNet recipe for photos."""
    if channels == 1:
        return Preprocessing(colour="grey")
    return Preprocessing(
        resize="crop",
        shorter_side=side * 256 // 224,
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    )
