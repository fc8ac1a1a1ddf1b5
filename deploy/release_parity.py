"""A deploy's parity check, with the error of each layer where that costs little."""

from functools import partial

from edgeinfer.checking.parity import ParityRun, run_parity
from edgeinfer.checking.parity.limits import BY_LAYER
from edgeinfer.core.figures import size_text
from edgeinfer.core.progress import Progress
from edgeinfer.core.tensor_file import dump_bytes
from edgeinfer.deploy.candidate import CandidateModel
from edgeinfer.deploy.preflight import NoRoomForLayers
from edgeinfer.deploy.staging import Staged

# Some seconds of bad Wi-Fi.
_SMALL_DUMP_BYTES = 16_000_000


def check_release(
    staged: Staged,
    candidate: CandidateModel,
    layers: bool | None,
    bytes_sent: int,
    progress: Progress,
) -> ParityRun:
    """`layers` is None when the user said neither --layers nor --no-layers."""
    check = partial(
        run_parity,
        staged,
        inputs=candidate.parity_inputs,
        limits=candidate.parity_limits,
        progress=progress,
    )
    precision = staged.manifest.precision
    if precision in BY_LAYER:
        if layers is False:
            progress.note(
                f"{precision} parity is a comparison of layers, so --no-layers does not apply."
            )
        return check()
    if layers is not None:
        return check(layers=layers)
    if precision == "fp16":
        # Only the layers show every overflow, so their size is no reason to do without them.
        return check()
    size = dump_bytes(staged.manifest)
    if staged.device.is_remote and size > max(_SMALL_DUMP_BYTES, bytes_sent):
        progress.note(
            f"The report will lack the error by layer of {staged.manifest.model} on "
            f"{staged.device.name}; --layers fetches the {size_text(size)} that it needs."
        )
        return check()
    try:
        run = check(layers=True)
    except NoRoomForLayers as error:
        progress.note(f"The report will lack the error by layer. {error}")
        return check()
    result = run.result
    # The verdict must not depend on a model's size, a card's free space or what was sent.
    if not result.passed and all(output.passed for output in result.outputs):
        result.passed = True
        result.notes.append(
            "A layer breaks its budget, although the outputs agree. `edgeinfer verify --layers` "
            "shows it, and `edgeinfer deploy --layers` refuses such a release."
        )
    return run
