"""Times two builds of one model in turns, so that a drifting clock or load hits both alike."""

import statistics
from dataclasses import dataclass

from edgeinfer.deploy.benchmark.runs import Runs, runs_that_fit, time_runs
from edgeinfer.deploy.staging import Staged

_SECONDS_PER_TURN = 0.3
_FEWEST_RUNS, _MOST_RUNS = 3, 500
_LEAST_GAIN = 0.01
_LEAST_SHARE_OF_WINS = 0.75


@dataclass(frozen=True)
class Side:
    turns: list[Runs]

    @property
    def medians_ms(self) -> list[float]:
        return [statistics.median(turn.samples_ms) for turn in self.turns]

    @property
    def median_ms(self) -> float:
        return statistics.median(self.medians_ms)

    @property
    def layers_ms(self) -> list[float]:
        """Each layer's quietest turn, since other work can only add time."""
        return [min(ms) for ms in zip(*(turn.layers_ms for turn in self.turns), strict=True)]

    def beats(self, other: "Side") -> bool:
        """Whether this side is faster by more than chance."""
        pairs = list(zip(self.medians_ms, other.medians_ms, strict=True))
        wins = sum(mine < theirs for mine, theirs in pairs)
        is_faster = self.median_ms < (1 - _LEAST_GAIN) * other.median_ms
        return is_faster and wins >= _LEAST_SHARE_OF_WINS * len(pairs)


def time_in_turns(
    first: Staged, second: Staged, threads: int, turns: int, *, layers: bool = False
) -> tuple[Side, Side]:
    runs = runs_that_fit(first, threads, _SECONDS_PER_TURN, _FEWEST_RUNS, _MOST_RUNS)
    sides = Side([]), Side([])
    order = [(first, sides[0]), (second, sides[1])]
    for _ in range(turns):
        for staged, side in order:
            side.turns.append(
                time_runs(staged, threads, runs=runs, warmup=1 + runs // 10, layers=layers)
            )
        order.reverse()
    return sides
