"""The table command: files saved in many ways, and its cost on a million rows."""

import io
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, best_time, peak_memory

SENSORS = 50


def saved_ways(path: Path) -> Iterator[tuple[str, bytes]]:
    """A file with its dates in the first column, saved again in each way that people do."""
    import polars as pl

    text = path.read_text(encoding="utf-8-sig")
    separator = ";" if ";" in text.partition("\n")[0] else ","
    names, *rows = [line.rstrip(separator).split(separator) for line in text.splitlines()]
    rows = [row for row in rows if any(row)]
    first = next(j for j, cell in enumerate(rows[0]) if ":" not in cell and "-" not in cell[1:])

    def joined(lines, separator=",", end="\n"):
        return "".join(separator.join(line) + end for line in lines).encode()

    def numbers(spell):
        return [names] + [row[:first] + [spell(cell) for cell in row[first:]] for row in rows]

    def dates(form):
        parse = datetime.fromisoformat if first == 1 else lambda c: datetime.strptime(c, "%d-%m-%Y")
        form += " %H:%M:%S" * (first == 1)
        return joined([names] + [[parse(row[0]).strftime(form), *row[1:]] for row in rows])

    def grouped(cell):
        return f"{float(cell):,}".removesuffix(".0")

    clean, swap = [names, *rows], str.maketrans(",.", ".,")
    totals = [f"{sum(float(row[j]) for row in rows):.2f}" for j in range(first, len(names))]
    yield "decimal commas", joined(numbers(lambda cell: cell.replace(".", ",")), ";")
    yield "tabs", joined(clean, "\t")
    yield "sep= line", b"sep=;\n" + joined(clean, ";")
    yield "byte-order mark", b"\xef\xbb\xbf" + joined(clean)
    yield "CRLF", joined(clean, end="\r\n")
    yield "title", joined([["Plant report"], [], *clean])
    yield "no header", joined(rows)
    yield "empty rows and columns", joined(["", *r, ""] for r in [*clean[:9], [], *clean[9:], []])
    yield "#N/A", joined(numbers(lambda cell: "#N/A" if float(cell) == -200 else cell))
    yield "thousands commas", joined(numbers(lambda cell: f'"{grouped(cell)}"'))
    yield "thousands points", joined(numbers(lambda cell: grouped(cell).translate(swap)), ";")
    for form in ("%m/%d/%Y", "%d.%m.%y", "%d %b %Y"):
        yield f"dates as {form}", dates(form)
    yield "totals", joined([*clean, ["Total", *[""] * (first - 1), *totals]])
    frame = pl.read_csv(joined(clean), infer_schema_length=None, try_parse_dates=True)
    for kind, write in (("xlsx", frame.write_excel), ("Parquet", frame.write_parquet)):
        write(stored := io.BytesIO())
        yield kind, stored.getvalue()


def table_files(data: Path) -> Iterator[Row]:
    from ranksplit.jobs.table import run_table

    with tempfile.TemporaryDirectory() as scratch:
        copy, out = Path(scratch, "copy"), Path(scratch, "out")
        for path in sorted((data / "tables").glob("*.csv")):
            clean = run_table(path, out, overwrite=True).anomalies.row_scores
            same = {}
            for way, content in saved_ways(path):
                copy.write_bytes(content)
                run = run_table(copy, out, overwrite=True)
                same[way] = run.timeline.ordered and np.array_equal(run.anomalies.row_scores, clean)
            wrong = "".join(f"; not {way}" for way in same if not same[way])
            measured = f"{sum(same.values())} of {len(same)}{wrong}"
            yield Row(
                f"{path.name}: ways of saving with the same scores", measured, "all", not wrong
            )


def log_frame(rows: int, width: int, seed: int = 0) -> Any:
    """Sensors that follow five signals, read once a second, with a spike in one cell in 1,000."""
    import polars as pl

    rng = np.random.default_rng(seed)
    signals = np.sin(np.arange(rows)[:, None] / rng.uniform(50, 5000, 5))
    X = signals @ rng.normal(size=(5, width))
    X += 0.05 * rng.standard_normal(X.shape, np.float32)
    X.flat[rng.integers(0, X.size, X.size // 1000)] += 3
    times = pl.Series("time", np.arange(rows) * 1000 + 1_700_000_000_000).cast(pl.Datetime("ms"))
    return pl.DataFrame(X.round(4), [f"s{j}" for j in range(width)]).select(times, pl.all())


def write_log(path: Path, rows: int) -> None:
    log_frame(rows, SENSORS).write_csv(path, float_precision=4, datetime_format="%Y-%m-%d %H:%M:%S")


def forest_script(log: Path, scores: Path) -> str:
    """The peer: pandas reads the log, and IsolationForest's row scores are written as CSV.

    Polars reads a workbook for it, which is faster than any engine of pandas.
    """
    read = {
        ".csv": "pandas.read_csv({!r}, index_col=0)",
        ".parquet": "pandas.read_parquet({!r}).set_index('time')",
        ".xlsx": "__import__('polars').read_excel({!r}).to_pandas().set_index('time')",
    }[log.suffix]
    return (
        "import pandas; from sklearn.ensemble import IsolationForest\n"
        f"X = {read.format(str(log))}\n"
        "scores = IsolationForest(random_state=0).fit(X).score_samples(X)\n"
        f"pandas.Series(scores, X.index).to_csv({str(scores)!r})"
    )


def table_scale(data: Path) -> Iterator[Row]:
    """Each figure is the better of two new processes, from the CSV file to the written results."""
    with tempfile.TemporaryDirectory() as scratch:
        log, out = Path(scratch, "log.csv"), Path(scratch, "out")
        arguments = ["table", str(log), "-o", str(out), "--overwrite", "--quiet"]
        ours = (
            f"import sys; from ranksplit.cli import main; sys.argv[1:] = {arguments}\n"
            "try: main()\nexcept SystemExit as end: assert end.code == 0"
        )
        peer = forest_script(log, out / "peer.csv")

        def cost(code: str) -> tuple[float, int]:
            peaks: list[int] = []
            return best_time(lambda: peaks.append(peak_memory(code)), budget=20, most=2), peaks[0]

        costs = []
        for rows in (2_000, 250_000, 1_000_000):  # The first run fills the compiler's cache.
            write_log(log, rows)
            costs.append(cost(ours))
        (_, (quarter_time, quarter_peak), (time, peak)), (peer_time, peer_peak) = costs, cost(peer)
        report = (out / "report.html").stat().st_size / 1e6
    what = f"`ranksplit table`, a million rows by {SENSORS}"
    growth = time / quarter_time, peak / quarter_peak
    yield Row(
        f"{what}: time and memory over a quarter million's",
        f"{growth[0]:.1f}x and {growth[1]:.1f}x",
        "linear (4x)",
        max(growth) < 4.5,
    )
    yield Row(
        f"{what}: against pandas and IsolationForest, which write only row scores",
        f"{time:.1f} s, {peak / 1e9:.1f} GB against {peer_time:.1f} s, {peer_peak / 1e9:.1f} GB",
        "no slower",
        time <= peer_time,
    )
    yield Row(f"{what}: report", f"{report:.2f} MB", "under 5 MB", report < 5)


SUITES = {"table-files": table_files, "table-scale": table_scale}
