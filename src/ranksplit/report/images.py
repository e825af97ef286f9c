"""The report of `ranksplit images`: a before, after and damage sheet."""

from pathlib import Path

import numpy as np

from ranksplit.imaging.pixels import split_alpha
from ranksplit.jobs.images import SCORES, ImagesRun
from ranksplit.report.page import Page, Picture

_SHOWN = 24  # Pictures on the sheet, worst first; more would make the file heavy.
_LISTED = 200
_MARK = (230, 40, 60)
_TOO_MUCH = 0.4  # Past this share of a picture, the stack probably shows more than one thing.


def findings(run: ImagesRun) -> str:
    """The result in one line."""
    scores = run.restoration.scores
    if not scores.any():
        return f"No damage found in {len(scores)} pictures."
    return (
        f"Repaired {np.count_nonzero(scores)} of {len(scores)} pictures; the worst is "
        f"{run.names[scores.argmax()]}, with {_percent(scores.max())} of its pixels damaged."
    )


def skipped_notes(run: ImagesRun) -> list[str]:
    """One line for each reason that files were left out."""
    return [
        f"Skipped ({reason}): " + ", ".join(n for n, why in run.skipped.items() if why == reason)
        for reason in dict.fromkeys(run.skipped.values())
    ]


def write_report(run: ImagesRun, folder: Path) -> None:
    """Write report.html into `folder`."""
    result, (height, width) = run.restoration, run.restoration.composite.shape[:2]
    order = np.argsort(-result.scores, kind="stable")
    page = Page("Restored pictures", str(run.source))
    page.facts(
        {
            "Pictures": len(order),
            "Size": f"{width} x {height}",
            "With damage": np.count_nonzero(result.scores),
            "Damaged pixels": _percent(result.scores.mean()),
            "Shifted or rotated": int(result.motions.any(axis=1).sum()),
        }
    )
    page.text(findings(run))
    for note in skipped_notes(run):
        page.notice(note)
    if result.scores.max() > _TOO_MUCH:
        page.notice(
            f"Much of {run.names[order[0]]} was replaced. Check that all the pictures show one "
            "thing from one place."
        )

    limits, step = _limits(result.composite), run.preview_step
    half = max(1, step // 2)
    page.heading("Clean composite")
    page.pictures(Picture(_shown(result.composite[::half, ::half], limits), "", photo=True))
    page.heading("Before, after and damage, worst first")
    for i in order[:_SHOWN]:
        before, after = (
            _shown(a, limits) for a in (run.previews[i], result.images[i][::step, ::step])
        )
        marked = after // 2
        marked[_any_in_block(result.damage[i], step)] = _MARK
        page.pictures(
            Picture(before, run.names[i], photo=True),
            Picture(after, "low rank" if run.low_rank else "restored", photo=True),
            Picture(marked, f"{_percent(result.scores[i])} damaged", photo=True),
        )
    page.heading("Damage scores")
    page.table(
        ["Picture", "Damaged", "Down (px)", "Right (px)", "Rotation (degrees)"],
        (
            [run.names[i], _percent(result.scores[i]), *result.motions[i].round(2) + 0.0]
            for i in order[:_LISTED]
        ),
    )
    if len(order) > _LISTED:
        page.text(f"{SCORES} lists all {len(order)} pictures.")
    page.write(folder)


def _percent(share: float) -> str:
    return "under 0.01%" if 0 < share < 1e-4 else f"{share:.2%}"


def _limits(composite: np.ndarray) -> tuple[float, float]:
    """The values shown as black and white. Deep pictures seldom fill their range."""
    if composite.dtype == np.uint8:
        return 0.0, 255.0
    colour = split_alpha(composite)[0]
    low, high = min(float(colour.min()), 0.0), float(colour.max())
    return low, low + (1.1 * (high - low) or 1.0)


def _shown(picture: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """The picture as 8-bit RGB."""
    colour = split_alpha(picture)[0].astype(np.float32)
    levels = np.nan_to_num((colour - limits[0]) * (255 / (limits[1] - limits[0]))).clip(0, 255)
    return np.broadcast_to(levels, (*colour.shape[:2], 3)).astype(np.uint8, order="C")


def _any_in_block(mask: np.ndarray, step: int) -> np.ndarray:
    """A smaller mask in which thin scratches still show."""
    rows = np.stack([mask[top : top + step].any(axis=0) for top in range(0, len(mask), step)])
    return np.logical_or.reduceat(rows, np.arange(0, mask.shape[1], step), axis=1)
