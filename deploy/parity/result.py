"""What a parity check found. Every number is finite, so that it survives JSON."""

from pydantic import BaseModel


class TensorParity(BaseModel):
    """Errors are over the elements that are finite on both sides."""

    name: str
    passed: bool
    max_abs_error: float
    mean_abs_error: float
    # The largest error over the magnitude that it is judged at.
    relative_error: float
    # The largest error over what is allowed there; above 1 fails.
    budget_used: float
    cosine: float
    # Why it failed, or empty.
    problem: str = ""


class LayerParity(BaseModel):
    index: int
    name: str
    operator: str
    # Empty when the ONNX model has no tensor to compare this layer's results with.
    tensors: list[TensorParity]
    # The relative error rose tenfold from the layer's inputs, to above 1e-5.
    jumped: bool = False

    @property
    def passed(self) -> bool:
        return all(tensor.passed for tensor in self.tensors)

    @property
    def worst(self) -> TensorParity | None:
        return max(self.tensors, key=lambda t: (not t.passed, t.budget_used), default=None)


class ParityResult(BaseModel):
    passed: bool
    max_abs_error: float
    tolerance: float
    # The engine that gave the expected values, and where the inputs came from.
    reference: str
    inputs: str
    outputs: list[TensorParity]
    layers: list[LayerParity] = []
    # The name of the first layer that breaks its budget or whose error jumps.
    first_bad_layer: str | None = None
    notes: list[str] = []

    @property
    def summary(self) -> str:
        """One sentence or two, fit for an error message."""
        failed = [output for output in self.outputs if not output.passed]
        if failed:
            text = f"Parity failed: output {failed[0].name!r} {failed[0].problem}."
        elif not self.passed:
            text = "Parity failed inside the model, although the outputs agree."
        else:
            used = max((output.budget_used for output in self.outputs), default=0.0)
            text = f"Parity passed: largest error {self.max_abs_error:.2g}, {used:.1%} of budget."
        layer = next((each for each in self.layers if each.jumped or not each.passed), None)
        if layer is None or layer.worst is None:
            return text
        what = layer.worst.problem or f"jumps to {layer.worst.relative_error:.2g} relative error"
        return (
            f"{text} The first {'suspect' if layer.passed else 'bad'} layer is {layer.name!r} "
            f"({layer.operator}): {layer.worst.name!r} {what}."
        )
