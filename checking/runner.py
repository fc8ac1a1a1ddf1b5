"""What a check needs of a bundle that is ready to run, wherever that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from edgeinfer.core.arrays import Array
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.predictions import Prediction, Thresholds


@dataclass(frozen=True)
class Inference:
    outputs: dict[str, Array]
    # What each layer wrote, in the manifest's order; empty unless asked for.
    layers: list[dict[str, Array]]

    def __post_init__(self) -> None:
        # fp16-fast stores as halves what the model has as floats.
        for layer in self.layers:
            for name, value in layer.items():
                if value.dtype == "float16" and name not in self.outputs:
                    layer[name] = value.astype("float32")

    def tensors(self) -> dict[str, Array]:
        """All by name. Of a tensor that later layers copy, the original."""
        stored = {name: value for layer in reversed(self.layers) for name, value in layer.items()}
        return self.outputs | stored


class Runner(Protocol):
    """Inputs have the manifest's shapes and types."""

    @property
    def manifest(self) -> Manifest: ...

    @property
    def bundle(self) -> Path:
        """On this machine, with its reference models."""

    @property
    def device_name(self) -> str: ...

    def with_state_as_tensors(self) -> "Runner":
        """One that takes the state as inputs, and gives it back as outputs."""

    def infer(self, inputs: Mapping[str, Array], *, layers: bool = False) -> Inference: ...

    def infer_many(self, samples: Sequence[Mapping[str, Array]]) -> list[dict[str, Array]]: ...

    def decode_many(
        self,
        outputs: Sequence[Mapping[str, Array]],
        sizes: Sequence[tuple[int, int]],
        thresholds: Thresholds,
        *,
        masks: bool = False,
    ) -> list[Prediction]:
        """What the bundle's own decoder makes of outputs, for pictures of these sizes."""
