"""Graph rewrites, in the order in which they run."""

from edgeinfer.generator.graph import Graph
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.passes.fold_into_weights import fold_into_weights
from edgeinfer.generator.passes.fuse_epilogue import fuse_epilogue
from edgeinfer.generator.passes.stack_shortcut import stack_shortcut

_PASSES = (fold_into_weights, fuse_epilogue, stack_shortcut)
PASS_NAMES = tuple(rewrite.__name__ for rewrite in _PASSES)


def run_passes(graph: Graph, options: PlanOptions) -> None:
    for rewrite in _PASSES:
        if options.enabled(rewrite.__name__):
            rewrite(graph)
