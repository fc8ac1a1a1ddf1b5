"""A detector's boxes over many samples. The bundle's own decoder reads both models' outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from edgeinfer.checking.accuracy_loss.boxes import Boxes, box_agreement, mean_average_precision
from edgeinfer.checking.accuracy_loss.request import DataSet
from edgeinfer.checking.accuracy_loss.result import AccuracyLoss
from edgeinfer.checking.runner import Runner
from edgeinfer.core.predictions import Thresholds
from edgeinfer.generator.graph import Array

# Average precision needs the unlikely boxes too.
FOR_PRECISION = Thresholds(confidence=0.001)

Outputs = Mapping[str, Array]


class DetectionTally:
    def __init__(self, runner: Runner, data: DataSet) -> None:
        self._runner = runner
        self._data = data
        self._device: list[Boxes] = []
        self._float: list[Boxes] = []
        self._truth: list[Boxes] = []

    def add(
        self, paths: Sequence[Path], device: Sequence[Outputs], float_model: Sequence[Outputs]
    ) -> None:
        """For each sample, its file and its outputs. `float_model` is empty if there is none."""
        assert self._data.picture_size
        sizes = list(map(self._data.picture_size, paths))
        found = self._decoded([*device, *float_model], sizes * (2 if float_model else 1))
        self._device += found[: len(device)]
        self._float += found[len(device) :]
        for path, size in zip(paths, sizes, strict=True):
            rows = self._data.objects.get(path, np.zeros((0, 5)))
            self._truth.append(Boxes(rows[:, 1:] * (size * 2), rows[:, 0], np.ones(len(rows))))

    def _decoded(self, outputs: Sequence[Outputs], sizes: Sequence[tuple[int, int]]) -> list[Boxes]:
        limits = FOR_PRECISION if self._data.objects else Thresholds()
        found = self._runner.decode_many(outputs, sizes, limits)
        return [Boxes(np.asarray(each.boxes), each.classes, each.scores) for each in found]

    def fill(self, loss: AccuracyLoss) -> None:
        if self._float:
            loss.box_agreement = box_agreement(self._device, self._float)
        if any(len(each.classes) for each in self._truth):
            loss.device_map = mean_average_precision(self._device, self._truth)
            if self._float:
                loss.float_map = mean_average_precision(self._float, self._truth)
