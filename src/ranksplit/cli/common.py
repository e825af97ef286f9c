"""Options and terminal output that all commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ranksplit.support.files import REPORT, unused_name


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    """Options of every command.

    Parameters
    ----------
    output
        The folder to write into. By default a new one, named after the command.
    overwrite
        Replace earlier results in that folder.
    n_jobs
        Threads to use. By default one a core.
    quiet
        Show no progress bars.
    """

    output: Annotated[Path | None, Parameter(alias="-o")] = None
    overwrite: bool = False
    n_jobs: int | None = None
    quiet: bool = False

    @contextmanager
    def job(self, command: str) -> Iterator[dict[str, Any]]:
        """Yield the keywords that every job takes, and say where the results went."""
        output = self.output or unused_name(f"ranksplit-{command}")
        with _progress_bars(self.quiet) as progress:
            yield {
                "output": output,
                "overwrite": self.overwrite,
                "n_jobs": self.n_jobs,
                "progress": progress,
            }
        tell(f"Results are in {output}; open {output / REPORT}")


DEFAULTS = Common()


def tell(message: str) -> None:
    """Print a result on stdout."""
    sys.stdout.write(message + "\n")


def say(message: str) -> None:
    """Print a warning or an error on stderr."""
    sys.stderr.write(f"ranksplit: {message}\n")


@contextmanager
def _progress_bars(quiet: bool) -> Iterator[Callable[[str, int, int | None], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    console = Console(stderr=True)
    bars = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console)
    stages: dict[str, TaskID] = {}

    def advance(stage: str, done: int, total: int | None) -> None:
        if quiet:
            return
        if stage not in stages:
            bars.start()
            stages[stage] = bars.add_task(stage, total=total)
        bars.update(stages[stage], completed=done, total=total)

    try:
        yield advance
        for task in bars.tasks:
            bars.update(task.id, total=task.completed)
        if stages:
            bars.stop()  # In a log file, this also ends the last bar's line.
    except BaseException:
        # A failure leaves only its one-line message.
        bars.live.transient = True
        raise
    finally:
        bars.live.stop()
