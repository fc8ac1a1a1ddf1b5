"""Picks among a layer's candidates, by the model of the machine or by a tuning file."""

from collections.abc import Sequence

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.options import Choice, PlanOptions
from edgeinfer.generator.plan.conv import direct, integer_winograd, stem, winograd
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.machine import Candidate, Machine
from edgeinfer.generator.program import Decision

# An algorithm that the model finds this many times slower than the best is not worth a trial.
_HOPELESS = 1.8
_MOST = 1 << 20


def ranked_candidates(layer: Layer, machine: Machine, options: PlanOptions) -> list[Candidate]:
    found = list(direct.candidates(layer, machine))
    # In floats the transforms round, in ways that no compensation of the sums can undo.
    exact = options.accumulate == "kahan" or layer.op.exact or layer.op.plain
    for algorithm in (integer_winograd,) if exact else (integer_winograd, winograd, stem):
        if options.enabled("winograd") and algorithm.applies(layer):
            found += algorithm.candidates(layer, machine)
    return _rank(found)


def _rank(found: Sequence[Candidate]) -> list[Candidate]:
    """Each algorithm's first candidate, cheapest first; then the variations on each."""
    families: dict[int | str, list[Candidate]] = {}
    for candidate in found:
        family = families.setdefault(candidate.choice["algorithm"], [])
        if all(candidate.choice != other.choice for other in family):
            family.append(candidate)
    ranked = sorted(families.values(), key=lambda family: family[0].seconds)
    return [family[0] for family in ranked] + [other for family in ranked for other in family[1:]]


def decide(key: str, ranked: Sequence[Candidate], options: PlanOptions) -> tuple[Decision, int]:
    """The decision, and its modelled DRAM traffic."""
    chosen = options.tuning.get(key, ranked[0].choice)
    alike = [c for c in ranked if c.choice.get("algorithm") == chosen.get("algorithm")]
    if alike and "vectors" in alike[0].choice:
        # The tile's width may be left to the planner.
        chosen = {**chosen, "vectors": chosen.get("vectors", alike[0].choice["vectors"])}
    _check(key, chosen, [candidate.choice for candidate in ranked])
    modelled = next((c for c in alike if c.choice == chosen), alike[0])
    if "prefetch" in chosen and not options.enabled("prefetch"):
        chosen = {**chosen, "prefetch": 0}
    worth_trying = [c.choice for c in ranked if c.seconds <= ranked[0].seconds * _HOPELESS]
    return Decision(key, chosen, tuple(worth_trying)), modelled.dram_bytes


def _check(key: str, chosen: Choice, known: list[Choice]) -> None:
    """A tuning file may be edited by hand: any size will do, but only known words."""

    def refuse(problem: str) -> UsageError:
        return UsageError(
            f"The tuning for layer {key!r} {problem}. Run `edgeinfer tune` again, or delete it."
        )

    known = [c for c in known if c.get("algorithm") == chosen.get("algorithm")] or known
    if set(chosen) != set(known[0]):
        raise refuse(f"must set exactly {', '.join(known[0])}")
    for name, example in known[0].items():
        value = chosen[name]
        if isinstance(example, str):
            words = list(dict.fromkeys(str(choice[name]) for choice in known))
            if value not in words:
                raise refuse(f"has {name} = {value!r}, where this layer takes {', '.join(words)}")
            known = [choice for choice in known if choice[name] == value]
        elif not isinstance(value, int) or not (name != "prefetch") <= value <= _MOST:
            raise refuse(f"has {name} = {value!r}, which is out of range")
