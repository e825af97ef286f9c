"""The ratings job: a file of user, item, rating rows in; predictions and suspects out."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ranksplit.api.options import whole
from ranksplit.completion import Completion, complete_ratings
from ranksplit.io.tables import ReadOptions, counted, write_csv
from ranksplit.jobs.common import Progress, Reporter, no_progress
from ranksplit.jobs.rating_inputs import Rows, read_pairs, read_ratings
from ranksplit.jobs.staging import staged
from ranksplit.support.files import PathLike

_DEFAULT_TOP = 10
_MOST_RANKED = 10**9  # Users times items. Ranking costs that, so beyond it, it must be asked for.
_DECIMALS = 4


@dataclass(frozen=True)
class RatingsRun:
    """A finished job. `test_rmse` is set when the asked pairs came with their true ratings."""

    source: Path
    completion: Completion
    notes: list[str]
    test_rmse: float | None


def run_ratings(
    source: PathLike,
    output: PathLike,
    *,
    predict: PathLike | None = None,
    top: int | None = None,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    rank: int | None = None,
    max_rank: int | None = None,
    save_model: PathLike | None = None,
    random_state: int = 0,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = no_progress,
    report: Reporter[RatingsRun] | None = None,
) -> RatingsRun:
    """Fit the ratings in `source`, and write the results into the folder `output`.

    The keywords are the options of `ranksplit ratings`.
    """
    if top is not None:
        whole("--top", top, 0)
    names = ["suspects.csv", "fake_users.csv"]
    wanted = {"top_items.csv": top != 0, "predictions.csv": predict}
    names += [name for name, is_wanted in wanted.items() if is_wanted]
    inputs = [source, *([predict] if predict else [])]
    with staged(
        "ratings",
        output,
        names,
        optional=list(wanted),
        save_model=save_model,
        overwrite=overwrite,
        inputs=inputs,
    ) as stage:
        progress("Reading", 0, None)
        reading, chosen = reading or ReadOptions(), {"user": user, "item": item, "rating": rating}
        given = read_ratings(source, reading, chosen)
        asked = read_pairs(predict, reading, given) if predict else None
        notes = [*given.notes, *(asked.notes if asked else ())]
        completion = complete_ratings(
            *(given.users, given.items, given.ratings),
            rank=rank,
            max_rank=max_rank,
            random_state=random_state,
            callback=lambda step: progress("Fitting", step.iteration, None),
            n_jobs=n_jobs,
        )
        n_users, n_items = completion.stored.shape
        if repeats := len(given.ratings) - completion.stored.nnz:
            notes.append(f"Averaged {counted(repeats, 'repeated rating')} with the first.")
        if top is None:
            top = _DEFAULT_TOP if n_users * n_items <= _MOST_RANKED else 0
            notes += [] if top else ["Ranking every item for every user is slow; --top does it."]

        progress("Writing", 0, None)
        _write_findings(stage.folder, completion, top, n_jobs)
        test_rmse = _write_predictions(stage.folder, completion, asked) if asked else None
        if stage.model:
            completion.save(stage.model)
        run = RatingsRun(Path(source), completion, notes, test_rmse)
        stage.write_summary(_summary(run, given, top))
        if report:
            report(run, stage.folder)
    return run


def _write_findings(folder: Path, completion: Completion, top: int, n_jobs: int | None) -> None:
    suspects, groups = completion.suspects(), completion.fake_groups
    write_csv(
        folder / "suspects.csv",
        {
            "user": suspects.rows,
            "item": suspects.cols,
            "rating": suspects.values,
            "expected": suspects.expected.round(_DECIMALS),
            "score": suspects.scores.round(2),
        },
    )
    members = [(who, n, g.direction) for n, g in enumerate(groups, 1) for who in g.users.tolist()]
    schema = ["user", "group", "direction"]
    write_csv(folder / "fake_users.csv", pl.DataFrame(members, schema, orient="row"))
    if top:
        everyone = completion.users[np.arange(completion.users.count)]
        best = completion.top_items(
            np.setdiff1d(everyone, completion.fake_users), top, n_jobs=n_jobs
        )
        frame = pl.DataFrame(
            {"user": best.users, "item": best.items, "predicted": best.ratings.round(_DECIMALS)}
        )
        place = pl.int_range(1, pl.len() + 1).over("user").alias("place")
        write_csv(folder / "top_items.csv", frame.select("user", place, "item", "predicted"))


def _write_predictions(folder: Path, completion: Completion, asked: Rows) -> float | None:
    users, items = asked.users.to_numpy(), asked.items.to_numpy()
    predicted, known = completion.predict(users, items), ~np.isnan(asked.ratings)
    columns: dict[str, Any] = {
        "user": asked.users,
        "item": asked.items,
        "predicted": predicted.round(_DECIMALS),
        **({"rating": asked.ratings} if known.any() else {}),
        "new_user": completion.users.positions(users) < 0,
        "new_item": completion.items.positions(items) < 0,
    }
    write_csv(folder / "predictions.csv", columns)
    return float(np.sqrt(np.mean((predicted - asked.ratings)[known] ** 2))) if known.any() else None


def _summary(run: RatingsRun, given: Rows, top: int) -> dict[str, Any]:
    completion = run.completion
    return {
        "input": run.source,
        "reading": asdict(given.dialect),
        "columns": given.columns,
        "users": completion.users.count,
        "items": completion.items.count,
        "ratings": completion.stored.nnz,
        **completion.choices,
        "test_rmse": run.test_rmse,
        "top": top,
        "suspects": len(completion.suspects().scores),
        "fake_groups": [asdict(group) for group in completion.fake_groups],
        "notes": run.notes,
    }
