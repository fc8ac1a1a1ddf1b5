"""Finds layers to keep in float, of as little arithmetic as it can, for outputs of a given quality.

Each layer is quantised alone, to see how much of its noise reaches the outputs. The noises nearly
add up, so layers are taken by noise for each multiplication, and whole models settle how many.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from random import Random
from statistics import fmean

from onnx import ModelProto

from edgeinfer.checking.calibration.quantiser import Feeds, Quantiser
from edgeinfer.checking.parity.noise import db_text, snr_db
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.sorted_tensors import comparable_results
from edgeinfer.checking.reference.structure import Assembly
from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.generator.quantise.selection import Selection, select
from edgeinfer.generator.quantise.units import Unit
from edgeinfer.generator.symbolic import greatest

_SAMPLES = 32
_RANKING_SAMPLES = 8


class OutputJudge:
    """Measures the outputs' signal to noise as `verify` does, on a few samples drawn from all."""

    def __init__(self, samples: Iterable[Feeds] = ()) -> None:
        self._samples = list(samples)

    def drawing_from(self, samples: Iterable[Feeds]) -> Iterator[Feeds]:
        """Passes them on."""
        random = Random(0)
        for number, feeds in enumerate(samples):
            if number < _SAMPLES:
                self._samples.append(feeds)
            elif (place := random.randint(0, number)) < _SAMPLES:
                self._samples[place] = feeds
            yield feeds
        random.shuffle(self._samples)

    def expect(self, original: Oracle, outputs: Sequence[str]) -> None:
        results = comparable_results(original.model.graph, outputs)
        assemblies = [Assembly(name, original.written_by) for name in results]
        names = [name for each in assemblies for name in each.names()]
        self._expected = []
        for feeds in self._samples:
            values = original.evaluate(feeds, names)
            floats = (each for each in assemblies if values[each.name].dtype.kind == "f")
            self._expected.append({a.name: (values[a.name], a.parts(values)) for a in floats})
        if not self._expected[0]:
            raise UsageError(
                "--min-output-snr needs an output of floats, and this model has none. Leave it "
                "out, or end the model at its scores with --cut-at."
            )

    def snr_db(self, model: ModelProto, samples: int = _SAMPLES) -> float:
        """That of the worst output."""
        oracle, ratios = Oracle(model), []
        for feeds, expected in zip(self._samples[:samples], self._expected, strict=False):
            values = oracle.evaluate(feeds, list(expected))
            # A size from data that has changed leaves nothing to compare, and counts as noise.
            ratios.append(
                [
                    snr_db(values[name], right, parts) if values[name].shape == right.shape else 0
                    for name, (right, parts) in expected.items()
                ]
            )
        return min(map(fmean, zip(*ratios, strict=True)))


class FloatLayerSearch:
    def __init__(
        self, quantiser: Quantiser, samples: Iterable[Feeds], keep_float: Collection[str]
    ) -> None:
        """`keep_float` is what `quantiser` keeps already."""
        self._quantiser = quantiser
        self._keep_float = keep_float
        self._judge = OutputJudge()
        self._measured: dict[frozenset[str], float] = {}
        # Once its neighbour is float, a tensor that shared an encoding needs one of its own.
        quantiser.calibrate(self._judge.drawing_from(samples), quantiser.selection.range_from)
        outputs = [value.name for value in quantiser.folded.model.graph.output]
        self._judge.expect(quantiser.folded, outputs)

    def cheapest(self, limit_db: float, progress: Progress) -> tuple[str, ...]:
        if self._snr_db(()) >= limit_db:
            return ()
        layers = self._quantiser.selection.layers
        costs = {layer.main.name: _multiplications(layer) for layer in layers}
        with progress.step(f"Weighing the noise of {len(layers)} layers"):
            ranked = [layer.main.name for layer in sorted(layers, key=self._worth, reverse=True)]
        with progress.step("Choosing the layers to keep in float"):
            counts = range(len(ranked))
            count = bisect_left(counts, True, 1, key=lambda n: self._snr_db(ranked[:n]) >= limit_db)
            kept = set(ranked[:count])
            # The last one taken may have made earlier ones needless.
            for name in sorted(ranked[:count], key=lambda name: -costs[name]):
                if self._snr_db(kept - {name}) >= limit_db:
                    kept.remove(name)
        if len(kept) == len(layers):
            best = max(self._snr_db(kept - {name}) for name in kept)
            raise UsageError(
                f"With even one layer in int8, the outputs have at most {db_text(best)}, and "
                f"--min-output-snr asks for {limit_db:g}. Ask for less, or use --precision fp16."
            )
        return tuple(name for name in costs if name in kept)

    def _snr_db(self, kept: Iterable[str]) -> float:
        key = frozenset([*self._keep_float, *kept])
        if key not in self._measured:
            model = self._quantiser.export(select(self._quantiser.source, key))
            self._measured[key] = self._judge.snr_db(model)
        return self._measured[key]

    def _worth(self, layer: Unit) -> float:
        model = self._quantiser.export(_alone(layer, self._quantiser.selection))
        noise = float(10 ** (-self._judge.snr_db(model, _RANKING_SAMPLES) / 10))
        return noise / max(1, _multiplications(layer))


def _alone(layer: Unit, whole: Selection) -> Selection:
    """It rounds its input, its weights and its result as it does among the others."""
    own = (tensor for tensor in layer.inputs + layer.outputs if tensor in whole.range_from)
    return Selection([layer], [layer], {t: whole.range_from[t] for t in own}, set(layer.inputs))


def _multiplications(layer: Unit) -> int:
    weights = layer.main.input(1)
    return greatest(layer.main.output.size) * weights.size // max(1, weights.shape[0])
