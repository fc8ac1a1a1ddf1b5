"""A float model from a list of nodes."""

from onnx import TensorProto, helper, numpy_helper


def make_model(nodes, inputs, outputs, constants):
    """Inputs and outputs are float shapes by name."""

    def declared(shapes):
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]

    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "net", declared(inputs), declared(outputs), tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
