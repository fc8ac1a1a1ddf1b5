"""The schema of a bundle's manifest.json: all that the steps after a build know about it."""

import math
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, model_validator

from edgeinfer.core.decoding import TaskName
from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import Versioned, refuse_newer
from edgeinfer.core.preprocessing import Preprocessing

FORMAT_VERSION = 1


class TensorInfo(BaseModel):
    """A tensor as the ONNX model declares it; `dtype` is NumPy's name for the element type."""

    name: str
    # The largest, if it varies.
    shape: tuple[int, ...]
    dtype: str
    # If it varies: the least length of each axis, and its formula in the manifest's sizes.
    least_shape: tuple[int, ...] | None = None
    sizes: tuple[str, ...] | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


class StateInfo(BaseModel):
    """An output that the context keeps as the next value of an input."""

    input: TensorInfo
    output: TensorInfo


class SteeringInfo(BaseModel, frozen=True):
    """A size is `when_equal`, 0 or 1, if this input equals `value`, and otherwise the other."""

    input: str
    value: int
    when_equal: int

    def value_for(self, size: int) -> int:
        other = self.value - 1 if self.value > 0 else self.value + 1
        return self.value if size == self.when_equal else other

    def size_for(self, value: int) -> int:
        return self.when_equal if value == self.value else 1 - self.when_equal


class SizeInfo(BaseModel):
    """A size that varies."""

    name: str
    least: int
    most: int
    # "input", "state" or "data".
    given_by: str
    # For the choice of a branch, which is a size from data, if an input makes it.
    steered_by: SteeringInfo | None = None


class LayerInfo(BaseModel):
    """One kernel call, which may cover several ONNX nodes."""

    name: str
    operator: str
    kernel: str
    nodes: tuple[str, ...]
    inputs: tuple[TensorInfo, ...]
    # What a dump holds for this layer. A name that the model lacks is the generator's own.
    outputs: tuple[TensorInfo, ...]
    # At the largest sizes, and as a formula of them if it varies.
    flops: int
    flops_formula: str | None = None
    # In a branch: a formula that is 1 where the layer runs, and 0 elsewhere.
    taken: str | None = None
    bytes: int
    weight_bytes: int
    live_arena_bytes: int
    precision: str

    @model_validator(mode="before")
    @classmethod
    def _add_precision(cls, layer: Any) -> Any:
        """The first manifests gave it only as the first word of `kernel`."""
        if not isinstance(layer, dict) or "precision" in layer:
            return layer
        word = str(layer.get("kernel")).partition(" ")[0]
        return layer | {"precision": word if word in ("int8", "fp16") else "fp32"}


class WeightInfo(BaseModel):
    name: str
    shape: tuple[int, ...]
    dtype: str
    offset: int
    length: int


class TargetInfo(BaseModel):
    name: str
    architecture: str
    cpu_features: tuple[str, ...]
    emulator_cpu: str
    cores: int
    peak_gflops_per_core: float
    bandwidth_gb_s: float


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    edgeinfer_version: str
    model: str
    symbol_prefix: str
    source: str
    random_weights: bool = False
    target: TargetInfo
    precision: str = "fp32"
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    layers: tuple[LayerInfo, ...]
    weights: tuple[WeightInfo, ...]
    arena_bytes: int
    scratch_bytes_per_thread: int
    structure_hash: str
    # Compiled into the library, for the first input.
    preprocessing: Preprocessing | None = None
    labels: tuple[str, ...] = ()
    state: tuple[StateInfo, ...] = ()
    state_bytes: int = 0
    sizes: tuple[SizeInfo, ...] = ()
    # Sizes of the inputs at which the model runs: the greatest, the least, and seeded ones.
    sample_sizes: tuple[dict[str, int], ...] = ()
    # With a task, the library decodes the outputs too. `keypoints` counts each detection's.
    task: TaskName | None = None
    keypoints: int = 0
    # Over model, profile, tuning, options and edgeinfer's version: tells a stale bundle.
    build_key: str = ""
    # Over src/ and the choice of compiler: tells whether bin/ and lib/ can be kept.
    code_key: str = ""
    options: dict[str, Any] = {}
    # The files beside the source model that hold its tensors, which `build_key` covers too.
    external_data: tuple[str, ...] = ()
    # SHA-256 of manifest.json with this value blank: tells a hand edit.
    content_hash: str = ""
    # SHA-256 by path within the bundle.
    files: dict[str, str] = {}

    @property
    def varies(self) -> bool:
        return bool(self.sizes)

    def with_state_as_tensors(self) -> "Manifest":
        """The model's own inputs and outputs, which the runner's tensor files may hold too."""
        if all(each.input in self.inputs for each in self.state):
            return self
        inputs = (*self.inputs, *(each.input for each in self.state))
        outputs = (*self.outputs, *(each.output for each in self.state))
        return self.model_copy(update={"inputs": inputs, "outputs": outputs})


def read_manifest(bundle: Path) -> Manifest:
    path = bundle / "manifest.json"
    try:
        text = path.read_bytes()
        refuse_newer(Versioned.model_validate_json(text).format_version, FORMAT_VERSION, path)
        return Manifest.model_validate_json(text)
    except OSError as error:
        raise UsageError(
            f"{bundle} is not a bundle: cannot read manifest.json ({error.strerror}). "
            "`edgeinfer build` makes one."
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UsageError(
            f"{path} is damaged ({place}: {first['msg']}). Build the bundle again."
        ) from error
