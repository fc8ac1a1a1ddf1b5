"""What a parity check found. Every number is finite, so that it survives JSON."""

import json

from pydantic import BaseModel, Field

from edgeinfer.checking.parity.limits import BY_LAYER, Limits
from edgeinfer.checking.parity.noise import db_text
from edgeinfer.core.sizes import sizes_text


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
    # Where the fp16 rule applies: that of the worst part.
    snr_db: float | None = None
    # Where the int8 rule applies: the largest error, in quantisation steps.
    steps: int | None = None
    # Why it failed, or empty.
    problem: str = ""
    # Why it passed although it is outside its budget, or empty.
    evidence: str = ""
    # False if its shape or type is not the reference's. The figures above are then 0.
    is_comparable: bool = True

    @property
    def error_text(self) -> str:
        """The figure that its rule looks at."""
        if not self.is_comparable:
            return "wrong shape or type"
        if self.steps is not None:
            return f"{self.steps} step{'s' * (self.steps != 1)}"
        return f"{self.max_abs_error:.1e}" if self.snr_db is None else db_text(self.snr_db)

    @property
    def figures(self) -> tuple[str, str, str]:
        """The mean error, the cosine and the budget used."""
        if not self.is_comparable:
            return "-", "-", "-"
        return f"{self.mean_abs_error:.1e}", f"{self.cosine:.7f}", f"{self.budget_used:.1%}"


class LayerParity(BaseModel):
    index: int
    name: str
    operator: str
    # Empty when the ONNX model has no tensor to compare this layer's results with.
    tensors: list[TensorParity]
    # The relative error rose tenfold from the layer's inputs, to above 1e-5. In fp16: it is the
    # noisiest layer, and either it or an output is under the ratio.
    jumped: bool = False

    @property
    def passed(self) -> bool:
        return all(tensor.passed for tensor in self.tensors)

    @property
    def worst(self) -> TensorParity | None:
        return max(self.tensors, key=lambda t: (not t.passed, t.budget_used), default=None)


class ParityResult(Limits):
    passed: bool
    max_abs_error: float
    precision: str = "fp32"
    # The engine that gave the expected values, and where the inputs came from.
    reference: str
    inputs: str
    outputs: list[TensorParity]
    layers: list[LayerParity] = Field(default_factory=list)
    # The name of the first layer that breaks its budget or whose error jumps.
    first_bad_layer: str | None = None
    # In fp16, the `keep_float` that would take that layer out of half precision.
    keep_float: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    # Where sizes vary: those of these figures, and all that were checked.
    sizes: dict[str, int] = Field(default_factory=dict)
    sizes_checked: list[dict[str, int]] = Field(default_factory=list)

    @property
    def error_heading(self) -> str:
        return "Signal to noise" if self.precision.startswith("fp16") else "Largest error"

    @property
    def conditions(self) -> str:
        rule = {
            "fp16": f"with at least {self.min_snr_db:g} dB of signal to noise in each output",
            "fp16-fast": f"each layer on the device's own inputs to it, with at least "
            f"{self.min_snr_db:g} dB of signal to noise",
            "int8": f"each layer on the device's own inputs to it, within {self.max_steps} "
            f"step{'s' * (self.max_steps != 1)} if 8-bit and tolerance {self.tolerance:g} if float",
        }.get(self.precision, f"with tolerance {self.tolerance:g}")
        text = f"Against {self.reference}, on {self.inputs} inputs, {rule}."
        if self.sizes:
            text += f" At {sizes_text(self.sizes)}."
        if others := [sizes_text(each) for each in self.sizes_checked if each != self.sizes]:
            text += f" It passed at {'; '.join(others)}."
        return text

    @property
    def error_text(self) -> str:
        """The figure that the precision's rule looks at."""
        if unlike := next((each for each in self.outputs if not each.is_comparable), None):
            return unlike.error_text
        tensors = [tensor for layer in self.layers for tensor in layer.tensors]
        judged = self.outputs + tensors if self.precision in BY_LAYER else self.outputs
        ratios = [each.snr_db for each in judged if each.snr_db is not None]
        stepped = [each for each in tensors if each.steps is not None]
        if stepped:
            return max(stepped, key=lambda each: each.steps or 0).error_text
        return db_text(min(ratios)) if ratios else f"{self.max_abs_error:.2g}"

    @property
    def summary(self) -> str:
        """One sentence or two, fit for an error message."""
        failed = [output for output in self.outputs if not output.passed]
        if failed:
            text = f"Parity failed: output {failed[0].name!r} {failed[0].problem}."
        elif not self.passed:
            text = "Parity failed inside the model"
            text += "." if self.precision in BY_LAYER else ", although the outputs agree."
        elif self.precision == "fp16" and any(each.snr_db is not None for each in self.outputs):
            text = f"Parity passed: signal to noise {self.error_text}."
        elif self.precision == "fp16-fast":
            text = f"Parity passed: the noisiest layer has {self.error_text}."
        elif self.precision == "int8":
            text = f"Parity passed: largest error of a layer {self.error_text}."
        else:
            used = max((output.budget_used for output in self.outputs), default=0.0)
            text = f"Parity passed: largest error {self.max_abs_error:.2g}, {used:.1%} of budget."
        if self.passed:
            text += self._evidence_text()
        elif self.sizes:
            text += f" That is at {sizes_text(self.sizes)}."
        layer = next((each for each in self.layers if each.jumped or not each.passed), None)
        if layer is None or layer.worst is None:
            return text
        what = layer.worst.problem or f"jumps to {layer.worst.relative_error:.2g} relative error"
        which = "first suspect" if layer.passed else "first bad"
        if layer.passed and layer.worst.snr_db is not None:
            which, what = "noisiest", f"has {layer.worst.error_text} on the layer's own inputs"
        text += (
            f" The {which} layer is {layer.name!r} ({layer.operator}): {layer.worst.name!r} {what}."
        )
        if self.keep_float:
            text += f" To compute it in fp32, set {keep_float_setting(self.keep_float)}."
        return text

    def _evidence_text(self) -> str:
        tensors = [*self.outputs, *(tensor for layer in self.layers for tensor in layer.tensors)]
        excused = {each.name: each for each in tensors if each.evidence}
        if not excused:
            return ""
        first, *others = excused.values()
        text = f" {first.name!r} is outside its budget, and passes on evidence: {first.evidence}."
        return text + (f" Other tensors that pass on evidence: {len(others)}." if others else "")


def keep_float_setting(nodes: list[str]) -> str:
    """As edgeinfer.toml takes it."""
    return f"keep_float = {json.dumps(nodes, ensure_ascii=False)}"
