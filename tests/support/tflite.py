"""Writes TFLite files with the schema's builder, and checks bundles of them against LiteRT."""

import shutil

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from edgeinfer.checking.parity import check_parity
from edgeinfer.generator.frontend.tflite.importer import import_tflite
from edgeinfer.generator.frontend.tflite.load import load_tflite
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.pipeline import compile_graph
from edgeinfer.profiles import load_profile
from tests.support.compiled import compile_program
from tests.support.measured import here

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6


class Net:
    """Tensors are indices. `steps` are a scale and a zero point, or lists of them and an axis."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        # Begins the names of tensors, so that a failure names its case.
        self.label = "t"

    def tensor(self, shape=(), dtype="float32", steps=None, name=None):
        table = schema.TensorT()
        table.name = f"{self.label} {len(self.graph.tensors)}" if name is None else name
        table.shape, table.type = list(shape), getattr(schema.TensorType, dtype.upper())
        if steps:
            table.quantization = schema.QuantizationParametersT()
            table.quantization.scale = np.ravel(steps[0]).tolist()
            table.quantization.zeroPoint = np.broadcast_to(steps[1], np.size(steps[0])).tolist()
            table.quantization.quantizedDimension = steps[2] if len(steps) > 2 else 0
        self.graph.tensors.append(table)
        return len(self.graph.tensors) - 1

    def input(self, *shape, dtype="float32", steps=None, name=None):
        self.graph.inputs.append(self.tensor(shape, dtype, steps, name))
        return self.graph.inputs[-1]

    def constant(self, value, steps=None):
        """Python's numbers become int32 and float32."""
        if not isinstance(value, np.ndarray):
            value = np.asarray(value)
            value = value.astype(np.int32 if value.dtype.kind == "i" else np.float32)
        index = self.tensor(value.shape, value.dtype.name, steps)
        self.graph.tensors[index].buffer = self.buffer(value.tobytes())
        return index

    def buffer(self, data):
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(data, np.uint8)
        return len(self.model.buffers) - 1

    def weights(self, *shape, dtype="float32", steps=None):
        if dtype.startswith("float"):
            return self.constant((self.random.normal(size=shape) / 3).astype(dtype))
        least = 0 if dtype == "uint8" else -127
        return self.constant(self.random.integers(least, least + 255, shape).astype(dtype), steps)

    def steps(self, index):
        given = self.graph.tensors[index].quantization
        return given and (given.scale, given.zeroPoint)

    def op(self, kind, *inputs, options=None, custom=None, count=1, like=0, to=None, **fields):
        """Results are as the input at `like`, or else have the shape, type and steps in `to`.

        Lists among the inputs become constants, and `fields` go into the table named `options`.
        """
        table, code = schema.OperatorT(), schema.OperatorCodeT()
        table.inputs = [
            -1 if each is None else each if isinstance(each, int) else self.constant(each)
            for each in inputs
        ]
        if to is None:
            model = table.inputs[like]
            dtype = self.graph.tensors[model].type
            name = next(name for name, number in vars(schema.TensorType).items() if number == dtype)
            to = [((), name, self.steps(model))] * count
        table.outputs = [self.tensor(*each) for each in (to if isinstance(to, list) else [to])]
        code.builtinCode = getattr(schema.BuiltinOperator, "CUSTOM" if custom else kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        # LiteRT has no first version of this one.
        code.version = 1 + (kind == "BROADCAST_TO")
        if custom:
            code.customCode, table.customOptions = kind, list(custom)
        if options:
            table.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            table.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        table.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(table)
        return table.outputs[0] if len(table.outputs) == 1 else table.outputs

    def conv(self, x, weights, bias=None, stride=1, padding=SAME, kind="CONV_2D", **more):
        options = "Conv2D" if kind == "CONV_2D" else "DepthwiseConv2D"
        window = {"strideH": stride, "strideW": stride, "padding": padding} | more
        return self.op(kind, x, weights, bias, options=options, **window)

    def save(self, path):
        """If no outputs are named, they are all results that nothing reads."""
        operators = self.graph.operators
        read = {index for each in operators for index in each.inputs}
        loose = [index for each in operators for index in each.outputs if index not in read]
        self.graph.outputs = self.graph.outputs or loose
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def interpreter_of(path, delegate=False):
    resolver = OpResolverType["BUILTIN" if delegate else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    return interpreter


def litert_outputs(path, feeds, delegate=False):
    """Of the whole file, with none of edgeinfer's code."""
    interpreter = interpreter_of(path, delegate)
    for each in interpreter.get_input_details():
        interpreter.set_tensor(each["index"], feeds[each["name"]])
    interpreter.invoke()
    return {d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()}


def plan_tflite(path, target="native", options=None, **import_options):
    graph = import_tflite(load_tflite(path), **import_options)
    return compile_graph(graph, load_profile(target), options or PlanOptions())


def compile_tflite(path, target="native", **options):
    return compile_program(plan_tflite(path, target, **options))


def parity_of(compiled, reference, **arguments):
    """Layer by layer, against the file at `reference`."""
    (compiled.directory / "reference").mkdir(exist_ok=True)
    shutil.copyfile(reference, compiled.directory / "reference" / "model.tflite")
    with here(compiled.directory) as runner:
        return check_parity(runner, layers=True, **arguments)


def problems(result):
    tensors = [*result.outputs, *(tensor for layer in result.layers for tensor in layer.tensors)]
    return {tensor.name: tensor.problem for tensor in tensors if not tensor.passed}
