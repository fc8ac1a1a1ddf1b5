"""The published files, how each is built, and the inputs that are timed."""

import json
import tempfile
import tomllib
import wave
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks.peers import Arrays
from benchmarks.varying import programs
from edgeinfer.checking.reference.exact_gemm import make_gemms_exact
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.progress import SILENT
from edgeinfer.generator.frontend.builtin.hub import fetch
from edgeinfer.generator.onnx_runtime import open_session

_MOST_TOKENS = 256
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "The quick brown fox jumps over the lazy dog, and then runs back into the forest."
_PHONEMES = (
    "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɹˈʌnz bˈæk ˌɪntʊ ðə fˈɔːɹɪst."
)


@dataclass(frozen=True)
class Part:
    """One network. Workloads share the bundles of parts that have one name."""

    name: str
    model: Path
    options: Mapping[str, Any]

    def for_onnxruntime(self) -> onnx.ModelProto:
        """Without the outputs that our build leaves out, so that it need not keep them either."""
        model = onnx.load(self.model)
        if wanted := self.options.get("cut_at"):
            names = (each.name for each in model.graph.output)
            unwanted = {n for n in names if n not in wanted and not n.startswith("present")}
            _drop_outputs(model.graph, unwanted)
        return model


def _drop_outputs(graph: onnx.GraphProto, names: set[str]) -> None:
    for value in [each for each in graph.output if each.name in names]:
        graph.output.remove(value)
    for node in (each for each in graph.node if each.op_type == "If"):
        for index in reversed([i for i, name in enumerate(node.output) if name in names]):
            del node.output[index]
            for branch in node.attribute:
                del branch.g.output[index]


@dataclass(frozen=True)
class Workload:
    program: programs.Program
    parts: list[Part]
    inputs: Arrays
    is_quantised: bool = False
    # The same networks, built for the sizes of these inputs alone.
    fixed: list[Part] | None = None
    # Whether right engines differ by more than parity's budget.
    amplifies_rounding: bool = False
    # The float original, where roundings compound so far that right engines are measured from it.
    original: "Workload | None" = None

    def expected(self) -> Arrays:
        """From ONNX Runtime with its optimiser off."""
        networks = []
        for part in self.parts:
            make_gemms_exact((model := part.for_onnxruntime()).graph)
            networks.append(programs.Session(open_session(model)))
        return self.program(networks, self.inputs)

    def in_float64(self) -> Arrays:
        (part,) = self.parts
        model = part.for_onnxruntime()
        names = [each.name for each in model.graph.output]

        def network(feeds: programs.Tensors) -> programs.Tensors:
            values = Oracle(model).evaluate_in_float64(feeds, names)
            return {name: values[name] for name in names}

        return self.program([network], self.inputs)


def _published(repository: str, stem: str, is_quantised: bool, **options: Any) -> Part:
    name = stem + "_quantized" * is_quantised
    model = fetch(repository, f"onnx/{name}.onnx", SILENT)
    return Part(f"{repository.partition('/')[2]}-{name}", model, options)


def _minilm(tokens: int, is_quantised: bool) -> Workload:
    shapes = {"input_ids": f"1x1..{_MOST_TOKENS}"}
    part = _published("Xenova/all-MiniLM-L6-v2", "model", is_quantised, shapes=shapes)
    fixed = Part(f"{part.name}-{tokens}", part.model, {"shapes": {"input_ids": (1, tokens)}})
    ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    inputs = [ids, np.ones_like(ids), np.zeros_like(ids)]
    is_compared = tokens in (_MOST_TOKENS // 8, _MOST_TOKENS)
    return Workload(
        programs.embed,
        [part],
        inputs,
        is_quantised,
        [fixed] if is_compared else None,
        original=_minilm(tokens, is_quantised=False) if is_quantised else None,
    )


def _voice_settings() -> Any:
    return json.loads(fetch("rhasspy/piper-voices", f"{_VOICE}.json", SILENT).read_bytes())


def _piper() -> Workload:
    """Its noise is drawn and then scaled by zero, so that the engines' outputs can be compared."""
    numbers = _voice_settings()["phoneme_id_map"]
    ids = np.array([[number for each in f"^_{'_'.join(_PHONEMES)}_$" for number in numbers[each]]])
    options = {"shapes": {"input": "1x1..256"}, "bounds": {"/Range": 1024}}
    part = Part("piper", fetch("rhasspy/piper-voices", _VOICE, SILENT), options)
    inputs = [ids, np.array([ids.size]), np.array([0, 1, 0], np.float32)]
    return Workload(programs.speak, [part], inputs, amplifies_rounding=True)


def _whisper(is_quantised: bool) -> Workload:
    """It transcribes Piper's sentence."""
    (speech,) = _piper().expected()
    with tempfile.NamedTemporaryFile() as file:
        with wave.open(file.name, "wb") as sound:
            sound.setparams((1, 2, _voice_settings()["audio"]["sample_rate"], 0, "NONE", ""))
            sound.writeframes((speech * 32767).astype("<i2").tobytes())
        features = programs.EXAMPLE["log_mel"](programs.EXAMPLE["read_wav"](file.name))
    settings = tomllib.loads((programs.EXAMPLE_FOLDER / "edgeinfer.toml").read_text())["models"]
    parts = []
    for name, stem in (("encoder", "encoder_model"), ("decoder", "decoder_model_merged")):
        given = settings[f"whisper_{name}"]
        options = {key: given[key] for key in ("shapes", "cut_at", "state") if key in given}
        parts.append(_published("Xenova/whisper-tiny", stem, is_quantised, **options))
    return Workload(programs.transcribe, parts, [features], is_quantised)


_PRECISIONS = {"": False, "-int8": True}
_TEXT = {
    f"minilm-ranged-{tokens}{ending}": partial(_minilm, tokens, is_quantised)
    for ending, is_quantised in _PRECISIONS.items()
    for tokens in (8, 32, 128, _MOST_TOKENS)
}
_SPEECH: dict[str, Callable[[], Workload]] = {
    "piper": _piper,
    **{f"whisper{ending}": partial(_whisper, each) for ending, each in _PRECISIONS.items()},
}
WORKLOADS: dict[str, Callable[[], Workload]] = {**_TEXT, **_SPEECH}
GROUPS = {"text": list(_TEXT), "speech": list(_SPEECH)}

WORKLOAD_HELP = f"""`text` is {", ".join(_TEXT)}: one bundle for 1 to {_MOST_TOKENS} tokens, at that
many. At {_MOST_TOKENS // 8} and {_MOST_TOKENS}, the baseline is a bundle for that size alone.
`speech` is {", ".join(_SPEECH)}. Both groups race ONNX Runtime, on the files as published."""
