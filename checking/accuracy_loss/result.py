"""How far a device is from the float model. Ratios are means, in dB, over the samples."""

from pydantic import BaseModel, computed_field

from edgeinfer.checking.parity.noise import db_text
from edgeinfer.checking.parity.result import keep_float_setting

_COSTLIEST = 5
# Less noise than this is fp32's own rounding.
_AUDIBLE_DB = 100


class OutputNoise(BaseModel):
    """An output of mixed scales counts as its worst part."""

    name: str
    snr_db: float
    worst_sample_snr_db: float


class LayerNoise(BaseModel):
    index: int
    name: str
    operator: str
    precision: str
    # Against the float model, so with all that the layer inherits.
    snr_db: float
    # Against the float layer on the device's own inputs: the noise that this layer adds.
    own_snr_db: float
    # The float model's nodes to which that noise is due.
    keep_float: list[str]


class Recall(BaseModel):
    """The share of the samples that each model gets right."""

    samples: int
    device: float
    float_model: float | None


class ClassRecall(Recall):
    index: int
    label: str

    @property
    def loss(self) -> float:
        return (1 if self.float_model is None else self.float_model) - self.device


class BoxAgreement(BaseModel):
    """How many boxes each model finds, and how many pairs are of one object and class."""

    device: int
    float_model: int
    matched: int
    mean_iou: float | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share(self) -> float | None:
        """Of all their boxes, those that have a partner."""
        total = self.device + self.float_model
        return 2 * self.matched / total if total else None

    @property
    def text(self) -> str:
        overlap = "" if self.mean_iou is None else f", with a mean IoU of {self.mean_iou:.3f}"
        return (
            f"The device finds {self.device:,} boxes and the float model {self.float_model:,}; "
            f"{self.matched:,} match{overlap}."
        )


class MeanAveragePrecision(BaseModel):
    """From 0 to 1: over IoUs from 0.5 to 0.95, and at 0.5."""

    map50_95: float
    map50: float


class AccuracyLoss(BaseModel):
    precision: str
    # None for a model that came quantised, unless the user names its original.
    float_model: str | None
    came_quantised: bool = False
    # The nodes that the build kept in float already.
    kept_float: list[str] = []
    # The folder of samples, or None for the one input of the parity check.
    data: str | None = None
    samples: int = 0
    outputs: list[OutputNoise] = []
    # Layers are measured on a few of the samples.
    layer_samples: int = 0
    layers: list[LayerNoise] = []
    # Of a classifier: the share of the samples on which both models choose the same class.
    top1_agreement: float | None = None
    accuracy: Recall | None = None
    classes: list[ClassRecall] = []
    # Of a detector.
    box_agreement: BoxAgreement | None = None
    device_map: MeanAveragePrecision | None = None
    float_map: MeanAveragePrecision | None = None
    # For a model that edgeinfer quantised: the min_output_snr_db that would halve the noise.
    next_snr_db: int | None = None
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def costliest(self) -> list[LayerNoise]:
        audible = (layer for layer in self.layers if layer.own_snr_db < _AUDIBLE_DB)
        return sorted(audible, key=lambda layer: layer.own_snr_db)[:_COSTLIEST]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def keep_float(self) -> list[str]:
        return list(dict.fromkeys(name for layer in self.costliest for name in layer.keep_float))

    @property
    def remedy(self) -> tuple[str, str]:
        """For the costliest layers: what to do, and the text to paste."""
        if self.next_snr_db:
            return (
                "To have the build keep in float those whose noise reaches the outputs, set",
                f"min_output_snr_db = {self.next_snr_db}",
            )
        how = ", quantise the float model with edgeinfer and" if self.came_quantised else ","
        return f"To keep them in float{how} set", keep_float_setting(
            self.kept_float + self.keep_float
        )

    @property
    def snr_db(self) -> float | None:
        return min((output.snr_db for output in self.outputs), default=None)

    @property
    def conditions(self) -> str:
        against = f"Against {self.float_model}, on" if self.float_model else "On"
        if self.data is None:
            return f"{against} the inputs of the parity check."
        text = f"{against} {self.samples:,} sample{'s' * (self.samples != 1)} in {self.data}"
        few = 0 < self.layer_samples < self.samples
        return text + (f"; layers on {self.layer_samples} of them." if few else ".")

    @property
    def summary(self) -> str:
        figures = [] if self.snr_db is None else [f"signal to noise {db_text(self.snr_db)}"]
        if self.top1_agreement is not None:
            figures.append(f"top-1 agreement {self.top1_agreement:.2%}")
        engine = "LiteRT" if (self.float_model or "").endswith(".tflite") else "ONNX Runtime"
        reference = engine if self.precision == "fp32" else "float"
        if self.accuracy:
            before = self.accuracy.float_model
            against = "" if before is None else f" against {before:.2%} in {reference}"
            figures.append(f"accuracy {self.accuracy.device:.2%}{against}")
        if self.box_agreement and self.box_agreement.share is not None:
            figures.append(f"box agreement {self.box_agreement.share:.2%}")
        if self.device_map:
            exact = self.float_map
            against = f" against {exact.map50_95:.2%} in {reference}" if exact else ""
            figures.append(f"mAP {self.device_map.map50_95:.2%}{against}")
        title = "On your data" if self.precision == "fp32" else f"Accuracy loss of {self.precision}"
        return f"{title}: {', '.join(figures) or 'unknown'}."
