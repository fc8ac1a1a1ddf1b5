"""A change to a device as a list of steps, which a dry run prints and a real run applies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from edgeinfer.core.progress import Advance, Progress


@dataclass(frozen=True)
class Step:
    # Completes "A deploy would ...".
    text: str
    apply: Callable[[Advance], object]
    # What else it does, in the same words.
    details: tuple[str, ...] = ()
    # A check that writes nothing, which a dry run makes too.
    is_read_only: bool = False
    total_bytes: int | None = None


def apply_steps(
    steps: Iterable[Step], place: str, begun: list[str], progress: Progress, *, dry_run: bool
) -> None:
    """Adds each step's lines to `begun` as it starts, so a failure leaves the list up to there."""
    for step in steps:
        begun += [step.text, *step.details]
        if step.is_read_only or not dry_run:
            title = "; ".join([step.text, *step.details])
            with progress.step(f"{place}: {title}", step.total_bytes) as advance:
                step.apply(advance)
