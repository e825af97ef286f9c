"""`ranksplit demo`."""

from ranksplit.cli.common import DEFAULTS, Common, tell


def demo(*, common: Common = DEFAULTS) -> None:
    """Render a street scene, separate it, and score the result against its true masks."""
    from ranksplit.jobs.demo import run_demo
    from ranksplit.report.demo import write_report

    with common.job("demo") as shared:
        run = run_demo(report=write_report, **shared)
    tell(
        f"Against the true masks: F-measure {run.f_measure:.3f} "
        f"(precision {run.precision:.3f}, recall {run.recall:.3f})."
    )
