"""Prints how far a bundle is from the float model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from edgeinfer._console import print_table, print_text

if TYPE_CHECKING:
    from edgeinfer.deploy.price.result import LayerNoise, Price

_SHOWN_CLASSES = 20


def print_price(price: Price, layers: bool) -> None:
    from edgeinfer.deploy.parity.noise import db_text

    print_text("\nPrice: how far is it from the float model?")
    if price.samples:
        print_text(f"{price.conditions}\n")
    if layers and price.layers:
        _print_layers(price.layers)
    if price.outputs:
        headers = ("output", "signal to noise", "worst sample")
        rows = [(o.name, db_text(o.snr_db), db_text(o.worst_sample_snr_db)) for o in price.outputs]
        print_table(headers, rows, right=headers[1:])
        print_text()
    if price.costliest:
        print_text("The layers that add most noise:")
        _print_layers(price.costliest)
    if price.keep_float:
        print_text("\n".join([*price.remedy, ""]))
    if price.classes:
        _print_classes(price)
    for note in price.notes:
        print_text(note, colour="yellow")
    print_text(price.summary)


def _print_layers(layers: Sequence[LayerNoise]) -> None:
    from edgeinfer.deploy.parity.noise import db_text

    rows = [
        (n.index, n.name, db_text(n.own_snr_db), db_text(n.snr_db), n.precision, n.operator)
        for n in layers
    ]
    headers = ("#", "layer", "alone", "in all", "precision", "operator")
    print_table(headers, rows, right=("#", "alone", "in all"))
    print_text()


def _print_classes(price: Price) -> None:
    classes = price.classes
    if len(classes) > _SHOWN_CLASSES:
        print_text(f"The {_SHOWN_CLASSES} classes that lose most; --json has all {len(classes)}:")
        classes = sorted(classes, key=lambda each: -each.loss)[:_SHOWN_CLASSES]
    headers = ("class", "samples", f"recall in {price.precision}", "in float")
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
