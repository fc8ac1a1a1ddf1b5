"""The flags that several commands take, other than build options."""

import math
from typing import Any

import click


class Seconds(click.FloatRange):
    """Click's own range lets NaN through."""

    def __init__(self) -> None:
        super().__init__(min=0, max=30 * 24 * 3600, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if math.isnan(seconds):
            self.fail(f"{value!r} is not a number of seconds.", param, ctx)
        return seconds


devices_argument = click.argument("devices", metavar="DEVICE...", nargs=-1, required=True)
model_option = click.option("--model", metavar="NAME", help="Only this model or application.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
new_structure_option = click.option(
    "--allow-new-structure",
    is_flag=True,
    help="Go on although a program linked against the release in service would reject this one.",
)
