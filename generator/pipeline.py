"""From an imported graph to a program."""

from edgeinfer.generator.graph import Graph
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.passes import PASS_NAMES, run_passes
from edgeinfer.generator.plan.lower import PLAN_OPTIMISATIONS, plan
from edgeinfer.generator.program import Program
from edgeinfer.profiles import Profile


def optimisations() -> list[str]:
    """The names that `PlanOptions.disabled` may hold."""
    return [*PASS_NAMES, *PLAN_OPTIMISATIONS]


def compile_graph(graph: Graph, profile: Profile, options: PlanOptions) -> Program:
    """Rewrites `graph` on the way."""
    is_quantised = any(node.op == "Quantize" for node in graph.nodes)
    run_passes(graph, options)
    program = plan(graph, profile, options)
    program.precision = "int8" if is_quantised else options.precision
    return program
