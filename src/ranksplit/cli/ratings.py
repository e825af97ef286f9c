"""`ranksplit ratings`."""

from pathlib import Path

from ranksplit.cli.common import DEFAULTS, Common, say, tell
from ranksplit.cli.reading import READING, Reading


def ratings(
    source: Path,
    /,
    *,
    predict: Path | None = None,
    top: int | None = None,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    rank: int | None = None,
    max_rank: int | None = None,
    save_model: Path | None = None,
    random_state: int = 0,
    reading: Reading = READING,
    common: Common = DEFAULTS,
) -> None:
    """Predict ratings, recommend items, and find suspect ratings and fake raters.

    Parameters
    ----------
    source
        A CSV, TSV, Excel or Parquet file with a user, an item and a rating in each row.
    predict
        A file of user, item pairs to predict. If it has ratings too, the error is reported.
    top
        How many items to recommend to each user; 0 for none. By default 10.
    user
        The column of users, by name or number. By default it is found.
    item
        The column of items.
    rating
        The column of ratings.
    rank
        The number of taste factors. By default it is chosen on held-out ratings.
    max_rank
        The most factors to try.
    save_model
        Save the model to this file, for ranksplit.load. It holds a copy of the ratings.
    random_state
        Another seed than 0.
    """
    from ranksplit.jobs.ratings import run_ratings
    from ranksplit.report.ratings import write_report

    with common.job("ratings") as shared:
        run = run_ratings(
            source,
            predict=predict,
            top=top,
            user=user,
            item=item,
            rating=rating,
            rank=rank,
            max_rank=max_rank,
            save_model=save_model,
            random_state=random_state,
            reading=reading.options(),
            report=write_report,
            **shared,
        )
    for note in run.notes:
        say(note)
    tell(run.completion.summary())
    if run.test_rmse is not None:
        tell(f"RMSE on the asked pairs: {run.test_rmse:.4f}")
