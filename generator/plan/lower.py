"""Turns a graph into a program for one target."""

from edgeinfer.core.errors import ModelError, UsageError
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Node, Origin, Tensor
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan import conv
from edgeinfer.generator.plan.arena import plan_arena
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.microkernels import has_dot_product
from edgeinfer.generator.plan.halves import with_half_tensors
from edgeinfer.generator.plan.named_views import NamedViews
from edgeinfer.generator.plan.ops import load_all
from edgeinfer.generator.plan.registry import lower_node
from edgeinfer.generator.plan.size_table import size_table
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.plan.tied_tables import share_tied_tables
from edgeinfer.generator.program import Code, Program
from edgeinfer.generator.symbolic import Varies
from edgeinfer.generator.view import Buffer, Space, View, channels_last, dense_strides
from edgeinfer.profiles import Profile

PLAN_OPTIMISATIONS = (
    "winograd",
    "depth_first",
    "prefetch",
    "in_place",
    "concat_in_place",
    "byte_weights",
)


def plan(graph: Graph, profile: Profile, options: PlanOptions) -> Program:
    load_all()
    if options.precision == "fp16-fast":
        graph = with_half_tensors(graph, profile, options)
    graph = conv.with_chains(graph, profile, options)
    builder = Builder(graph, profile, options)
    builder.require(Code(f"kLanes == {profile.lanes}", "ei/simd/simd.h"))
    inputs = _bind_inputs(builder)
    results = [_external(Space.OUTPUT, index, tensor) for index, tensor in enumerate(graph.outputs)]
    builder.destinations.update(zip(graph.outputs, results, strict=True))

    named_views = NamedViews(builder)
    for node in graph.nodes:
        try:
            lower_node(builder, node)
        except Varies as error:
            raise ModelError(f"{node.name!r} ({node.origins[0].op_type}): {error}.") from None
        named_views.note(node)
    for tensor, result in zip(graph.outputs, results, strict=True):
        _deliver(builder, tensor, result)
    share_tied_tables(builder)

    calls = builder.calls
    config = {"EI_TILE_PIXELS": profile.tile_pixels, "EI_TILE_VECTORS": profile.tile_vectors}
    if options.accumulate == "kahan":
        config["EI_KAHAN"] = 1
    if has_dot_product(profile):
        config["EI_DOT_PRODUCT"] = 1
    if profile.is_in_order:
        config[f"EI_SCHEDULE_{profile.schedule.upper().replace('-', '_')}"] = 1
    return Program(
        profile=profile,
        inputs=inputs,
        outputs=graph.outputs,
        calls=calls,
        weights=builder.weights.place(calls, profile.alignment),
        arena_bytes=plan_arena(calls, profile.alignment, in_place=options.enabled("in_place")),
        scratch_bytes=align(max((c.scratch_bytes for c in calls), default=0), profile.alignment),
        config=config,
        assertions=list(builder.assertions),
        sizes=size_table(builder.symbols, list(builder.requirements.values())),
    )


def _external(space: Space, index: int, tensor: Tensor) -> View:
    buffer = Buffer(tensor.name, space, tensor.nbytes, index)
    return View(buffer, tensor.dtype, tensor.shape, dense_strides(tensor.shape))


def _bind_inputs(builder: Builder) -> list[Tensor]:
    """Give each input its view. Returns the inputs as the caller passes them."""
    nhwc = builder.options.input_layout == "nhwc"
    if nhwc and not any(len(tensor.shape) == 4 for tensor in builder.graph.inputs):
        raise UsageError("--input-layout nhwc needs an input with four axes; this model has none.")
    passed = []
    for index, tensor in enumerate(builder.graph.inputs):
        if nhwc and len(tensor.shape) == 4:
            shape = tuple(tensor.shape[axis] for axis in channels_last(4))
            passed.append(Tensor(tensor.name, shape, tensor.dtype))
            view = _external(Space.INPUT, index, passed[-1]).transposed((0, 3, 1, 2))
        else:
            passed.append(tensor)
            view = _external(Space.INPUT, index, tensor)
        builder.alias(tensor, view)
    return passed


def _deliver(builder: Builder, tensor: Tensor, result: View) -> None:
    """Copy an output to the caller, unless its last layer wrote it there."""
    if tensor.size and not builder.view(tensor).same_elements(result):
        node = Node(ops.Reshape(), [tensor], [tensor], (Origin(tensor.name, "Output"),))
        builder.copy(node, tensor, builder.view(tensor), result)
