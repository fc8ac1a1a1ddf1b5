"""python -m benchmarks.build_scaling"""

import multiprocessing
import os
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import click

import edgeinfer
from benchmarks.command import run
from benchmarks.machine import describe_machine
from benchmarks.tables import table
from edgeinfer._console import TerminalProgress, print_text

_Result = TypeVar("_Result")

# Blocks in each stage, and a factor for their widths. The deep one is narrow, so that each
# variant has ten times one thing.
_VARIANTS = {
    "ResNet50": ((3, 4, 6, 3), 1.0),
    "10× the layers": ((33, 43, 66, 33), 0.3125),
    "10× the weights": ((3, 4, 6, 3), 3.25),
}
_COLUMNS = (
    "Nodes",
    "File, MB",
    "Generator, CPU s",
    "Generator, peak MB",
    "Compiling, CPU s",
)


@click.command()
@click.option("--target", default="native", show_default=True)
def main(target: str) -> None:
    """Show how a build's CPU time and memory grow with ten times the layers or the weights."""
    os.environ["CCACHE_DISABLE"] = "1"
    progress = TerminalProgress()
    figures = {}
    for name, (depths, widen) in _VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder, progress.step(f"Building {name}"):
            path = Path(folder, "model.onnx")
            nodes = _apart(_save_resnet, path, depths, widen)
            figures[name] = (nodes, path.stat().st_size / 1e6, *_apart(_build, path, target))
    first, *_ = figures.values()
    rows = [
        [
            name,
            *(
                f"{value:,.4g} ({value / base:.1f}×)"
                for value, base in zip(row, first, strict=True)
            ),
        ]
        for name, row in figures.items()
    ]
    print_text(f"{describe_machine()}; {target}:\n")
    print_text(table(["Model", *_COLUMNS], rows))


def _apart(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """In a new process, since peak memory is never reset and children inherit it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _save_resnet(path: Path, depths: tuple[int, ...], widen: float) -> int:
    from edgeinfer.networks import Network, RandomWeights, Value, bottleneck, describe, resnet

    def branch(net: Network, x: Value, name: str, width: int, stride: int) -> Value:
        return bottleneck(net, x, name, round(width * widen), stride)

    model = describe(
        "resnet", lambda net, x: resnet(net, x, branch, depths), (1, 3, 224, 224), RandomWeights()
    )
    path.write_bytes(model.SerializeToString())
    return len(model.graph.node)


def _build(path: Path, target: str) -> tuple[float, float, float]:
    os.chdir(path.parent)
    edgeinfer.build(path, target)
    own, tools = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return own.ru_utime + own.ru_stime, own.ru_maxrss * 1024 / 1e6, tools.ru_utime + tools.ru_stime


if __name__ == "__main__":
    run(main)
