"""Split the matrix in a file, and write its two parts in the same format."""

import inspect
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranksplit.api import METHODS
from ranksplit.io.matrices import read_matrix
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.remote import placed
from ranksplit.jobs.staging import staged
from ranksplit.results.decomposition import Decomposition
from ranksplit.results.history import Step
from ranksplit.support.arrays import Array
from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

if TYPE_CHECKING:
    from ranksplit.io.tables import ReadOptions

_SAVED = "decomposition.npz"
_SUFFIXES = ("npy", "npz", "mat", "zarr", "csv", "tsv", "xlsx", "parquet")
_OPTIONAL = [_SAVED, *(f"{part}.{end}" for part in ("low_rank", "sparse") for end in _SUFFIXES)]


@dataclass(frozen=True)
class MatrixRun:
    """A finished `run_matrix`. `notes` say what the reader skipped."""

    source: Path
    X: Array
    decomposition: Decomposition
    notes: list[str]


def run_matrix(
    source: PathLike,
    output: PathLike,
    *,
    method: str = "auto",
    key: str | None = None,
    reading: "ReadOptions | None" = None,
    device: str | None = None,
    scheduler: str | None = None,
    save: bool = False,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[MatrixRun] | None = None,
    **options: Any,
) -> MatrixRun:
    """Write `low_rank` and `sparse` into the folder `output`, with a summary.

    Parameters
    ----------
    source : path
        A .npy, .npz or .mat file, a Zarr array, or a table.
    method : {"auto", "pcp", "godec"}
    key : str, optional
        Which array to take from a file that has several.
    device, scheduler : str, optional
        A GPU such as "cuda", or the address of a Dask scheduler.
    save : bool
        Also write decomposition.npz, which `ranksplit.load` opens.
    **options
        The method's keywords, such as `rank` or `memory`. None stands for the default.

    Examples
    --------
    >>> import numpy as np, ranksplit as rs
    >>> np.save("x.npy", rs.datasets.planted(80, 60, rank=2).X)
    >>> run_matrix("x.npy", "split").decomposition.rank
    2
    """
    options = solver_options(method, options)
    file = read_matrix(source, key, reading)
    names = [f"low_rank{file.suffix}", f"sparse{file.suffix}"]

    def count(step: Step) -> None:
        progress("Iterations", step.iteration, None)

    outputs = names + [_SAVED] * save
    with (
        staged(
            "matrix", output, outputs, optional=_OPTIONAL, overwrite=overwrite, inputs=[source]
        ) as stage,
        placed(file.values, device, scheduler) as X,
    ):
        start = time.perf_counter()
        d = METHODS[method](X, n_jobs=n_jobs, callback=count, **options)
        seconds = time.perf_counter() - start
        for done, (name, part) in enumerate(zip(names, d, strict=True), 1):
            file.write(stage.folder / name, part)
            progress("Writing", done, len(names))
        if save:
            d.save(stage.folder / _SAVED)
        read = {"input": str(source), "reading": file.choices, "notes": file.notes}
        stage.write_summary(read | {"options": options, "seconds": seconds} | describe(d))
        run = MatrixRun(Path(source), file.values, d, file.notes)
        if report:
            report(run, stage.folder)
    return run


def solver_options(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, once they are known to belong to `method`."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        takers = [
            key for key, solver in METHODS.items() if name in inspect.signature(solver).parameters
        ]
        if method not in takers:
            remedy = f"; it belongs to --method {' or '.join(takers)}" if takers else ""
            raise InputError(f"--method {method} has no option --{name.replace('_', '-')}{remedy}.")
    return given


def describe(d: Decomposition) -> dict[str, Any]:
    """A decomposition's entry in summary.json."""
    names = (
        *("method", "shape", "rank", "noise_level", "n_outliers", "outlier_share", "n_observed"),
        *("converged", "status", "n_iter", "singular_values", "missing_rows", "missing_columns"),
        *("corrupt_rows", "corrupt_columns"),
    )
    checks = [check._asdict() for check in d.checks]
    history = {name: d.history[name] for name in Step._fields}
    return (
        {name: getattr(d, name) for name in names}
        | d.details
        | {"checks": checks, "history": history}
    )
