"""The command line: finds the command, and turns errors into messages and exit statuses."""

import importlib
import io
import signal
import sys
from types import FrameType

import click

from edgeinfer._console import print_error
from edgeinfer.core.errors import EdgeinferError, ToolError
from edgeinfer.core.suggestions import suggest

# In the order of `edgeinfer --help`. Each is `command` in _commands/NAME.py.
COMMANDS = (
    "init",
    "inspect",
    "build",
    "run",
    "verify",
    "bench",
    "deploy",
    "status",
    "rollback",
    "package",
    "tune",
    "doctor",
    "targets",
)


class _LazyGroup(click.Group):
    """Imports only the command that is run: ONNX, Conan and Fabric take seconds to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"edgeinfer._commands.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. {suggest(args[0], COMMANDS, 'Commands')}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except EdgeinferError as error:
            print_error(str(error))
            ctx.exit(error.exit_status)
        except BrokenPipeError:
            raise  # Click ends quietly, as `edgeinfer inspect | head` wants.
        except MemoryError:
            print_error(
                "This machine is out of memory. Free some, or use a smaller model or shape."
            )
            ctx.exit(ToolError.exit_status)
        except OSError as error:
            print_error(str(error))
            ctx.exit(ToolError.exit_status)
        except (KeyboardInterrupt, click.Abort):
            print_error("Interrupted.")
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="edgeinfer", message="edgeinfer %(version)s")
def cli() -> None:
    """Compile an ONNX or TFLite model for one CPU, put it on a board, and check and time it there.

    Exit status: 0 done; 1 a check failed; 2 bad usage, settings, model or input; 3 a tool or
    device failed.
    """


def _unwind(number: int, frame: FrameType | None) -> None:
    sys.exit(128 + number)


def main() -> None:
    # Unwinding stops compilers and remote processes, and removes half-written files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _unwind)
    # A name may be in a script that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="edgeinfer")
