"""One call of the runner for its times."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.staging import Staged

# EDGEINFER_MAX_THREADS in edgeinfer_types.h.
MAX_THREADS = 64

_Milliseconds = Annotated[float, Field(ge=0, le=1e12)]
# A run can be quicker than a coarse clock's tick, and times are divided by.
_Sample = Annotated[_Milliseconds, AfterValidator(lambda ms: max(ms, 1e-6))]


class Runs(BaseModel):
    """What the runner prints. It comes from the device, so it is checked."""

    threads: PositiveInt
    samples_ms: list[_Sample] = Field(min_length=1)
    load_ms: _Milliseconds
    first_result_ms: _Milliseconds
    peak_memory_bytes: NonNegativeInt
    layers_ms: list[_Milliseconds] = []
    sizes: dict[str, NonNegativeInt] = {}


def time_runs(
    staged: Staged,
    threads: int | None,
    *,
    runs: int = 1,
    warmup: int = 0,
    duration: float | None = None,
    layers: bool = False,
) -> Runs:
    """`duration`, in seconds, takes the place of `runs`. Without `threads`, the context chooses."""
    arguments: list[str | int | float] = ["--threads", threads] if threads else []
    arguments += ["--warmup", warmup]
    arguments += ["--duration", duration] if duration else ["--runs", runs]
    arguments += ["--layers"] if layers else []
    arguments += [word for shape in staged.timed_shapes for word in ("--shape", shape)]
    answer = staged.runner(arguments, timeout=staged.time_limit(runs + warmup) + (duration or 0))
    try:
        result = Runs.model_validate(answer)
    except ValidationError as error:
        problem = str(error.errors()[0]["loc"][0])
    else:
        if list(result.sizes) != [size.name for size in staged.manifest.sizes]:
            problem = "sizes"
        elif layers and len(result.layers_ms) != len(staged.manifest.layers):
            problem = "layers_ms"
        else:
            return result
    raise DeviceError(
        f"The runner on {staged.device.name} gave no usable {problem}. Build the bundle again."
    )


def runs_that_fit(staged: Staged, threads: int, seconds: float, fewest: int, most: int) -> int:
    one_run_ms = time_runs(staged, threads, warmup=1).samples_ms[0]
    return min(max(int(1000 * seconds / one_run_ms), fewest), most)
