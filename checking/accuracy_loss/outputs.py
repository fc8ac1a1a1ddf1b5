"""The outputs over many samples: their noise, and a classifier's choices."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import fmean

from edgeinfer.checking.accuracy_loss.counterparts import Counterparts
from edgeinfer.checking.accuracy_loss.float_model import FloatModel
from edgeinfer.checking.accuracy_loss.result import AccuracyLoss, ClassRecall, OutputNoise, Recall
from edgeinfer.checking.parity.noise import snr_db
from edgeinfer.core.classes import class_count, score_rows
from edgeinfer.core.manifest import Manifest
from edgeinfer.generator.graph import Array


class OutputTally:
    def __init__(
        self, manifest: Manifest, original: FloatModel | None, names: Counterparts
    ) -> None:
        self._labels = manifest.labels
        self._original = original
        self._names = names
        self._scores = manifest.outputs[0].name if class_count(manifest) else None
        self._sorted = original.sorted_outputs if original else []
        self._samples = 0
        self._ratios: defaultdict[str, list[float]] = defaultdict(list)
        # Samples in which a size from data was another than the float model's.
        self._other_shapes: Counter[str] = Counter()
        self._agreements: list[bool] = []
        # By true class. Each item of a batch counts.
        self._items: Counter[int] = Counter()
        self._device_right: Counter[int] = Counter()
        self._float_right: Counter[int] = Counter()

    def add(
        self, inputs: Mapping[str, Array], outputs: Mapping[str, Array], truth: int | None = None
    ) -> dict[str, Array]:
        """Returns the float model's outputs, in the types of the device's."""
        right = self._original.run(inputs) if self._original else {}
        self._samples += 1
        for name, (expected, parts) in right.items():
            actual = self._names.as_float(name, outputs[name])
            if outputs[name].shape != expected.shape:
                self._other_shapes[name] += 1
            elif actual is not None and expected.dtype.kind == "f" and name not in self._sorted:
                self._ratios[name].append(snr_db(actual, expected, parts))
        if self._scores is not None:
            self._add_choices(
                outputs[self._scores], right[self._scores][0] if right else None, truth
            )
        return {n: self._names.as_stored(n, outputs[n].dtype, v) for n, (v, _) in right.items()}

    def _add_choices(self, scores: Array, float_scores: Array | None, truth: int | None) -> None:
        ours = score_rows(scores).argmax(axis=1)
        theirs = None if float_scores is None else score_rows(float_scores).argmax(axis=1)
        if theirs is not None:
            self._agreements += (ours == theirs).tolist()
        if truth is not None:
            self._items[truth] += len(ours)
            self._device_right[truth] += int((ours == truth).sum())
            self._float_right[truth] += 0 if theirs is None else int((theirs == truth).sum())

    def fill(self, loss: AccuracyLoss) -> None:
        loss.samples = self._samples
        loss.outputs = [
            OutputNoise(name=name, snr_db=fmean(ratios), worst_sample_snr_db=min(ratios))
            for name, ratios in self._ratios.items()
        ]
        if self._sorted and not loss.box_agreement:
            loss.notes.append(
                f"The rows of {', '.join(self._sorted)} are sorted, so they have no signal to "
                "noise. With a task and --data, they are compared as boxes."
            )
        loss.notes += (
            f"In {count} of {self._samples} samples, {name!r} has another shape than in float, "
            "and so no signal to noise."
            for name, count in self._other_shapes.items()
        )
        # One input agrees or not, which says little.
        if loss.data is not None and self._agreements:
            loss.top1_agreement = fmean(self._agreements)
        if self._items:
            loss.accuracy = self._recall(*self._items)
            loss.classes = [
                ClassRecall(
                    index=index,
                    label=self._labels[index] if index < len(self._labels) else "",
                    **dict(self._recall(index)),
                )
                for index in sorted(self._items)
            ]

    def _recall(self, *classes: int) -> Recall:
        items, device, original = (
            sum(counts[index] for index in classes)
            for counts in (self._items, self._device_right, self._float_right)
        )
        return Recall(
            samples=items,
            device=device / items,
            float_model=original / items if self._original else None,
        )
