"""A float or QDQ graph as TensorFlow's converter would have it: NHWC, with activations fused."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from benchmarks.cases import Case
from benchmarks.convert.tflite_writer import Encoding, Writer, save, schema
from benchmarks.peers import CHANNELS_LAST
from benchmarks.quantise import folded
from benchmarks.server import EngineFailed

_NHWC, _NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
# LiteRT's codes for fused activations, by their limits.
_RELU, _RELU6 = 1, 3
_ACTIVATIONS: dict[tuple[float, ...], int] = {(): _RELU, (0, 6): _RELU6}
_SIGMOID_ENCODING: Encoding = ((1 / 256,), -128)


def write_tflite(case: Case, folder: Path, same_padding: bool) -> None:
    if case.is_tflite:
        model = schema.ModelT.InitFromPackedBuf(case.model_path.read_bytes())
    else:
        source = onnx.load(case.model_path)
        source = source if case.is_quantised else folded(source)
        model = _Translation(onnx.shape_inference.infer_shapes(source).graph, same_padding).model
    save(model, folder / "model.tflite", allow_half=case.is_half)


@dataclass(frozen=True)
class _Value:
    index: int
    # In ONNX's order, whatever the tensor's own.
    shape: tuple[int, ...]
    is_nhwc: bool
    encoding: Encoding | None


class _Translation:
    def __init__(self, graph: onnx.GraphProto, same_padding: bool) -> None:
        self._same_padding, self._file = same_padding, Writer()
        self.model = self._file.model
        self._shapes = {
            value.name: tuple(size.dim_value for size in value.type.tensor_type.shape.dim)
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        self._constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        self._encodings: dict[str, Encoding] = {}
        self._values: dict[str, _Value] = {}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
            if node.op_type == "Constant":
                self._constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "DequantizeLinear" and node.input[0] in self._constants:
                self._constants[node.output[0]] = self._constants[node.input[0]]
                self._encodings[node.output[0]] = self._encoding(node)

        for declared in graph.input:
            if declared.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
                raise _unsupported("an input that is not float")
            shape = self._shapes[declared.name]
            value = self._values[declared.name] = self._new(shape, len(shape) == 4, None)
            self._file.graph.tensors[value.index].name = (
                CHANNELS_LAST * value.is_nhwc + declared.name
            )
            self._file.graph.inputs.append(value.index)
        for node in graph.node:
            if node.output[0] not in self._values and node.output[0] not in self._constants:
                self._translate(node)
        for declared in graph.output:
            value = self._encoded(self._input(declared.name, is_nhwc=False), None)
            self._file.graph.outputs.append(value.index)

    def _translate(self, node: NodeProto) -> None:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        kind, name, integers = node.op_type, node.output[0], self._file.integers
        is_nhwc = any(self._values[each].is_nhwc for each in node.input if each in self._values)
        if kind in ("Identity", "DequantizeLinear"):
            self._values[name] = self._input(node.input[0], is_nhwc)
        elif kind == "QuantizeLinear":
            source = self._input(node.input[0], is_nhwc)
            self._values[name] = self._encoded(source, self._encoding(node))
        elif kind == "Conv":
            self._convolution(node, attributes)
        elif kind == "Gemm" and attributes.get("transB"):
            self._dense(node)
        elif kind == "MaxPool":  # Zeros may pad it, which is right after a ReLU.
            side = attributes["kernel_shape"][0]
            source, fields = self._window(self._input(node.input[0], True), side, attributes)
            fields |= {"filterWidth": side, "filterHeight": side}
            self._move("MAX_POOL_2D", name, [source], [], "Pool2D", **fields)
        elif kind == "GlobalAveragePool":
            source = self._input(node.input[0], True)
            self._compute("MEAN", name, [source], [integers([1, 2])], "Reducer", keepDims=True)
        elif kind in _ARITHMETIC:
            sources = [self._input(each, is_nhwc) for each in node.input]
            self._compute(kind.upper(), name, sources, [], kind)
        elif kind == "Relu":
            self._compute("RELU", name, [self._input(node.input[0], is_nhwc)], [])
        elif kind == "HardSwish":
            self._compute("HARD_SWISH", name, [self._input(node.input[0], is_nhwc)], [])
        elif kind == "HardSigmoid":
            self._hard_sigmoid(name, self._input(node.input[0], is_nhwc), attributes)
        elif kind == "Sigmoid":
            self._to_shares("LOGISTIC", name, self._input(node.input[0], is_nhwc))
        elif kind == "Softmax":
            source = self._input(node.input[0], False)
            axis, last = attributes.get("axis", -1) % len(source.shape), len(source.shape) - 1
            order = [{axis: last, last: axis}.get(each, each) for each in range(last + 1)]
            self._to_shares("SOFTMAX", name, self._transposed(source, order), "Softmax", beta=1.0)
            self._values[name] = self._transposed(self._values[name], order)
        elif kind == "MatMul":
            sources = [self._input(each, False) for each in node.input]
            self._compute("BATCH_MATMUL", name, sources, [], "BatchMatMul")
        elif kind == "Concat":
            encoding = self._encoding_of(name)
            sources = [self._encoded(self._input(each, is_nhwc), encoding) for each in node.input]
            axis = _axis(attributes["axis"], sources[0])
            self._move("CONCATENATION", name, sources, [], "Concatenation", axis=axis)
        elif kind == "Split":
            source, start = self._input(node.input[0], is_nhwc), 0
            for part in node.output:
                self._slice(part, source, attributes.get("axis", 0), start)
                start += self._shapes[part][attributes.get("axis", 0)]
        elif kind == "Resize" and attributes.get("mode", b"nearest") == b"nearest":
            source, size = self._input(node.input[0], True), integers(self._shapes[name][2:])
            self._move("RESIZE_NEAREST_NEIGHBOR", name, [source], [size], "ResizeNearestNeighbor")
        elif kind in ("Reshape", "Flatten"):
            self._values[name] = self._reshaped(
                self._input(node.input[0], False), self._shapes[name]
            )
        elif kind == "Transpose":
            self._values[name] = self._transposed(
                self._input(node.input[0], False), attributes["perm"]
            )
        else:
            raise _unsupported(kind)

    def _convolution(self, node: NodeProto, attributes: dict[str, Any]) -> None:
        name, source, groups = (
            node.output[0],
            self._input(node.input[0], True),
            attributes.get("group", 1),
        )
        shape = self._constants[node.input[1]].shape
        if len(shape) != 4 or shape[2] != shape[3] or max(attributes.get("dilations", [1])) > 1:
            raise _unsupported("a dilated or oblong convolution")
        source, fields = self._window(source, shape[2], attributes)
        if len(node.input) > 2:
            bias = self._weights(node.input[2])
        elif source.encoding:
            scales = np.multiply(self._encodings[node.input[1]][0], source.encoding[0])
            bias = self._file.constant(np.zeros(shape[0], np.int32), (tuple(scales), 0))
        else:
            bias = self._file.constant(np.zeros(shape[0], np.float32))
        if 1 < groups == shape[0] == source.shape[1]:
            weights = [self._weights(node.input[1], (1, 2, 3, 0)), bias]
            fields["depthMultiplier"] = 1
            self._compute("DEPTHWISE_CONV_2D", name, [source], weights, "DepthwiseConv2D", **fields)
        else:
            weights = [self._weights(node.input[1], _NHWC), bias]
            self._compute("CONV_2D", name, [source], weights, "Conv2D", **fields)

    def _dense(self, node: NodeProto) -> None:
        """Where the result stays in float, LiteRT takes int8 weights with a float bias."""
        name, weights = node.output[0], [self._weights(node.input[1])]
        activation = self._sole_reader(name, "Relu", "Clip")
        is_int8 = self._encoding_of(activation.output[0] if activation else name)
        for bias in node.input[2:]:
            if bias in self._encodings and not is_int8:
                values = self._constants[bias] * np.array(self._encodings[bias][0])
                weights.append(self._file.constant(values.astype(np.float32)))
            else:
                weights.append(self._weights(bias))
        source = self._input(node.input[0], False)
        self._compute("FULLY_CONNECTED", name, [source], weights, "FullyConnected")

    def _hard_sigmoid(self, name: str, source: _Value, attributes: dict[str, Any]) -> None:
        """A ReLU6 between two scalings, in float: it gates one number for each channel."""
        slope, offset = attributes.get("alpha", 0.2), attributes.get("beta", 0.5)
        value = self._encoded(source, None)
        for kind, number, limits in [
            ("Mul", 6 * slope, 0),
            ("Add", 6 * offset, _RELU6),
            ("Mul", 1 / 6, 0),
        ]:
            rest = [self._file.constant(np.array([number], np.float32))]
            self._emit(
                kind.upper(), name, None, [value], rest, kind, fusedActivationFunction=limits
            )
            value = self._values[name]

    def _window(
        self, source: _Value, kernel: int, attributes: dict[str, Any]
    ) -> tuple[_Value, dict[str, Any]]:
        """SAME where that is equal, or was asked for. Otherwise a PAD, which XNNPACK may fold."""
        pad, stride = attributes.get("pads", [0])[0], attributes.get("strides", [1])[0]
        fields = {"strideW": stride, "strideH": stride, "padding": schema.Padding.VALID}
        if (stride == 1 or self._same_padding) and 2 * pad + 1 == kernel:
            fields["padding"] = schema.Padding.SAME
        elif pad:
            batch, channels, height, width = source.shape
            padded = self._new(
                (batch, channels, height + 2 * pad, width + 2 * pad), True, source.encoding
            )
            amounts = self._file.integers([[0, 0], [pad, pad], [pad, pad], [0, 0]])
            self._file.operator("PAD", [source.index, amounts], padded.index)
            source = padded
        return source, fields

    def _compute(
        self,
        code: str,
        name: str,
        sources: list[_Value],
        rest: list[int],
        options: str = "",
        **fields: Any,
    ) -> None:
        """With the activation that follows; in int8 if it is quantised on both sides."""
        activation = self._sole_reader(name, "Relu", "Clip")
        if activation and code in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD"):
            limits = tuple(float(self._constants[limit]) for limit in activation.input[1:] if limit)
            if limits in _ACTIVATIONS:
                fields["fusedActivationFunction"], name = _ACTIVATIONS[limits], activation.output[0]
        encoding = self._encoding_of(name) if all(each.encoding for each in sources) else None
        if not encoding:
            sources = [self._encoded(each, None) for each in sources]
        self._emit(code, name, encoding, sources, rest, options, **fields)

    def _move(
        self,
        code: str,
        name: str,
        sources: list[_Value],
        rest: list[int],
        options: str = "",
        **fields: Any,
    ) -> None:
        self._emit(code, name, sources[0].encoding, sources, rest, options, **fields)

    def _to_shares(
        self, code: str, name: str, source: _Value, options: str = "", **fields: Any
    ) -> None:
        """LiteRT fixes the encoding of values from 0 to 1, and that replaces the model's."""
        result = self._new(source.shape, source.is_nhwc, source.encoding and _SIGMOID_ENCODING)
        self._file.operator(code, [source.index], result.index, options, **fields)
        self._values[name] = result
        quantise = self._sole_reader(name, "QuantizeLinear")
        if quantise and source.encoding and code == "LOGISTIC":
            self._values[quantise.output[0]] = result

    def _emit(
        self,
        code: str,
        name: str,
        encoding: Encoding | None,
        sources: list[_Value],
        rest: list[int],
        options: str,
        **fields: Any,
    ) -> None:
        result = self._values[name] = self._new(self._shapes[name], sources[0].is_nhwc, encoding)
        inputs = [each.index for each in sources] + rest
        self._file.operator(code, inputs, result.index, options, **fields)

    def _slice(self, name: str, source: _Value, axis: int, start: int) -> None:
        starts = [start * (each == _axis(axis, source)) for each in range(len(source.shape))]
        sizes = _stored(self._shapes[name], source.is_nhwc)
        self._move(
            "SLICE", name, [source], [self._file.integers(starts), self._file.integers(sizes)]
        )

    def _input(self, name: str, is_nhwc: bool) -> _Value:
        if name in self._constants:
            data, encoding = self._constants[name], self._encodings.get(name)
            if is_nhwc:
                data = data.reshape((1,) * (4 - data.ndim) + data.shape)
            index = self._file.constant(data.transpose(_NHWC) if is_nhwc else data, encoding)
            return _Value(index, data.shape, is_nhwc, encoding)
        value = self._values[name]
        if value.is_nhwc == is_nhwc:
            return value
        if len(value.shape) != 4:
            raise _unsupported("broadcasting between ranks")
        stored = replace(value, shape=_stored(value.shape, value.is_nhwc), is_nhwc=False)
        if value.shape[2:] == (1, 1):
            moved = self._reshaped(stored, _stored(value.shape, is_nhwc))
        else:
            moved = self._transposed(stored, _NHWC if is_nhwc else _NCHW)
        return replace(moved, shape=value.shape, is_nhwc=is_nhwc)

    def _weights(self, name: str, order: tuple[int, ...] = ()) -> int:
        data = self._constants[name].transpose(order) if order else self._constants[name]
        return self._file.constant(data, self._encodings.get(name), order.index(0) if order else 0)

    def _reshaped(self, source: _Value, shape: tuple[int, ...]) -> _Value:
        result = self._new(shape, False, source.encoding)
        self._file.operator("RESHAPE", [source.index, self._file.integers(shape)], result.index)
        return result

    def _transposed(self, source: _Value, order: Sequence[int]) -> _Value:
        if list(order) == sorted(order):
            return source
        result = self._new(tuple(source.shape[axis] for axis in order), False, source.encoding)
        self._file.operator("TRANSPOSE", [source.index, self._file.integers(order)], result.index)
        return result

    def _encoded(self, source: _Value, encoding: Encoding | None) -> _Value:
        if source.encoding == encoding:
            return source
        result = self._new(source.shape, source.is_nhwc, encoding)
        self._file.operator("QUANTIZE" if encoding else "DEQUANTIZE", [source.index], result.index)
        return result

    def _new(self, shape: tuple[int, ...], is_nhwc: bool, encoding: Encoding | None) -> _Value:
        return _Value(
            self._file.tensor(_stored(shape, is_nhwc), encoding), shape, is_nhwc, encoding
        )

    def _sole_reader(self, name: str, *kinds: str) -> NodeProto | None:
        readers = self._readers[name]
        return readers[0] if len(readers) == 1 and readers[0].op_type in kinds else None

    def _encoding_of(self, name: str) -> Encoding | None:
        quantise = self._sole_reader(name, "QuantizeLinear")
        return self._encoding(quantise) if quantise else None

    def _encoding(self, node: NodeProto) -> Encoding:
        """Unsigned activations become signed ones of the same values."""
        zero = self._constants[node.input[2]] if len(node.input) > 2 else np.zeros(1, np.int8)
        if zero.dtype == np.uint8 and node.input[0] in self._constants:
            raise _unsupported("unsigned weights")
        scales = tuple(np.ravel(self._constants[node.input[1]]).tolist())
        return scales, int(zero.flat[0]) - 128 * (zero.dtype == np.uint8)


def _stored(shape: tuple[int, ...], is_nhwc: bool) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in _NHWC) if is_nhwc else shape


def _axis(axis: int, value: _Value) -> int:
    return _NHWC.index(axis % 4) if value.is_nhwc else axis % len(value.shape)


def _unsupported(what: str) -> EngineFailed:
    return EngineFailed(f"the conversion to TFLite lacks {what}; race a .tflite file of the model")
