"""Writes small convolutional ONNX models with seeded weights that keep variance alive."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, shape_inference


class ConvNet:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.channels = [], [], [], {}

    def input(self, *shape):
        name = f"input{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        self.channels[name] = shape[1]
        return name

    def constant(self, value):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def op(self, op_type, *inputs, **attributes):
        name = f"{op_type.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name=name, **attributes))
        self.channels[name] = self.channels.get(inputs[0])
        return name

    def conv(self, x, channels, kernel=1, stride=1, group=1, **attributes):
        kernel = (kernel, kernel) if isinstance(kernel, int) else kernel
        shape = (channels, self.channels[x] // group, *kernel)
        weights = self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
        attributes.setdefault("strides", [stride, stride])
        bias = self.constant(self.random.normal(size=channels))
        name = self.op("Conv", x, self.constant(weights), bias, group=group, **attributes)
        self.channels[name] = channels
        return name

    def norm(self, x, epsilon=1e-5):
        values = self.random.uniform(0.5, 1.5, (4, self.channels[x]))
        return self.op("BatchNormalization", x, *map(self.constant, values), epsilon=epsilon)

    def relu(self, x):
        return self.op("Relu", x)

    def relu6(self, x):
        return self.op("Clip", x, self.constant(0), self.constant(6))

    def model(self, *outputs):
        declared = [helper.make_tensor_value_info(o, TensorProto.FLOAT, None) for o in outputs]
        graph = helper.make_graph(self.nodes, "net", self.inputs, declared, self.constants)
        opsets = [helper.make_opsetid("", 17)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return shape_inference.infer_shapes(model)
