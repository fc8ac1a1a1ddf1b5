"""What `edgeinfer.Model` and the board's `Model` have in common.

NumPy is imported late, so that the command line starts without it.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from edgeinfer.core.binding.prediction import Prediction, Question, read_question, whole_number
from edgeinfer.core.errors import InputError, UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from edgeinfer.core.binding.frames import Encoding, Format
    from edgeinfer.core.binding.inputs import Declared

_Self = TypeVar("_Self", bound="BaseModel")


class Engine(Protocol):
    def run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]: ...

    def predict(self, question: Question) -> Prediction: ...

    def reset(self) -> None: ...

    def set_seed(self, seed: int) -> None: ...

    def close(self) -> None: ...


class BaseModel:
    """Calls from several threads take turns."""

    name: str
    # Each one's largest shape and NumPy type, by its name in the model.
    inputs: dict[str, tuple[tuple[int, ...], str]]
    outputs: dict[str, tuple[tuple[int, ...], str]]
    labels: tuple[str, ...]
    # "classify", "detect", "segment" or "pose"; None if the model cannot predict.
    task: str | None

    def __init__(
        self,
        engine: Engine,
        name: str,
        inputs: Sequence[Declared],
        outputs: Sequence[Declared],
        labels: tuple[str, ...],
        task: str | None,
    ) -> None:
        self._engine, self._inputs = engine, inputs
        self.name, self.labels, self.task = name, labels, task
        self.inputs = {each.name: (each.shape, each.dtype) for each in inputs}
        self.outputs = {each.name: (each.shape, each.dtype) for each in outputs}

    def __call__(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> dict[str, NDArray[Any]]:
        """Every output by its name. A model with one input takes its array alone, too."""
        from edgeinfer.core.binding.inputs import conform_all

        named = inputs if isinstance(inputs, Mapping) else dict.fromkeys([*self.inputs][:1], inputs)
        if set(named) < set(self.inputs):
            raise InputError(f"{self.name} takes a dict of these arrays: {', '.join(self.inputs)}.")
        frames = [name for name, value in named.items() if _looks_like_a_frame(value)]
        advice = "For a camera's frame, call predict(frame), which resizes and normalises it."
        try:
            arrays = conform_all(named, self._inputs)
        except InputError as error:
            if frames and self.task:
                raise InputError(f"{error} {advice}") from None
            raise
        for name in frames:
            if name in arrays and arrays[name].dtype.kind == "f":
                if not self.task:
                    advice = "Build the model with preprocessing and a task, and call predict."
                warnings.warn(
                    f"Input {name!r} was given uint8 pixels, which become {arrays[name].dtype} "
                    f"from 0 to 255 with no preprocessing, so the answers may be wrong. {advice} "
                    "If the model does take such levels, convert them yourself.",
                    stacklevel=2,
                )
        return dict(zip(self.outputs, self._engine.run([arrays[name] for name in self.inputs])))

    def predict(
        self,
        frame: ArrayLike | Sequence[ArrayLike],
        format: Format = "rgb",
        region: Sequence[float] | NDArray[Any] | None = None,
        confidence: float = 0.25,
        iou: float = 0.7,
        max_detections: int = 300,
        *,
        encoding: Encoding = "bt601",
    ) -> Prediction:
        """Preprocess a uint8 frame of any size, run the model, and decode its outputs.

        With a `region`, x1, y1, x2, y2, the model sees only that part of the frame.
        """
        from edgeinfer.core.binding.frames import read_frame

        if not self.task:
            raise UsageError(
                f"{self.name} has no task, so it cannot predict. Build it with --task and "
                "preprocessing, or call the model itself on its input arrays."
            )
        pixels = read_frame(frame, format, encoding)
        return self._engine.predict(read_question(pixels, region, confidence, iou, max_detections))

    def reset(self) -> None:
        """Clear the state of a model that was built with --state, as for a new stream."""
        self._engine.reset()

    def set_seed(self, seed: int) -> None:
        """Restart the random operators, which draw anew in each call. The first seed is 0."""
        self._engine.set_seed(whole_number("seed", seed, 0, 2**64 - 1))

    def close(self) -> None:
        """Free its memory and threads, as its collection would."""
        self._engine.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _looks_like_a_frame(value: object) -> bool:
    return getattr(value, "dtype", None) == "uint8" and getattr(value, "ndim", 0) >= 3
