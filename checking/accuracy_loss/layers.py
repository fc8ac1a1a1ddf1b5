"""The noise of each layer: all that its result carries, and the part that it adds itself."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

from edgeinfer.checking.accuracy_loss.counterparts import Counterparts
from edgeinfer.checking.accuracy_loss.float_model import FloatModel
from edgeinfer.checking.accuracy_loss.result import AccuracyLoss, LayerNoise
from edgeinfer.checking.parity.compare import alike
from edgeinfer.checking.parity.noise import EXACT_DB, snr_db
from edgeinfer.checking.reference.litert import oracle_for
from edgeinfer.checking.reference.structure import RESHAPES, activation_inputs
from edgeinfer.checking.runner import Inference
from edgeinfer.core.manifest import LayerInfo, Manifest
from edgeinfer.generator.frontend.order import node_name
from edgeinfer.generator.graph import Array, DType

_PASS_ON = RESHAPES | {"Transpose", "MaxPool", "Relu", "Clip"}
HALF_THE_POWER_DB = 3


@dataclass(frozen=True)
class _Stored:
    """What a layer wrote, as the float model would name and hold it."""

    layer: int
    name: str
    value: Array
    # As the device has it.
    source: str
    dtype: DType


class LayerTally:
    def __init__(self, manifest: Manifest, original: FloatModel, names: Counterparts) -> None:
        self._samples = 0
        self._manifest = manifest
        self._original = original
        self._names = names
        self._whole, self._stepwise = oracle_for(original.source), oracle_for(original.source)
        self._left_out = set(original.sorted)
        if manifest.options.get("calibration_method") == "mse" and manifest.options["calibration"]:
            # These are cut off where the activation is flat, so only its result tells the noise.
            rounded = {own for name, own in names.float_names.items() if name != own}
            self._left_out |= rounded & activation_inputs(original.model.graph)
        # By layer and tensor, for each sample: the ratio in all, alone, and by rounding alone.
        self._ratios: defaultdict[tuple[int, str], list[tuple[float, ...]]] = defaultdict(list)

    def add(self, inputs: Mapping[str, Array], inference: Inference) -> None:
        feeds = self._original.feeds(inputs)
        stored = list(self._stored(inference))
        right = self._whole.evaluate(feeds, [each.name for each in stored])
        stored = [each for each in stored if alike(each.value, right[each.name])]
        # A tensor may be stored as floats and again in 8 bits. Later layers read the latter.
        latest = {each.name: each.value for each in stored}
        rounded_feeds = {name: latest.get(name, value) for name, value in feeds.items()}
        before = self._stepwise.evaluate_stepwise(rounded_feeds, list(latest), latest) | feeds
        for each in stored:
            ideal = before[each.name]
            ratios = (
                snr_db(each.value, right[each.name]),
                snr_db(each.value, ideal),
                snr_db(self._names.rounded(each.source, each.dtype, ideal), ideal),
            )
            self._ratios[each.layer, each.name].append(ratios)
            before[each.name] = each.value
        self._samples += 1

    def _stored(self, inference: Inference) -> Iterator[_Stored]:
        seen = set()
        for index, tensors in enumerate(inference.layers):
            for name, value in tensors.items():
                float_name = self._names.float_names.get(name)
                if float_name and name not in seen and float_name not in self._left_out:
                    seen.add(name)
                    if (floats := self._names.as_float(name, value)) is not None:
                        yield _Stored(index, float_name, floats, name, value.dtype)

    def fill(self, loss: AccuracyLoss) -> None:
        """A layer with several results counts as the noisiest."""
        worst: dict[int, LayerNoise] = {}
        for (index, tensor), ratios in self._ratios.items():
            layer = self._manifest.layers[index]
            in_all, own, rounding = map(fmean, zip(*ratios, strict=True))
            # Keeping the layer alone in float would leave this noise where it is.
            is_rounding = rounding < min(own + HALF_THE_POWER_DB, EXACT_DB)
            if index not in worst or own < worst[index].own_snr_db:
                worst[index] = LayerNoise(
                    index=index,
                    name=layer.name,
                    operator=layer.operator,
                    precision=layer.precision,
                    snr_db=in_all,
                    own_snr_db=own,
                    keep_float=self._to_blame(layer, tensor if is_rounding else None),
                )
        loss.layer_samples, loss.layers = self._samples, list(worst.values())
        if missing := len(self._manifest.layers) - len(worst):
            loss.notes.append(
                f"{missing} of {len(self._manifest.layers)} layers only copy or sort, or write "
                "nothing that the float model has as floats. Any noise of theirs counts for the "
                "next layer."
            )

    def _to_blame(self, layer: LayerInfo, rounded: str | None) -> list[str]:
        """The layer's nodes, and those for whose sake the tensor `rounded` is 8-bit."""
        # ONNX Runtime's quantiser adds this to the name of a node that becomes a QLinear one.
        own = {*layer.nodes, *(name.removesuffix("_quant") for name in layer.nodes)}
        kept = self._manifest.options.get("keep_float") or ()
        carriers, names = {rounded}, []
        for node in self._original.model.graph.node:
            is_reader = not carriers.isdisjoint(node.input) and node.op_type != "Shape"
            if is_reader and node.op_type in _PASS_ON:
                carriers.update(node.output)
            if is_reader or node_name(node) in own:
                names.append(node_name(node))
        return [name for name in names if name not in kept]
