"""The expected values for a TFLite file: its own operators, run by LiteRT's built-in kernels."""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from importlib import metadata
from typing import NoReturn

import numpy as np

from edgeinfer.checking.reference.litert_outline import outline_model
from edgeinfer.checking.reference.litert_slices import run_slice
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.rounding import Rounder
from edgeinfer.core.errors import ToolError
from edgeinfer.generator.frontend.formats import Model
from edgeinfer.generator.frontend.tflite.model import DETECTIONS, FileOperator, TfliteModel
from edgeinfer.generator.graph import Array

_POOL, _UNPOOL = "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
# MediaPipe's operators, for which LiteRT has only XNNPACK's kernels.
_DELEGATED = ("Convolution2DTransposeBias", _POOL, _UNPOOL)


def oracle_for(model: Model) -> Oracle:
    return LiteRtOracle(model) if isinstance(model, TfliteModel) else Oracle(model)


class LiteRtOracle(Oracle):
    """`model` is only an outline of the file."""

    def __init__(self, file: TfliteModel) -> None:
        super().__init__(outline_model(file))
        self._file = file
        self._writers = {t.name: each for each in file.operators.values() for t in each.outputs}
        self._places = {name: place for place, name in enumerate(file.operators)}
        # Each engine stores a pool's indices in a way of its own, so they never leave a slice.
        for pool in file.operators.values():
            if pool.type == _POOL and len(pool.outputs) == 2:
                del self.written_by[pool.outputs[1].name]

    def evaluate_in_float64(self, given: Mapping[str, Array], names: Sequence[str]) -> NoReturn:
        raise ToolError("LiteRT has no kernels in float64.")

    def evaluate_rounded_otherwise(
        self, given: Mapping[str, Array], names: Sequence[str], trials: int
    ) -> Iterator[dict[str, Array]]:
        """Every other trial is by XNNPACK, whose long sums are in another order."""
        wanted = [name for name in names if name not in given]
        operators = self._operators(wanted, given)
        for trial in range(trials):
            rounder = Rounder(trial)
            values = {name: rounder.nudged(value) for name, value in given.items()}
            for operator in operators:
                # What is made of weights alone must stay a constant.
                if not any(each and each.name in values for each in operator.inputs):
                    continue
                written = (each.name for each in operator.outputs if each.name not in given)
                kept = [name for name in written if name in self.written_by]
                delegate = trial % 2 == 0 or operator.type in _DELEGATED
                for name, value in self._run_slice(kept, values, delegate=delegate).items():
                    values[name] = rounder.result_of(self.written_by[name], value)
            yield values | self._run_slice([name for name in wanted if name not in values], values)

    def _computed(self, given: Mapping[str, Array], wanted: list[str]) -> dict[str, Array]:
        self.engine = f"LiteRT {metadata.version('ai-edge-litert')}"
        operators = self._operators(wanted, given)
        delegated = [each for each in operators if each.type in _DELEGATED]
        if kinds := sorted({each.type for each in delegated}):
            self.engine += f" (with XNNPACK for MediaPipe's {', '.join(kinds)})"
        results: dict[str, Array] = {}
        known = ChainMap(dict(given), results)
        for operator in delegated:
            sources = [t.name for t in operator.inputs[:1] if t and t.name not in known]
            results |= self._run_slice(sources, known)
            results |= self._run_slice([operator.name], known, delegate=True)
        results |= self._run_slice([name for name in wanted if name not in results], known)
        return {name: results[name] for name in wanted}

    def _run_slice(
        self, wanted: Sequence[str], known: Mapping[str, Array], *, delegate: bool = False
    ) -> dict[str, Array]:
        if not wanted:
            return {}
        operators = self._operators(wanted, known)
        detectors = [each for each in operators if each.type == DETECTIONS]
        names = list(
            dict.fromkeys([*wanted, *(t.name for each in detectors for t in each.outputs)])
        )
        values = run_slice(self._file, operators, known, names, delegate=delegate)
        for detector in detectors:
            _clear_unwritten_rows(detector, values)
        return values

    def _operators(self, wanted: Sequence[str], known: Container[str]) -> list[FileOperator]:
        """Those that make `wanted` of the nearest known tensors, in the file's order."""
        needed: dict[str, FileOperator] = {}
        pending = list(wanted)
        while pending:
            operator = self._writers.get(pending.pop())
            if operator and operator.name not in needed:
                needed[operator.name] = operator
                pending += (t.name for t in operator.inputs if t and t.name not in known)
        return [needed[name] for name in sorted(needed, key=self._places.__getitem__)]


def _clear_unwritten_rows(detector: FileOperator, values: Mapping[str, Array]) -> None:
    """LiteRT leaves the rows that hold no detection as it found them."""
    from flatbuffers import flexbuffers

    options = flexbuffers.Loads(detector.custom_options)
    *lists, count = (values[each.name] for each in detector.outputs)
    per_box = 1 if options.get("use_regular_nms") else int(options["max_classes_per_detection"])
    box, place = np.divmod(np.arange(lists[0].shape[1]), per_box)
    for each in lists:
        each[:, (box >= count.item()) | (place >= options["num_classes"])] = 0
