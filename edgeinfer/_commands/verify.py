"""edgeinfer verify"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgeinfer._commands import _measuring
from edgeinfer._commands._accuracy_loss import print_accuracy_loss
from edgeinfer._commands._common_flags import (
    json_option,
)
from edgeinfer._console import TerminalProgress, print_table, print_text

if TYPE_CHECKING:
    from edgeinfer.checking.parity.result import ParityResult, TensorParity

_FIGURES = ("mean error", "cosine", "budget used")


@click.command("verify")
@_measuring.bundle_argument
@_measuring.input_option
@click.option("--layers", is_flag=True, help="Compare every layer, under its name in the model.")
@click.option(
    "--dump",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the exact inputs and both sides' tensors there, as .npz files.",
)
@click.option(
    "--data",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Compare with the float model on these pictures or arrays. With a subfolder for each "
    "class, named by label or index, measure accuracy too; with YOLO labels, mAP.",
)
@click.option(
    "--float-model",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The float original of a model that came quantised.",
)
@_measuring.device_option
@_measuring.report_option
@json_option
def command(
    bundle: Path,
    inputs: tuple[str, ...],
    layers: bool,
    dump: Path | None,
    data: Path | None,
    float_model: Path | None,
    device: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Check a bundle's results against ONNX Runtime's, or LiteRT's for a TFLite model.

    Without --input, the inputs are those in the model's parity settings, or seeded ones.
    In int8 and fp16 it also shows how far they are from the float model's, which never fails.
    """
    from edgeinfer._data.inputs import read_inputs
    from edgeinfer._measure import verify_bundle
    from edgeinfer._settings import find_settings
    from edgeinfer.core.manifest import read_manifest
    from edgeinfer.deploy.report import require_writable

    progress = TerminalProgress()
    if report:
        require_writable(report)
    entry = verify_bundle(
        bundle,
        find_settings(),
        inputs=read_inputs(inputs, read_manifest(bundle)),
        layers=layers,
        dump=dump,
        data=data,
        float_model=float_model,
        device=device,
        progress=progress,
    )
    assert entry.parity is not None
    if not as_json:
        _measuring.print_heading(entry)
        if entry.price:
            print_text("\nParity: does the device compute this model correctly?")
        _print_parity(entry.parity, layers)
        if entry.price:
            print_accuracy_loss(entry.price, layers)
    if dump is not None:
        progress.note(f"inputs.npz, device.npz and reference.npz are in {dump}")
    _measuring.conclude(entry, report, as_json, progress)


def _print_parity(parity: ParityResult, layers: bool) -> None:
    print_text(f"{parity.conditions}\n")
    figures = (parity.error_heading.lower(), *_FIGURES)
    if layers:
        rows = []
        for layer in parity.layers:
            start = (layer.index, layer.name, layer.operator)
            rows += [(*start, *_cells(tensor, layer.jumped)) for tensor in layer.tensors]
            if not layer.tensors:
                rows.append((*start, "(checked with its readers)", *["-"] * len(figures), ""))
        headers = ("#", "layer", "operator", "tensor", *figures, "result")
        print_table(headers, rows, right=("#", *figures))
        print_text()
    print_table(("output", *figures, "result"), map(_cells, parity.outputs), right=figures)
    print_text()
    for note in parity.notes:
        print_text(note, colour="yellow")
    if parity.passed:
        print_text(parity.summary, colour="yellow" if parity.first_bad_layer else "green")
    else:
        first = f"; look first at layer {parity.first_bad_layer}" if parity.first_bad_layer else ""
        print_text(f"FAILED{first}", colour="red")


def _cells(tensor: TensorParity, jumped: bool = False) -> tuple[str, ...]:
    remark = "jumps" if tensor.snr_db is None else "noisiest"
    passed = "on evidence" if tensor.evidence else remark if jumped else "ok"
    return tensor.name, tensor.error_text, *tensor.figures, passed if tensor.passed else "FAILED"
