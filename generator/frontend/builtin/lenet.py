"""LeNet-5 as it is written today, with ReLU and max pooling."""

from edgeinfer.generator.frontend.builtin.network import Network, Value


def lenet5(net: Network, x: Value) -> dict[str, Value]:
    x = net.relu(net.conv(x, "conv1", 6, 5, padding=2, bias=True), "relu1")
    x = net.max_pool(x, "pool1", 2, stride=2)
    x = net.relu(net.conv(x, "conv2", 16, 5, padding=0, bias=True), "relu2")
    x = net.flatten(net.max_pool(x, "pool2", 2, stride=2), "flatten")
    x = net.relu(net.linear(x, "fc1", 120), "relu3")
    x = net.relu(net.linear(x, "fc2", 84), "relu4")
    x = net.linear(x, "fc3", net.classes("fc3", 10))
    return {"probabilities": net.softmax(x, "softmax")}
