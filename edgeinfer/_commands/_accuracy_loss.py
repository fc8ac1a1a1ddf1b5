"""Prints how far a bundle is from the float model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edgeinfer._console import print_table, print_text

if TYPE_CHECKING:
    from edgeinfer.checking.accuracy_loss.result import AccuracyLoss, LayerNoise

_SHOWN_CLASSES = 20


def print_accuracy_loss(loss: AccuracyLoss, layers: bool) -> None:
    from edgeinfer.checking.parity.noise import db_text

    print_text("\nAccuracy loss: how far is it from the float model?")
    if loss.samples:
        print_text(f"{loss.conditions}\n")
    if layers and loss.layers:
        _print_layers(loss.layers)
    if loss.outputs:
        headers = ("output", "signal to noise", "worst sample")
        rows = [(o.name, db_text(o.snr_db), db_text(o.worst_sample_snr_db)) for o in loss.outputs]
        print_table(headers, rows, right=headers[1:])
        print_text()
    if loss.costliest:
        print_text("The layers that add most noise:")
        _print_layers(loss.costliest)
    if loss.keep_float:
        print_text("\n".join([*loss.remedy, ""]))
    if loss.classes:
        _print_classes(loss)
    if loss.box_agreement:
        print_text(f"{loss.box_agreement.text}\n")
    if loss.device_map:
        maps = (("device", loss.device_map), ("float", loss.float_map))
        scores = [(name, f"{m.map50_95:.2%}", f"{m.map50:.2%}") for name, m in maps if m]
        print_table(("model", "mAP50-95", "mAP50"), scores, right=("mAP50-95", "mAP50"))
        print_text()
    for note in loss.notes:
        print_text(note, colour="yellow")
    print_text(loss.summary)


def _print_layers(layers: Sequence[LayerNoise]) -> None:
    from edgeinfer.checking.parity.noise import db_text

    rows = [
        (n.index, n.name, db_text(n.own_snr_db), db_text(n.snr_db), n.precision, n.operator)
        for n in layers
    ]
    headers = ("#", "layer", "alone", "in all", "precision", "operator")
    print_table(headers, rows, right=("#", "alone", "in all"))
    print_text()


def _print_classes(loss: AccuracyLoss) -> None:
    classes = loss.classes
    if len(classes) > _SHOWN_CLASSES:
        print_text(f"The {_SHOWN_CLASSES} classes that lose most; --json has all {len(classes)}:")
        classes = sorted(classes, key=lambda each: -each.loss)[:_SHOWN_CLASSES]
    headers = ("class", "samples", f"recall in {loss.precision}", "in float")
    rows = [
        (
            each.index,
            each.samples,
            f"{each.device:.2%}",
            "-" if each.float_model is None else f"{each.float_model:.2%}",
            each.label,
        )
        for each in classes
    ]
    print_table((*headers, "label" if classes[0].label else ""), rows, right=headers)
    print_text()
