"""Lets a dump show, under their ONNX names, the results that layers store under others.

A 1-D convolution writes a 2-D tensor, merged heads write one wide one, and the parts of a Concat
are written one by one. The ONNX tensor is then only a view, which no layer writes.
"""

from edgeinfer.generator.graph import Node, Tensor
from edgeinfer.generator.plan.builder import Builder


class NamedViews:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._calls_seen = len(builder.calls)
        # The index of the call after which each tensor is whole.
        self._whole_after: dict[Tensor, int] = {}

    def note(self, node: Node) -> None:
        """To be called when `node` has been lowered."""
        calls = self._builder.calls
        written = {
            tensor: index
            for index in range(self._calls_seen, len(calls))
            for tensor, _ in calls[index].writes
        }
        self._calls_seen = len(calls)
        sources = {t: self._whole_after[t] for t in node.inputs if t and t in self._whole_after}
        sources |= written
        for tensor in node.outputs:
            view = self._builder.views.get(tensor)
            if tensor in written:
                self._whole_after[tensor] = written[tensor]
            elif sources and view and tensor.size:
                self._whole_after[tensor] = max(sources.values())
                call = calls[self._whole_after[tensor]]
                is_its_own = any(view.buffer is each.buffer for _, each in call.writes)
                if is_its_own and tensor.in_model and not all(each.in_model for each in sources):
                    call.completes.append((tensor, view))
