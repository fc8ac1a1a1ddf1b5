"""Usage: write_tunings.py TARGET...

Writes files that the release's `tune` could write for the project in the working directory, as
tunings/TARGET/N.toml. Between them, each layer gets each algorithm and split that it would try.
`tune` itself writes one only where the clock agrees. Only the release can run this.
"""

import sys
from pathlib import Path

from edgeinfer._bundle.request import make_request
from edgeinfer._bundle.source import load_source, plan_model
from edgeinfer._settings import find_settings
from edgeinfer.generator.tuning import Tuning, write_tuning


def alternatives(decision):
    others = [choice for choice in decision.candidates if choice != decision.chosen]
    return list({(each.get("algorithm"), each.get("split")): each for each in others}.values())


for target in sys.argv[1:]:
    request = make_request("net", target, find_settings())
    program = plan_model(load_source(request).model, request)
    found = {d.key: alternatives(d) for call in program.calls for d in call.decisions}
    for number in range(max(map(len, found.values()))):
        choices = {key: each[number] for key, each in found.items() if number < len(each)}
        path = Path("tunings", target, f"{number}.toml")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_tuning(Tuning.of(choices), path)
