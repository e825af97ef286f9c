"""The report of `ranksplit ratings`."""

from pathlib import Path

import numpy as np

from ranksplit.completion import Completion
from ranksplit.io.tables import counted
from ranksplit.jobs.ratings import RatingsRun
from ranksplit.report.charts import Chart
from ranksplit.report.page import Page

_SHOWN = 20
_VERBS = {"push": "the top rating", "nuke": "the bottom rating"}


def write_report(run: RatingsRun, folder: Path) -> None:
    """Write report.html into `folder`."""
    completion, page = run.completion, Page("Ratings", run.source.name)
    observed, suspects = completion.stored, completion.suspects()
    errors = {
        "RMSE on held-out ratings": completion.choices["validation_rmse"],
        "RMSE on the asked pairs": run.test_rmse or np.nan,
    }
    page.facts(
        {
            "Ratings": f"{observed.nnz:,}",
            "Users": f"{completion.users.count:,}",
            "Items": f"{completion.items.count:,}",
            "Taste factors": completion.rank,
            **{name: f"{error:.3g}" for name, error in errors.items() if np.isfinite(error)},
        }
    )
    if not completion.converged:
        page.notice("The fit had not settled when it stopped.")
    for note in run.notes:
        page.notice(note)

    page.heading("Fake raters")
    _add_fake_groups(page, completion)

    page.heading("Suspect ratings")
    page.text(
        f"{counted(len(suspects.scores), 'rating')} more than {completion.fit.threshold:g} "
        "deviations from the prediction; see suspects.csv. Some are honest surprises."
    )
    if len(suspects.scores):
        rows = zip(*(column[:_SHOWN].tolist() for column in suspects), strict=True)
        page.table(["User", "Item", "Rating", "Expected", "Deviations"], rows)

    page.heading("Best items for a new user")
    items = np.arange(completion.items.count)
    counts = np.bincount(observed.indices, minlength=len(items))
    expected = completion.fit.estimate.at(np.full(len(items), -1), items)
    best = np.argsort(-expected, kind="stable")[: _SHOWN // 2]
    rows = zip(completion.items[best].tolist(), expected[best], counts[best], strict=True)
    page.table(["Item", "Expected", "Ratings"], rows)

    page.heading("How the ratings are spread")
    page.charts(
        *(
            Chart(f"Ratings per {what}", {"ratings": -np.sort(-n)}, x_label=f"{what}s", log=True)
            for what, n in (("user", np.diff(observed.indptr)), ("item", counts))
        )
    )
    page.write(folder)


def _add_fake_groups(page: Page, completion: Completion) -> None:
    if not completion.fit.fake_groups:
        page.notice("No coordinated group of raters was found.", ok=True)
    for number, group in enumerate(completion.fit.fake_groups, 1):
        page.notice(
            f"Group {number}: {counted(len(group.users), 'user')} gave the same "
            f"{counted(len(group.items), 'item')} {_VERBS[group.direction]}. All their ratings "
            "were left out of the fit."
        )
        block = completion.stored[:, group.items].tocoo()
        honest = ~np.isin(block.row, group.users)
        rows = []
        for column, item in enumerate(completion.items[group.items[:_SHOWN]].tolist()):
            mine = block.col == column
            others = block.data[mine & honest]
            mean = others.mean() if len(others) else None
            rows.append(
                (item, mine.sum() - len(others), len(others), block.data[mine].mean(), mean)
            )
        page.table(["Item", "Group's ratings", "Others", "Mean", "Mean without the group"], rows)
        members = ", ".join(map(str, completion.users[group.users[: 5 * _SHOWN]]))
        more = " and others" if len(group.users) > 5 * _SHOWN else ""
        page.text(f"Members: {members}{more}. All are in fake_users.csv.")
