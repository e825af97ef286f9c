"""`ranksplit images`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ranksplit.cli.common import DEFAULTS, Common, say, tell


def images(
    source: Path,
    /,
    *,
    mask: Path | None = None,
    low_rank: bool = False,
    align: Annotated[bool, Parameter(negative="--no-align")] = True,
    common: Common = DEFAULTS,
) -> None:
    """Repair many pictures of one thing from each other.

    Parameters
    ----------
    source
        A folder of pictures of one size, or a multi-page TIFF.
    mask
        Known damage, in white: one picture for all, or a folder of masks named like the pictures.
    low_rank
        Write fully smoothed pictures, without shadows and highlights, in place of repairs.
    align
        Allow for small shifts and rotations.
    """
    from ranksplit.jobs.images import run_images
    from ranksplit.report.images import findings, skipped_notes, write_report

    with common.job("images") as shared:
        run = run_images(
            source, mask=mask, low_rank=low_rank, align=align, report=write_report, **shared
        )
    for note in skipped_notes(run):
        say(note)
    tell(findings(run))
