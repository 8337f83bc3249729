"""The list of verbs, and the one place where errors become messages and exit codes."""

import gc
import sys
from collections.abc import Sequence

import typer

from calib_hw.cli.analysing import compare, estimate, export, import_, replay
from calib_hw.cli.collecting import cancel, init, measure, plan, run, status
from calib_hw.cli.fisher import design, fisher
from calib_hw.errors import CalibError, IncompleteError, InputError
from calib_hw.interrupts import OWNS_PROCESS

# They import the library only when called.
VERBS = (init, plan, run, status, cancel, measure, compare, replay, estimate, import_, export, fisher, design)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 when done, 1 on failure, 2 on bad input, and 3 when incomplete."""
    app = typer.Typer(
        help="Calibrate quantum sensors on Aer or IBM devices, and measure their Fisher information.",
        callback=lambda: None,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for verb in VERBS:
        app.command(verb.__name__.rstrip("_"))(verb)
    try:
        app(args=argv, prog_name="calib-hw")
    except SystemExit as stop:
        return int(stop.code or 0)
    except CalibError as error:
        print(f"{'Incomplete' if isinstance(error, IncompleteError) else 'Error'}: {error}", file=sys.stderr)
        return error.exit_code
    except OSError as error:
        print(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.",
            file=sys.stderr,
        )
        wrong_path = FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError
        return InputError.exit_code if isinstance(error, wrong_path) else CalibError.exit_code
    return 0


def console() -> None:
    """The ``calib-hw`` program."""
    # Results hold θ and ±, which the default encoding of a redirected stream may lack.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # The libraries' objects live until the exit. Searching them for garbage took a fifth of a short run.
    gc.set_threshold(100_000)
    OWNS_PROCESS.set()
    code = main()
    gc.freeze()
    sys.exit(code)
