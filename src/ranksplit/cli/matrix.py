"""`ranksplit matrix`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from ranksplit.cli.common import DEFAULTS, Common, say, tell
from ranksplit.cli.reading import READING, Reading


@Parameter(name="*", group="The solver")
@dataclass(frozen=True, kw_only=True)
class Solving:
    """The solvers' keywords.

    Parameters
    ----------
    method
        auto finds everything itself, pcp is the convex problem, godec takes a rank and a count.
    rank
        The rank of L, if you know it (auto, godec).
    max_rank
        A cap on the rank.
    sparsity
        The share of entries in S, or from 1 up their number (godec).
    lam
        The price of outliers (pcp), or a soft threshold in place of --sparsity (godec).
    mu
        The first penalty (pcp).
    rho
        Use the classic schedule, in which the penalty grows by this factor (pcp).
    power
        Extra power steps for each projection (godec).
    tol
        The tolerance; each method has its own default.
    max_iter
        Iterations after which to give up.
    random_state
        Another seed than 0.
    absent
        What the entries that a sparse matrix does not store mean.
    """

    method: Literal["auto", "pcp", "godec"] = "auto"
    rank: int | None = None
    max_rank: int | None = None
    sparsity: float | None = None
    lam: float | None = None
    mu: float | None = None
    rho: float | None = None
    power: int | None = None
    tol: float | None = None
    max_iter: int | None = None
    random_state: int | None = None
    absent: Literal["zero", "unknown"] | None = None


@Parameter(name="*", group="Large matrices")
@dataclass(frozen=True, kw_only=True)
class Placing:
    """Where the solve runs.

    Parameters
    ----------
    memory
        A budget such as 2GB. If the solve needs more, its state is kept on disk.
    scratch
        The folder for that state. By default the system's temporary one.
    device
        Solve on a GPU, such as cuda or cuda:1. Needs torch or CuPy.
    scheduler
        Solve on the Dask cluster at this address.
    """

    memory: str | None = None
    scratch: Path | None = None
    device: str | None = None
    scheduler: str | None = None


SOLVING, PLACING = Solving(), Placing()


def matrix(
    source: Path,
    /,
    *,
    key: str | None = None,
    save: bool = False,
    solving: Solving = SOLVING,
    placing: Placing = PLACING,
    reading: Reading = READING,
    common: Common = DEFAULTS,
) -> None:
    """Split a matrix into a low-rank part and a sparse part.

    Parameters
    ----------
    source
        A .npy, .npz or .mat file, a Zarr array, or a table such as a CSV file.
    key
        Which array to take from a file that has several.
    save
        Also write decomposition.npz, which ranksplit.load opens.
    """
    from ranksplit.jobs.matrix import run_matrix
    from ranksplit.report.matrix import write_report

    options = asdict(solving) | asdict(placing)
    if solving.sparsity and solving.sparsity >= 1 and solving.sparsity.is_integer():
        options["sparsity"] = int(solving.sparsity)
    # The table reader takes a while to load, so it is left alone unless it is being configured.
    options["reading"] = None if reading == READING else reading.options()
    with common.job("matrix") as shared:
        run = run_matrix(source, key=key, save=save, report=write_report, **options, **shared)
    d = run.decomposition
    for message in run.notes + [c.message for c in d.checks if not c.ok and c.name != "converged"]:
        say(message)
    tell(
        f"Rank {d.rank}, {d.n_outliers:,} outliers ({d.outlier_share:.2%}), "
        f"noise level {d.noise_level:.3g}."
    )
