"""Shows that `edgeinfer tune` brings a deliberately bad plan to within 5% of the default one.

    python benchmarks/tune_recovery.py [MODEL] [--threads N] [--budget SECONDS]

Exits with 1 if it does not. Run it on a quiet machine.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from edgeinfer._bundle.build import build_bundle
from edgeinfer._bundle.request import make_request
from edgeinfer._bundle.source import load_source, plan_model
from edgeinfer._console import TerminalProgress
from edgeinfer._settings.file import ModelSettings, find_settings
from edgeinfer._tune import tune_model
from edgeinfer.core.manifest import read_manifest
from edgeinfer.deploy.benchmark.paired import time_in_turns
from edgeinfer.deploy.local import this_machine
from edgeinfer.deploy.staging import staged
from edgeinfer.generator.frontend.builtin import BUILTIN_NAMES
from edgeinfer.generator.options import Choice
from edgeinfer.generator.program import Decision
from edgeinfer.generator.tuning import Tuning, write_tuning

ALLOWED_SLOWDOWN = 1.05
TURNS = 11


def spoiled(decision: Decision) -> Choice:
    """No Winograd, no cache blocking and no prefetch."""
    direct = [choice for choice in decision.candidates if choice.get("algorithm") == "direct"]
    choice = direct[0] if direct else decision.chosen
    worst = {"block": 1, "rows": 1, "prefetch": 0}
    return {name: worst.get(name, value) for name, value in choice.items()}


def slowdown(title: str, bundle: Path, default: Path, threads: int) -> float:
    with (
        this_machine(read_manifest(default)) as device,
        staged(device, default) as first,
        staged(device, bundle) as second,
    ):
        usual, other = time_in_turns(first, second, threads, TURNS)
    ratio = other.median_ms / usual.median_ms
    print(f"{title}: {other.median_ms:.3f} ms, default {usual.median_ms:.3f} ms, {ratio:.3f}x")
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description="Tune a deliberately bad plan on this machine.")
    parser.add_argument("model", nargs="?", default="resnet18", help="a built-in name or a file")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--budget", type=float, default=240)
    arguments = parser.parse_args()
    is_builtin = arguments.model in BUILTIN_NAMES
    source = arguments.model if is_builtin else str(Path(arguments.model).absolute())
    threads, progress = arguments.threads, TerminalProgress()

    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        root = Path(folder)
        (root / "edgeinfer.toml").touch()
        settings = find_settings(root)
        settings.models["model"] = ModelSettings(source=source, random_weights=is_builtin)

        def build(name: str) -> Path:
            return build_bundle("model", "native", settings, bundle=root / name, progress=progress)

        default = build("default")
        request = make_request("model", "native", settings)
        calls = plan_model(load_source(request).model, request).calls
        bad = {decision.key: spoiled(decision) for call in calls for decision in call.decisions}
        write_tuning(Tuning.of(bad), request.tuning_path)
        before = slowdown("Bad plan", build("bad"), default, threads)
        tune_model("model", settings, threads=threads, budget=arguments.budget, progress=progress)
        after = slowdown("After tune", build("tuned"), default, threads)

    if before <= ALLOWED_SLOWDOWN:
        print("The bad plan is not slow on this model, so this run shows nothing.")
    return 0 if after <= ALLOWED_SLOWDOWN < before else 1


if __name__ == "__main__":
    sys.exit(main())
