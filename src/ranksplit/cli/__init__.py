"""The `ranksplit` command: one module a subcommand, each a thin call to a job."""

import gc
import signal
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

import ranksplit
from ranksplit.cli import demo, images, matrix, ratings, selftest, table, video
from ranksplit.cli.common import say
from ranksplit.support.errors import InputError

app = App(
    name="ranksplit",
    help="Split data into what is normal (low rank) and what is not (sparse).",
    version=ranksplit.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _command in (
    demo.demo,
    video.video,
    matrix.matrix,
    table.table,
    images.images,
    ratings.ratings,
    selftest.selftest,
):
    app.command(_command)


def run(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status: 0 done, 1 failed, 2 bad usage or input."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return app(list(arguments), exit_on_error=False, print_error=False) or 0
    except (InputError, CycloptsError) as error:
        return _fail(error, 2)
    except (OSError, MemoryError, FloatingPointError) as error:
        return _fail(error, 1)


def _fail(error: BaseException, status: int) -> int:
    say("error: " + " ".join((str(error) or type(error).__name__).split()))
    return status


def main() -> None:
    """The console entry point."""
    # Unwinding on SIGTERM, as on Ctrl-C, removes unfinished output and scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    status = run(sys.argv[1:])
    gc.freeze()  # On its way out Python would spend 0.2 s looking for cycles in Numba's objects.
    sys.exit(status)
