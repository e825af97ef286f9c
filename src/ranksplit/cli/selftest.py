"""`ranksplit selftest`."""

from pathlib import Path
from typing import Literal

from ranksplit.cli.common import DEFAULTS, Common, tell
from ranksplit.cli.reading import READING, Reading


def selftest(
    *,
    like: Path | None = None,
    key: str | None = None,
    method: Literal["auto", "pcp", "godec"] = "auto",
    rows: int | None = None,
    columns: int | None = None,
    rank: int | None = None,
    outliers: float | None = None,
    noise: float | None = None,
    random_state: int = 0,
    reading: Reading = READING,
    common: Common = DEFAULTS,
) -> int:
    """Plant a problem shaped like yours, and say whether it is recovered.

    The exit status is 1 if it is not.

    Parameters
    ----------
    like
        A matrix or table whose shape, scales, gaps, rank, noise and outlier share to imitate.
    key
        Which array to take from a file that has several.
    method
        The solver to test.
    rows
        Rows to plant, without --like; by default 500.
    columns
        Columns to plant, without --like; by default 200.
    rank
        The rank to plant.
    outliers
        The share of outliers to plant.
    noise
        The noise to plant, as a share of the signal.
    random_state
        The seed of the planted problem.
    """
    from ranksplit.jobs.selftest import run_selftest
    from ranksplit.report.matrix import write_selftest_report

    with common.job("selftest") as shared:
        run = run_selftest(
            like=like,
            key=key,
            reading=reading.options() if like else None,
            method=method,
            random_state=random_state,
            report=write_selftest_report,
            **shared,
            rows=rows,
            columns=columns,
            rank=rank,
            outliers=outliers,
            noise=noise,
        )
    planted, verdict = run.recipe, run.verdict
    tell(
        f"Planted {planted.rows} x {planted.columns}, rank {planted.rank}, {planted.outliers:.1%} "
        f"outliers, {planted.noise:.2%} noise.\n"
        f"L's relative error is {verdict.error:.1e} (at most {verdict.allowed_error:.1e} passes); "
        f"support precision {verdict.precision:.3f}, recall {verdict.recall:.3f} (0.9 passes).\n"
        + (
            "PASSED: recovered."
            if verdict.passed
            else "FAILED: do not trust this method on such data."
        )
    )
    return 0 if verdict.passed else 1
