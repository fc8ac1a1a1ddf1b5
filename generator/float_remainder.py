"""Tells how much of a quantised model's arithmetic stayed in float, and why."""

from collections import defaultdict

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Node, Origin, graphs_in, is_a
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.program import Call, Program
from edgeinfer.generator.symbolic import greatest

_NO_KERNEL = "a conversion, or an operator with no integer kernel"
# Less would show as 0.0%.
_LEAST_SHARE = 0.0005


def float_remainder(graph: Graph, program: Program, options: PlanOptions) -> str:
    """`graph` is as the passes left it. Empty for a float model."""
    total = sum(greatest(call.flops) for call in program.calls)
    if program.precision != "int8" or not total:
        return ""
    reasons: dict[Origin, str] = {}
    for each in graphs_in(graph):
        links = Links(each)
        reasons |= {n.origins[0]: why for n in each.nodes if (why := _why(n, links, options))}
    calls: defaultdict[str, list[Call]] = defaultdict(list)
    for call in program.calls:
        if call.precision != "int8" and call.flops:
            calls[reasons.get(call.origins[0], _NO_KERNEL)].append(call)
    shares = {why: sum(greatest(call.flops) for call in calls[why]) / total for why in calls}
    lines = [f"{sum(shares.values()):.1%} of this quantised model's arithmetic stays in float."]
    for why in sorted(shares, key=shares.__getitem__, reverse=True):
        if shares[why] >= _LEAST_SHARE:
            largest, others = (
                max(calls[why], key=lambda call: greatest(call.flops)),
                len(calls[why]) - 1,
            )
            layers = repr(largest.name) + (f" and {others} more" if others else "")
            lines.append(f"{shares[why]:7.1%}  {layers}: {why}")
    return "\n".join(lines)


def _why(node: Node, links: Links, options: PlanOptions) -> str | None:
    if any(origin.is_covered_by(name) for origin in node.origins for name in options.keep_float):
        return "named in keep_float"
    if is_a(node, ops.MatMul, ops.ScaledAttention):
        return "a product of two activations"
    if not is_a(node, ops.Linear):
        return None
    if obstacle := ops.weights_obstacle(node):
        return obstacle
    source = links.writer.get(node.input(0))
    if ops.encoding_of(source, ops.Dequantize):
        return "use_integer_kernels is disabled"
    while source and is_a(source, *ops.VIEWS):
        source = links.writer.get(source.input(0))
    if is_a(source, ops.Concat):
        return "its input joins parts that do not share one scale and zero point"
    if is_a(source, ops.Dequantize):
        return "its input has no single, constant scale"
    return "the model does not quantise its input"
