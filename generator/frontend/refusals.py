"""Collects all that stands in the way of a build, and finds where the model could end instead."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

import onnx

from edgeinfer.generator.frontend.checks import is_runtime_tensor
from edgeinfer.generator.frontend.order import names_read, node_name
from edgeinfer.generator.graph import Tensor

# Nodes that are named for one reason, reasons that are spelt out, and flags that are offered.
_MOST_NAMES, _MOST_REASONS, _MOST_CUTS = 3, 12, 8
_LONGEST_REASON = 400


class Refusals:
    def __init__(self) -> None:
        # About inputs and outputs.
        self.of_interface: list[str] = []
        # By operator and kind of reason: the first such reason, and the nodes' names.
        self._nodes: dict[tuple[str, str], tuple[str, list[str]]] = {}
        # Names of tensors that a refused node writes, or that depend on such a tensor.
        self._lost: set[str] = set()
        self._followed: list[onnx.NodeProto] = []
        # The inputs that decide what a refused node needs to know at build time.
        self.settings: dict[str, None] = {}
        # The nodes that lack only a --bound.
        self.unbounded: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._nodes or self.of_interface)

    def add(self, node: onnx.NodeProto, reason: str, inside: str = "") -> None:
        kind = re.sub(r"'[^']*'|\d+", "", reason)
        _, names = self._nodes.setdefault((node.op_type, kind), (reason, []))
        names.append(inside + node_name(node))
        self._lost.update(() if inside else node.output)

    def lose(self, name: str, reason: str) -> None:
        self.of_interface.append(reason)
        self._lost.add(name)

    def follow(self, node: onnx.NodeProto) -> None:
        """Note whether `node` depends on a refused one."""
        self._followed.append(node)
        if self._lost and not self._lost.isdisjoint(names_read(node)):
            self._lost.update(node.output)

    def lines(self) -> list[str]:
        lines = self.of_interface[:_MOST_REASONS]
        if len(self.of_interface) > len(lines):
            lines.append(f"and {len(self.of_interface) - len(lines)} more inputs or outputs")
        if count := sum(len(names) for _, names in self._nodes.values()):
            lines.append(f"{count} node{'s' if count > 1 else ''} cannot be built:")
        others: Counter[str] = Counter()
        for index, ((op_type, _), (reason, names)) in enumerate(self._nodes.items()):
            if index >= _MOST_REASONS:
                others[op_type] += len(names)
                continue
            listed = ", ".join(map(repr, names[:_MOST_NAMES]))
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            lines.append(f"  {listed}{more} ({op_type}): {_shortened(reason)}")
        if others:
            lines.append("  and " + ", ".join(f"{n} {op_type}" for op_type, n in others.items()))
        return lines

    def message(
        self, tensors: Mapping[str, Tensor | None], inputs: Sequence[Tensor], wanted: Sequence[str]
    ) -> str:
        usable = {
            name
            for name, tensor in tensors.items()
            if tensor and tensor.value is None and tensor not in inputs
            if is_runtime_tensor(tensor) and name not in self._lost
        }
        # A model is refused for an input even if it ends before anything reads it.
        cut = [] if any(t.name in self._lost for t in inputs) else self._cut(usable, wanted)
        if self.settings or self.unbounded:
            advice = _advice("Declare the greatest length:", "--bound", self.unbounded, "N")
            text = "An input decides this. Pin it to the value that you use:"
            advice += _advice(text, "--value", list(self.settings), "VALUE")
        elif not cut:
            advice = ["Change the model and export it again; docs/operators.md lists what builds."]
        else:
            advice = [
                "To build what comes before, and do the rest in your application, add:",
                "  " + " ".join(f"--cut-at {shlex.quote(name)}" for name in cut),
            ]
        return "\n".join([*self.lines(), *advice])

    def _cut(self, usable: set[str], wanted: Sequence[str]) -> list[str]:
        """The tensors that cross from what builds to the rest, at the last place with few."""
        kept = [node for node in self._followed if self._lost.isdisjoint(node.output)]
        lost = (node for node in self._followed if not self._lost.isdisjoint(node.output))
        read = [*(name for node in lost for name in names_read(node)), *wanted]
        cut = dict.fromkeys(name for name in read if name in usable)
        while len(cut) > _MOST_CUTS and kept:
            node = kept.pop()
            if any(name in cut for name in node.output):
                for name in node.output:
                    cut.pop(name, None)
                cut.update(dict.fromkeys(name for name in names_read(node) if name in usable))
        return list(cut)


def _advice(text: str, flag: str, names: Sequence[str], blank: str) -> list[str]:
    flags = (f"{flag} {shlex.quote(f'{name}={blank}')}" for name in names)
    return [text, "  " + " ".join(flags)] if names else []


def _shortened(reason: str) -> str:
    """The cause comes last, after the calls that it lies inside."""
    if len(reason) <= _LONGEST_REASON:
        return reason
    return f"{reason[: _LONGEST_REASON // 4]} ... {reason[-3 * _LONGEST_REASON // 4 :]}"
