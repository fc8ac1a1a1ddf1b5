"""From an imported graph to a program."""

from collections.abc import Callable
from dataclasses import replace

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, all_nodes, graphs_in, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.passes import PASSES
from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.generator.plan.conv.requantisation import operand_type
from edgeinfer.generator.plan.lower import PLAN_OPTIMISATIONS, plan
from edgeinfer.generator.program import Program
from edgeinfer.generator.symbolic import Varies
from edgeinfer.generator.verifier import verify
from edgeinfer.profiles import Profile

# Sees the graph after the import and after each pass, even a disabled one, before it is verified.
Observer = Callable[[str, Graph], None]


def optimisations() -> list[str]:
    """The names that `PlanOptions.disabled` may hold."""
    return [*(rewrite.__name__ for rewrite in PASSES), *PLAN_OPTIMISATIONS]


def compile_graph(
    graph: Graph, profile: Profile, options: PlanOptions, observe: Observer | None = None
) -> Program:
    """Rewrites `graph` on the way."""

    def finish(step: str) -> None:
        if observe:
            observe(step, graph)
        for each in graphs_in(graph):
            verify(each, step)

    if options.precision == "fp16-fast" and microkernels(profile).fp16_fast is None:
        graph.warnings.append(
            f"{profile.name} has no half-precision arithmetic, so fp16-fast is built as fp16."
        )
        options = replace(options, precision="fp16")
    is_quantised = any(is_a(node, ops.Quantize, ops.DynamicQuantize) for node in all_nodes(graph))
    for each in graphs_in(graph):
        each.operand_type, each.warnings = operand_type(profile), graph.warnings
    finish("import")
    for rewrite in PASSES:
        if options.enabled(rewrite.__name__):
            try:
                for each in graphs_in(graph):
                    rewrite(each)
            except Varies as error:
                name = rewrite.__name__
                raise ModelError(f"{name} {error}. Build with --disable {name}.") from None
        finish(rewrite.__name__)
    program = plan(graph, profile, options)
    if needs := [each.text for each in program.sizes.requirements if each.is_of_inputs]:
        graph.warnings.append(
            f"Some sizes in the ranges do not suit the model, and are an error status: {needs[0]}."
            + " graph.txt lists the other requirements." * (len(needs) > 1)
        )
    program.precision = "int8" if is_quantised else options.precision
    return program
