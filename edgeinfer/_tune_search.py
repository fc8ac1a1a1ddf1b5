"""Which candidates to time next, and which have won. One trial tries one on every layer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from edgeinfer.generator.options import Choice
from edgeinfer.generator.program import Decision

# A candidate has to beat the best so far by this much. They come in the planner's order of merit,
# so noise does not promote an unlikely one.
_MARGIN = 0.03


@dataclass
class _Standing:
    untried: list[Choice]
    layers: set[int] = field(default_factory=set)
    tries: int = 0
    best: Choice | None = None
    # The best's time over the baseline's.
    ratio: float = 1.0


class Search:
    def __init__(self, decisions_by_layer: Sequence[Sequence[Decision]]) -> None:
        self._by_key: dict[str, _Standing] = {}
        for layer, decisions in enumerate(decisions_by_layer):
            for decision in decisions:
                untried = [choice for choice in decision.candidates if choice != decision.chosen]
                self._by_key.setdefault(decision.key, _Standing(untried)).layers.add(layer)

    @property
    def keys(self) -> set[str]:
        return set(self._by_key)

    @property
    def untried(self) -> int:
        return sum(len(each.untried) for each in self._by_key.values())

    @property
    def winners(self) -> dict[str, Choice]:
        return {key: each.best for key, each in self._by_key.items() if each.best is not None}

    def next_trial(self) -> dict[str, Choice]:
        """At most one change to a layer, or its time would not tell which change did it."""
        trial: dict[str, Choice] = {}
        taken: set[int] = set()
        for key, each in sorted(self._by_key.items(), key=lambda item: item[1].tries):
            if each.untried and not each.layers & taken:
                trial[key] = each.untried.pop(0)
                each.tries += 1
                taken |= each.layers
        return trial

    def record(
        self, trial: dict[str, Choice], baseline_ms: Sequence[float], trial_ms: Sequence[float]
    ) -> None:
        for key, choice in trial.items():
            each = self._by_key[key]
            before, after = (sum(ms[i] for i in each.layers) for ms in (baseline_ms, trial_ms))
            if after < (1 - _MARGIN) * each.ratio * before:
                each.best, each.ratio = choice, after / before
