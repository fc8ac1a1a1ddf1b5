"""Collects every node that cannot be built, and finds where the model could end instead."""

import shlex
from collections.abc import Mapping, Sequence

import onnx

from edgeinfer.generator.frontend.checks import RUNTIME_TYPES
from edgeinfer.generator.frontend.order import names_read, node_name
from edgeinfer.generator.graph import Tensor

# Of nodes refused for one and the same reason.
_MOST_NAMES = 200


class Refusals:
    def __init__(self) -> None:
        self._nodes: dict[tuple[str, str], list[str]] = {}
        # Names of tensors that a refused node writes, or that depend on such a tensor.
        self._lost: set[str] = set()
        self._read_by_lost: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, node: onnx.NodeProto, reason: str) -> None:
        self._nodes.setdefault((node.op_type, reason), []).append(node_name(node))
        self._lose(node)

    def follow(self, node: onnx.NodeProto) -> None:
        """Note whether `node` depends on a refused one."""
        if self._lost and not self._lost.isdisjoint(names_read(node)):
            self._lose(node)

    def _lose(self, node: onnx.NodeProto) -> None:
        self._lost.update(node.output)
        self._read_by_lost += names_read(node)

    def message(
        self, tensors: Mapping[str, Tensor | None], inputs: Sequence[Tensor], wanted: Sequence[str]
    ) -> str:
        count = sum(map(len, self._nodes.values()))
        lines = [f"{count} node{'s' if count > 1 else ''} cannot be built:"]
        for (op_type, reason), names in self._nodes.items():
            listed = ", ".join(map(repr, names[:_MOST_NAMES]))
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            lines.append(f"  {listed}{more} ({op_type}): {reason}")
        cut = [
            name
            for name in dict.fromkeys([*self._read_by_lost, *wanted])
            if name not in self._lost
            and (tensor := tensors.get(name))
            and tensor.value is None
            and tensor.dtype in RUNTIME_TYPES
            and tensor not in inputs
        ]
        if cut:
            lines.append("To build what comes before, and do the rest in your application, add:")
            lines.append("  " + " ".join(f"--cut-at {shlex.quote(name)}" for name in cut))
        else:
            lines.append(
                "Change the model and export it again; docs/operators.md lists what builds."
            )
        return "\n".join(lines)
