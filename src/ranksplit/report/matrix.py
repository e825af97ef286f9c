"""The reports of `ranksplit matrix` and `ranksplit selftest`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ranksplit.report.charts import Chart
from ranksplit.report.page import Page, Picture
from ranksplit.results import diagnosis
from ranksplit.results.decomposition import Decomposition
from ranksplit.support.arrays import Array
from ranksplit.support.disk import thumbnail
from ranksplit.support.quantiles import row_medians

if TYPE_CHECKING:
    from ranksplit.jobs.matrix import MatrixRun
    from ranksplit.jobs.selftest import SelftestRun

_SIDE = 320
_COLOURS = np.array([(31, 111, 194), (255, 255, 255), (214, 64, 69)])  # Low, usual, high.
_MISSING = (120, 120, 120)


def write_report(run: "MatrixRun", folder: Path) -> None:
    page = Page("Low rank plus sparse", run.source.name)
    for note in run.notes:
        page.notice(note)
    _add_split(page, run.X, run.decomposition)
    page.write(folder)


def write_selftest_report(run: "SelftestRun", folder: Path) -> None:
    recipe, verdict = run.recipe, run.verdict
    subject = (
        f"{recipe.rows} x {recipe.columns}, rank {recipe.rank}, {recipe.outliers:.1%} outliers, "
        f"{recipe.noise:.2%} noise"
    )
    page = Page("Self-test", subject)
    page.notice(
        f"The planted problem was {'' if verdict.passed else 'not '}recovered.", ok=verdict.passed
    )
    page.facts(
        {
            "error of L": verdict.error,
            "most that passes": verdict.allowed_error,
            "support precision": verdict.precision,
            "support recall": verdict.recall,
        }
    )
    _add_split(page, run.X, run.decomposition)
    page.write(folder)


def _add_split(page: Page, X: Array, d: Decomposition) -> None:
    page.facts(diagnosis.facts(d))
    page.heading("Does the data suit the model?")
    for check in d.checks:
        page.notice(check.message, ok=check.ok)
    page.heading("The split")
    X = X.tocsr() if hasattr(X, "tocsr") else X
    step = [-(-length // _SIDE) for length in d.shape]
    data = X[:: step[0], :: step[1]].toarray() if hasattr(X, "toarray") else thumbnail(X, _SIDE)
    parts = [np.real(part).astype(float) for part in (data, *(thumbnail(p, _SIDE) for p in d))]
    centre = row_medians(parts[1].T)
    unit = 4 * row_medians(np.abs(parts[0] - centre).T)
    unit = np.where(unit > 0, unit, np.median(unit) or np.abs(centre).max() or 1.0)
    shown = {
        "X: the data": parts[0] - centre,
        "L: what is normal": parts[1] - centre,
        "S: the outliers": parts[2],
    }
    page.pictures(
        *(Picture(_heat(part / unit), name, stretch=True) for name, part in shown.items())
    )
    sampled = " Only evenly spaced rows and columns are drawn." if max(step) > 1 else ""
    page.text(
        "Each column is on its own scale: blue is below its usual value, red above, grey missing."
        + sampled
    )
    page.heading("Singular values and convergence")
    plain, history = d.pca_singular_values, d.history
    spectra = {"L": d.singular_values[: len(plain)], "plain PCA": plain}
    page.charts(
        Chart("Singular values", spectra, x_label="component", log=True),
        Chart("Residual", {"residual": history.residual}, x_label="iteration", log=True),
    )
    page.charts(
        Chart("Rank", {"rank": history.rank}, x_label="iteration"),
        Chart("Outliers (%)", {"outliers": 100 * history.outlier_share}, x_label="iteration"),
    )


def _heat(values: np.ndarray) -> np.ndarray:
    pixels = np.stack([np.interp(values, (-1, 0, 1), channel) for channel in _COLOURS.T], axis=-1)
    return np.where(np.isnan(values)[..., None], _MISSING, pixels).astype(np.uint8)
