"""Turns ONNX nodes into graph nodes, one at a time, folding and inlining on the way."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx.defs import OpSchema

from edgeinfer.core.errors import ModelError
from edgeinfer.generator import ops
from edgeinfer.generator.frontend import branches, checks, functions
from edgeinfer.generator.frontend.budget import Budget
from edgeinfer.generator.frontend.folding import Folder, infer_outputs, is_foldable
from edgeinfer.generator.frontend.order import needed_in_order, node_name
from edgeinfer.generator.frontend.protos import array_of, attribute_value, check_size
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.data_sizes import DataSizes
from edgeinfer.generator.frontend.readers.source import (
    OPERATORS,
    BadValues,
    NeedsConstant,
    NeedsFloat,
    Reader,
    Refusal,
    Source,
)
from edgeinfer.generator.frontend.varying import require_fixed_unless_taken
from edgeinfer.generator.graph import DOUBLE, FLOAT, HALF, Node, Origin, Tensor, format_shape, is_a
from edgeinfer.generator.limits import MAX_NESTING, MAX_NODES, MAX_TRIPS
from edgeinfer.generator.symbolic import Symbol, Varies, symbol_name

Tensors = Sequence[Tensor | None]

_CONTROL_FLOW = ("If", "Loop", "Scan")


@dataclass(frozen=True)
class Scope:
    """The tensors that a graph, branch or function can see. None is an omitted argument."""

    tensors: ChainMap[str, Tensor | None]
    opset: int
    # Keeps the names inside one call apart from those inside another.
    prefix: str = ""
    depth: int = 0


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise ModelError(
            f"the model has more than {MAX_NODES:,} nodes, counting those in its functions, which "
            "is the limit. Export it in parts."
        )


class Translator:
    def __init__(self, model: onnx.ModelProto, bounds: Mapping[str, int] | None = None) -> None:
        self.nodes: list[Node] = []
        self.warnings: list[str] = []
        # So far, the inputs' among them. Each has a name of its own.
        self.symbols: list[Symbol] = []
        self.data_sizes = DataSizes(bounds or {}, self.symbols)
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._folder = Folder()
        self._budget = Budget()
        self._called: set[tuple[str, str, str]] = set()
        # Of the nodes read so far, and what the latest was given.
        self.count = 0
        self.latest_inputs: list[Tensor] = []
        # The value of `count` when each tensor was first named.
        self._born: dict[Tensor, int] = {}
        self._names = {name for node in model.graph.node for name in node.output}
        self._names.update(value.name for value in model.graph.input)

    def define(self, scope: Scope, name: str, tensor: Tensor) -> None:
        self._born.setdefault(tensor, self.count)
        scope.tensors[name] = tensor

    def store(self, scope: Scope, initializers: Iterable[onnx.TensorProto]) -> None:
        for stored in initializers:
            try:
                value = array_of(stored)
            except Refusal as refusal:
                raise ModelError(f"the weight {stored.name!r}: {refusal}") from None
            self.define(scope, stored.name, Tensor.constant(scope.prefix + stored.name, value))

    def translate(self, node: onnx.NodeProto, scope: Scope) -> None:
        """Define the node's outputs in `scope`, or raise a Refusal."""
        self.count += 1
        check_node_count(self.count)
        self._budget.inline(node_name(node), len(scope.prefix))
        started = self.count
        try:
            results = self._results(node, scope)
        except Varies as error:
            raise Refusal(str(error)) from None
        named: set[Tensor] = set()
        for index, name in enumerate(node.output):
            if not name:
                continue
            tensor = results[index] if index < len(results) else None
            if tensor is None:
                raise Refusal(f"its output {name!r}, at position {index}, is not supported")
            # A tensor that was only passed through keeps the name that it has.
            if self._born.get(tensor, started) >= started and tensor not in named:
                self._name(tensor, name, scope)
                named.add(tensor)
            self.define(scope, name, tensor)

    def _name(self, tensor: Tensor, name: str, scope: Scope) -> None:
        """Nodes need not have different names, so a name inside a call may be taken already."""
        name = scope.prefix + name
        if not scope.prefix or name not in self._names:
            self._names.add(name)
            tensor.name, tensor.in_model = name, True

    def unsupported(self, node: onnx.NodeProto, opset: int) -> str | None:
        """Why the node's operator cannot run on data, whatever its shapes, if it cannot."""
        if (node.domain, node.op_type, node.overload) in self._functions:
            return None
        if node.domain == "com.microsoft.nchwc":
            return (
                "ONNX Runtime has laid it out for one CPU; use the original model, or optimise it "
                "with ORT_ENABLE_EXTENDED"
            )
        schema = checks.find_schema(node, opset)
        if _operator_name(node) in OPERATORS:
            return None
        if schema is None:
            return f"unknown operator{f' of the domain {node.domain!r}' if node.domain else ''}"
        if node.op_type in _CONTROL_FLOW or functions.has_definition(schema):
            return None
        if node.op_type == "Unique":
            return "the shape of its result depends on data"
        return "this operator is not supported"

    def _results(self, node: onnx.NodeProto, scope: Scope) -> Tensors:
        inputs = [scope.tensors[name] if name else None for name in node.input]
        self.latest_inputs = list(filter(None, inputs))
        if function := self._functions.get(key := (node.domain, node.op_type, node.overload)):
            # One copy is the file's own.
            self._budget.inline(node.op_type, function.ByteSize() if key in self._called else 0)
            self._called.add(key)
            return self._call(function, node, inputs, scope)
        schema = checks.find_schema(node, scope.opset)
        if schema is not None:
            checks.check_signature(node, schema, inputs)
        elif reason := self.unsupported(node, scope.opset):
            raise Refusal(reason)
        elif any(type(tensor) is not Tensor for tensor in self.latest_inputs):
            raise Refusal("expected tensors, got a sequence or an empty optional")
        if node.op_type == "Scan":
            return self._scan(node, inputs, scope)
        if node.op_type == "If":
            return self._branch(node, inputs, scope)
        if node.op_type == "Loop":
            return self._unroll(node, inputs, scope)
        return self._operator(node, schema, inputs, scope)

    def _operator(
        self, node: onnx.NodeProto, schema: OpSchema | None, inputs: Tensors, scope: Scope
    ) -> Tensors:
        constant = is_foldable(node) and all(t is None or t.value is not None for t in inputs)
        if schema is not None and node.op_type not in OPERATORS:
            if constant and not functions.has_definition(schema):
                expected = infer_outputs(node, schema, inputs)
                return self._evaluate(node, scope, inputs, expected)
            if reason := self.unsupported(node, scope.opset):
                raise Refusal(reason)
            body = functions.definition(node, schema, scope.opset, inputs)
            return self._call(body, node, inputs, scope)
        require_fixed_unless_taken(_operator_name(node), inputs)
        try:
            results, source = _read(node, inputs, scope, self._folder, self.data_sizes)
        except Refusal as refusal:
            if schema is None or isinstance(refusal, BadValues):
                raise
            # What the kernels lack (an element type, a mode) need not stop a constant.
            expected = infer_outputs(node, schema, inputs) if constant and inputs else [None]
            if None in expected:
                raise
            try:
                return self._evaluate(node, scope, inputs, expected)
            except Refusal:
                raise refusal from None
        self.warnings += source.warnings
        if node.op_type == "SplitToSequence":
            self.count += len(source.nodes)
        self._budget.keep_tables(node_name(node), source.table_entries)
        remaining = [step for step in source.nodes if not self._folder.fold(step)]
        if constant and remaining:
            return self._evaluate(node, scope, inputs, results)
        for step in remaining:
            for tensor in (*step.outputs, *step.inputs):
                if tensor is not None and (tensor.value is None or is_a(step, ops.Cast)):
                    checks.check_runtime_tensor(tensor)
                    if tensor.dtype == HALF and not is_a(step, ops.Cast, ops.BitCast):
                        raise Refusal(f"expected {tensor.name!r} as float32, got float16")
            self._budget.keep_weights(step)
        self.nodes += remaining
        self.data_sizes.note(remaining)
        return results

    def _evaluate(
        self, node: onnx.NodeProto, scope: Scope, inputs: Tensors, expected: Tensors
    ) -> Tensors:
        for tensor in filter(None, expected):
            check_size(tensor.shape, tensor.dtype)
        self._budget.evaluate(node, [*inputs, *expected])
        return self._folder.evaluate(node, scope.opset, inputs, expected)

    def _call(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, inputs: Tensors, scope: Scope
    ) -> Tensors:
        if len(inputs) > len(function.input):
            raise Refusal(f"expected at most {len(function.input)} inputs, got {len(inputs)}")
        arguments: dict[str, Tensor | None] = dict.fromkeys(function.input)
        arguments.update(zip(function.input, inputs, strict=False))
        opset = functions.default_opset(function.opset_import) or scope.opset
        inner = replace(scope, tensors=ChainMap(arguments), opset=opset)
        wanted = [
            own if name else "" for own, name in zip(function.output, node.output, strict=False)
        ]
        return self._inline(node, functions.bound_nodes(function, node), wanted, inner)

    def _branch(self, node: onnx.NodeProto, inputs: Tensors, scope: Scope) -> Tensors:
        (condition,) = inputs
        if condition is not None and condition.size != 1:
            raise Refusal(f"expected one value as condition, got {format_shape(condition.shape)}")
        if condition is None or condition.value is not None:
            return self._take(node, bool(_known(condition, "condition")), scope)
        try:
            return self._take_either(node, condition, scope)
        except Refusal as refusal:
            raise NeedsConstant(str(refusal), condition) from None

    def _take(self, node: onnx.NodeProto, is_then: bool, scope: Scope) -> Tensors:
        graph = _subgraph(node, "then_branch" if is_then else "else_branch")
        inner = replace(scope, tensors=scope.tensors.new_child())
        self.store(inner, graph.initializer)
        return self._inline(node, graph.node, [value.name for value in graph.output], inner)

    def _take_either(self, node: onnx.NodeProto, condition: Tensor, scope: Scope) -> Tensors:
        # Only one branch runs, so the two may give their tensors the same names.
        outside, names, both = self.nodes, self._names, []
        given_names = set()
        try:
            for is_then in (True, False):
                self.nodes, self._names = [], set(names)
                results = self._take(node, is_then, scope)
                if len(results) != len(node.output) or any(type(t) is not Tensor for t in results):
                    raise Refusal(f"expected {len(node.output)} tensors from each branch")
                for tensor in filter(None, results):
                    checks.check_runtime_tensor(tensor)
                both.append(branches.Branch(self.nodes, list(filter(None, results))))
                given_names |= self._names
        finally:
            self.nodes, self._names = outside, names | given_names
        origin = Origin(scope.prefix + node_name(node), node.op_type, scope.prefix)
        if condition.formulas is None:
            name = symbol_name(condition.name, self.symbols)
            self.symbols.append(symbol := Symbol(name, 0, 1, "data", f"{origin.name!r} (If)"))
            steering = None if scope.prefix else branches.steering_of(condition, self.nodes)
            op = ops.If(symbol.size, finds=symbol, steering=steering)
        else:
            op = ops.If(condition.formulas.item())
            if branches.squeezing(op.taken, *both):
                self.nodes += both[0].nodes
                return both[0].results
        self.nodes.append(branches.joined(op, condition if op.finds else None, both, origin))
        return self.nodes[-1].outputs

    def _unroll(self, node: onnx.NodeProto, inputs: Tensors, scope: Scope) -> Tensors:
        body = _subgraph(node, "body")
        count, condition, *carried = (*inputs, None, None)[: max(len(inputs), 2)]
        if len(body.input) != 2 + len(carried) or len(body.output) <= len(carried):
            raise Refusal(f"expected a body that carries {len(carried)} values, got another")
        trips = _known(count, "trip count") if count else MAX_TRIPS + 1
        going = condition or Tensor.constant("", np.array(True))
        shared = replace(scope, tensors=scope.tensors.new_child())
        self.store(shared, body.initializer)
        scanned: list[Tensors] = []
        while len(scanned) < trips and _known(going, "condition"):
            if len(scanned) == MAX_TRIPS:
                raise Refusal(f"expected at most {MAX_TRIPS:,} trips, got more")
            trip = Tensor.constant(f"{node_name(node)}/{len(scanned)}", np.array(len(scanned)))
            again, *results = self._trip(node, len(scanned), (trip, going, *carried), shared)
            # ONNX ignores it then, and ONNX Runtime does not.
            if again is None or (condition is None and not _known(again, "condition")):
                raise Refusal("expected a body that asks to go on, since no condition is given")
            going, carried = again, results[: len(carried)]
            scanned.append(results[len(carried) :])
        return [*carried, *(self._stack(node, each, scope) for each in zip(*scanned, strict=True))]

    def _scan(self, node: onnx.NodeProto, inputs: Tensors, scope: Scope) -> Tensors:
        body = _subgraph(node, "body")
        settings = {item.name: attribute_value(item) for item in node.attribute}
        if scope.opset < 9:
            raise Refusal("expected opset 9 or later, where Scan has no batch axis")
        states = len(inputs) - settings.get("num_scan_inputs", 0)
        if not 0 <= states < len(inputs) == len(body.input) or len(body.output) < states:
            raise Refusal(f"expected a body that takes {len(inputs)} values, some of them scanned")

        def listed(name: str, count: int) -> Sequence[int]:
            if len(values := settings.get(f"scan_{name}") or [0] * count) != count:
                raise Refusal(f"expected {count} values in scan_{name}, got {len(values)}")
            return values

        carried, rows = inputs[:states], list(filter(None, inputs[states:]))
        axes, backwards = listed("input_axes", len(rows)), listed("input_directions", len(rows))
        lengths = {(row.shape[axis:] or (0,))[0] for row, axis in zip(rows, axes, strict=True)}
        if len(lengths) > 1 or not 0 < (trips := min(lengths)) <= MAX_TRIPS:
            raise Refusal(f"expected one length from 1 to {MAX_TRIPS:,}, got {sorted(lengths)}")
        shared = replace(scope, tensors=scope.tensors.new_child())
        self.store(shared, body.initializer)
        scanned: list[Tensors] = []
        for trip in range(trips):
            taken = (
                self._helper(
                    node,
                    "Gather",
                    [row, Tensor.constant("", np.array(~trip if back else trip))],
                    scope,
                    axis=axis,
                )
                for row, axis, back in zip(rows, axes, backwards, strict=True)
            )
            results = self._trip(node, trip, (*carried, *taken), shared)
            carried = results[:states]
            scanned.append(results[states:])
        count = len(scanned[0])
        columns = zip(*scanned, strict=True)
        ways = zip(
            columns, listed("output_axes", count), listed("output_directions", count), strict=True
        )
        stacked = (
            self._stack(node, parts[:: -1 if back else 1], scope, axis)
            for parts, axis, back in ways
        )
        return [*carried, *stacked]

    def _trip(self, node: onnx.NodeProto, number: int, given: Tensors, scope: Scope) -> Tensors:
        """The results of one pass through a loop's body."""
        body = _subgraph(node, "body")
        self.count += 1
        check_node_count(self.count)
        self._budget.inline(node_name(node), sum(each.ByteSize() for each in body.node))
        inner = replace(scope, tensors=scope.tensors.new_child())
        for value, tensor in zip(body.input, given, strict=True):
            if tensor is None:
                raise Refusal(f"expected a value for {value.name!r}, got none")
            self.define(inner, value.name, tensor)
        caller = onnx.NodeProto(name=f"{node_name(node)}/{number}", op_type=node.op_type)
        return self._inline(caller, body.node, [value.name for value in body.output], inner)

    def _stack(
        self, caller: onnx.NodeProto, parts: Tensors, scope: Scope, axis: int = 0
    ) -> Tensor | None:
        rows = [self._helper(caller, "Unsqueeze", [part], scope, axes=[axis]) for part in parts]
        return self._helper(caller, "Concat", rows, scope, axis=axis)

    def _helper(
        self, caller: onnx.NodeProto, op_type: str, inputs: Tensors, scope: Scope, **attributes: Any
    ) -> Tensor | None:
        """An operator of opset 11 that a loop implies."""
        names = [str(index) for index in range(len(inputs))]
        node = onnx.helper.make_node(op_type, names, [op_type], **attributes)
        inner = replace(scope, tensors=ChainMap(dict(zip(names, inputs, strict=True))), opset=11)
        own = onnx.NodeProto(name=f"{node_name(caller)}/step {self.count}")
        return self._inline(own, [node], [op_type], inner)[0]

    def _inline(
        self,
        caller: onnx.NodeProto,
        body: Sequence[onnx.NodeProto],
        wanted: list[str],
        scope: Scope,
    ) -> Tensors:
        if scope.depth == MAX_NESTING:
            raise ModelError(
                f"{caller.op_type!r} calls itself, or functions and branches nest more than "
                f"{MAX_NESTING} deep, which is the limit. Export the model with them inlined."
            )
        scope = replace(scope, prefix=f"{scope.prefix}{node_name(caller)}/", depth=scope.depth + 1)
        for node in needed_in_order(body, scope.tensors, filter(None, wanted)):
            try:
                self.translate(node, scope)
            except Refusal as refusal:
                text = f"inside it, {node_name(node)!r} ({node.op_type}): {refusal}"
                if isinstance(refusal, NeedsConstant):
                    raise type(refusal)(text, refusal.tensor) from None
                raise Refusal(text) from None
        return [scope.tensors.get(name) for name in wanted]


def _subgraph(node: onnx.NodeProto, name: str) -> onnx.GraphProto:
    found: list[onnx.GraphProto] = [item.g for item in node.attribute if item.name == name]
    if not found:
        raise Refusal(f"expected the attribute {name}, got none")
    return found[0]


def _known(tensor: Tensor | None, role: str) -> int:
    if tensor is None or tensor.value is None:
        raise NeedsConstant(f"expected a constant {role}, got one that depends on data", tensor)
    if tensor.size != 1:
        raise Refusal(f"expected one value as {role}, got {format_shape(tensor.shape)}")
    return int(tensor.value.astype(np.int64).item())


def _operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _read(
    node: onnx.NodeProto, inputs: Tensors, scope: Scope, folder: Folder, sizes: DataSizes
) -> tuple[Tensors, Source]:
    origin = Origin(scope.prefix + node_name(node), node.op_type, scope.prefix)
    try:
        attributes = {item.name: attribute_value(item) for item in node.attribute}
        source = Source(
            origin, scope.opset, list(inputs), list(node.output), attributes, folder.fold, sizes
        )
        read = OPERATORS[_operator_name(node)].read
        try:
            results = read(source)
        except NeedsFloat:
            if all(t.dtype != DOUBLE for t in inputs if t) or all(
                t.value is not None for t in inputs if t
            ):
                raise
            source = replace(source, inputs=list(inputs), nodes=[], warnings=[])
            results = _in_float32(source, read)
    except (ValueError, IndexError, ArithmeticError) as error:
        shapes = ", ".join(format_shape(tensor.shape) for tensor in inputs if tensor)
        raise Refusal(f"its attributes do not fit its inputs of {shapes} ({error})") from error
    if source.unread:
        raise Refusal(f"the attribute {', '.join(sorted(source.unread))} is not supported")
    for step in source.nodes:
        for tensor in step.outputs:
            check_size(tensor.shape, tensor.dtype)
    return [results] if isinstance(results, Tensor) else results, source


def _in_float32(source: Source, read: Reader) -> list[Tensor]:
    """For a node on doubles whose kernel has none."""
    source.warnings.append(f"{source.op_type} on doubles is computed in float32.")
    source.inputs = [
        source.folded(cast(source, x, FLOAT)) if x and x.dtype == DOUBLE else x
        for x in source.inputs
    ]
    results = read(source)
    results = [results] if isinstance(results, Tensor) else results
    return [cast(source, y, DOUBLE) if y.dtype == FLOAT else y for y in results]
