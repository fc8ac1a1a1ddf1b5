"""Turns a graph into a program for one target."""

from dataclasses import replace

from edgeinfer.core.errors import UsageError
from edgeinfer.generator.graph import Graph, Tensor
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.plan.arena import plan_arena
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.microkernels import has_dot_product
from edgeinfer.generator.plan.graphs import lower_graph
from edgeinfer.generator.plan.ops import load_all
from edgeinfer.generator.plan.size_table import size_table
from edgeinfer.generator.plan.sizes import align
from edgeinfer.generator.plan.state import copy_in, next_sizes, place_state, written_in_place
from edgeinfer.generator.plan.tied_tables import share_tied_tables
from edgeinfer.generator.program import Code, Program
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
    builder = Builder(graph, profile, options)
    builder.require(Code(f"kLanes == {profile.lanes}", "ei/simd/simd.h"))
    inputs = _bind_inputs(builder, [each for each in graph.inputs if each not in graph.state])
    outputs = [each for each in graph.outputs if each not in graph.state.values()]
    destinations = {y: _external(Space.OUTPUT, index, y) for index, y in enumerate(outputs)}
    states = place_state(graph, profile.alignment)
    for state in states:
        builder.alias(state.input, state.before)
    after = next_sizes(builder, states)
    in_place = written_in_place(graph, states)
    lower_graph(builder, graph, destinations | {each.output: each.after for each in in_place})
    copy_in(builder, [each for each in states if each not in in_place])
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
        outputs=outputs,
        calls=calls,
        weights=builder.weights.place(calls, profile.alignment),
        arena_bytes=plan_arena(calls, profile.alignment, in_place=options.enabled("in_place")),
        scratch_bytes=align(max((c.scratch_bytes for c in calls), default=0), profile.alignment),
        config=config,
        assertions=list(builder.assertions),
        sizes=replace(
            size_table(graph, builder.symbols, builder.requirements.values()), after=after
        ),
        state=states,
    )


def _external(space: Space, index: int, tensor: Tensor) -> View:
    buffer = Buffer(tensor.name, space, tensor.nbytes, index)
    return View(buffer, tensor.dtype, tensor.shape, dense_strides(tensor.shape))


def _bind_inputs(builder: Builder, inputs: list[Tensor]) -> list[Tensor]:
    """Give each input its view. Returns the inputs as the caller passes them."""
    nhwc = builder.options.input_layout == "nhwc"
    if nhwc and not any(len(tensor.shape) == 4 for tensor in inputs):
        raise UsageError("--input-layout nhwc needs an input with four axes; this model has none.")
    passed = []
    for index, tensor in enumerate(inputs):
        if nhwc and len(tensor.shape) == 4:
            shape = tuple(tensor.shape[axis] for axis in channels_last(4))
            passed.append(Tensor(tensor.name, shape, tensor.dtype))
            view = _external(Space.INPUT, index, passed[-1]).transposed((0, 3, 1, 2))
        else:
            passed.append(tensor)
            view = _external(Space.INPUT, index, tensor)
        builder.alias(tensor, view)
    return passed
