"""The expected values for a TFLite file: its own operators, run by LiteRT's built-in kernels."""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, Sequence
from importlib import metadata
from typing import NoReturn

from edgeinfer.checking.reference.litert_outline import outline_model
from edgeinfer.checking.reference.litert_slices import run_slice
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.rounding import Rounder
from edgeinfer.core.errors import ToolError
from edgeinfer.generator.frontend.formats import Model
from edgeinfer.generator.frontend.tflite.model import FileOperator, TfliteModel
from edgeinfer.generator.graph import Array

_POOL, _UNPOOL = "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
# MediaPipe's operators, for which LiteRT has only XNNPACK's kernels.
_DELEGATED = ("Convolution2DTransposeBias", _POOL, _UNPOOL)
_DETECTIONS = "TFLite_Detection_PostProcess"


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
        wanted = [name for name in names if name not in given]
        operators = self._operators(wanted, given)
        for rounder in map(Rounder, range(trials)):
            values = {name: rounder.nudged(value) for name, value in given.items()}
            for operator in operators:
                results = [each.name for each in operator.outputs if each.name not in given]
                kept = [name for name in results if name in self.written_by]
                for name, value in self._computed(values, kept).items():
                    values[name] = rounder.result_of(self.written_by[name], value)
            yield values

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
        detectors = [each.outputs for each in operators if each.type == _DETECTIONS]
        names = list(dict.fromkeys([*wanted, *(t.name for each in detectors for t in each)]))
        values = run_slice(self._file, operators, known, names, delegate=delegate)
        for *lists, count in detectors:
            # LiteRT leaves the rows after the last detection as it found them.
            for each in lists:
                values[each.name][:, int(values[count.name].item()) :] = 0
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
