"""Which columns are measurements, and which are times, ids or labels written as numbers."""

import re
from collections.abc import Sequence

import numpy as np

STAMPS = {"timestamp", "datetime", "date", "datum", "日期", "时间戳"}
TIMES = STAMPS | {"time", "t", "ts", "epoch", "step", "seconds", "zeit", "时间", "時間"}
CALENDAR = {"year", "month", "week", "day", "hour", "minute", "second"}
IDS = {"id", "uuid", "key", "index", "no", "nr", "serial", "zip", "postcode", "编号", "序号"}
LABELS = {"label", "labels", "class", "target", "y", "anomaly", "anomalous", "outlier", "fault"}
LABELS |= {"faulty", "failure", "fraud", "attack", "changepoint", "标签", "异常"}
# Seconds since 1970 in the years 2001 to 2033.
EPOCH = (1e9, 2e9)
# A few rows may count up by chance.
FEWEST_COUNTED = 10


def words(name: object) -> list[str]:
    """The lower-case words of a column's name, without a unit in brackets."""
    bare = re.sub(r"[(\[].*", "", str(name))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).lower()) or [""]


def text_role(name: object) -> str:
    """The role of a column of text: "time", "id" or "text"."""
    parts = words(name)
    return "time" if "".join(parts) in TIMES else "id" if parts[-1] in IDS else "text"


def plainly_measured(names: Sequence[object], head: np.ndarray) -> np.ndarray:
    """The columns whose first rows settle that they are analysed: fractions that are no times."""
    untimed = [not _names_time(name) for name in names]
    return (np.floor(head) < head).any(axis=0) & np.array(untimed, bool)


def _names_time(name: object) -> bool:
    parts = words(name)
    stamp = "".join(parts) in STAMPS
    return stamp or bool({parts[0], parts[-1]} & TIMES) or str(name).lower() in CALENDAR


def number_role(name: object, values: np.ndarray) -> str:
    """The role of a column of numbers, NaN for gaps: "time", "id", "label" or "analysed"."""
    parts, whole_name = words(name), str(name).lower()
    ends = {parts[0], parts[-1]}
    head = values[:1000][np.isfinite(values[:1000])]
    whole = bool((head == np.floor(head)).all())
    if "".join(parts) in STAMPS:
        return "time"
    if not (whole or _names_time(name)):
        return "analysed"

    numbers = values[np.isfinite(values)]
    if not len(numbers):
        return "analysed"
    steps = np.diff(numbers) * np.sign(numbers[-1] - numbers[0])
    steady = bool(steps.any() and (steps >= 0).all())
    low, high = numbers.min(), numbers.max()
    epochs = any(EPOCH[0] < low / unit <= high / unit < EPOCH[1] for unit in (1, 1e3, 1e6, 1e9))
    if (ends & TIMES and (steady or epochs)) or (whole_name in CALENDAR and (steady or whole)):
        return "time"
    if not whole:
        return "analysed"
    if ends & LABELS and (np.isin(numbers, (0, 1)).all() or parts in (["label"], ["class"])):
        return "label"
    counts = len(numbers) >= FEWEST_COUNTED and (steps == 1).all()
    # "NO" is also nitric oxide, and there is a UV index. Unlike row numbers they go up and down.
    doubtful = parts == ["no"] or (parts[-1] == "index" and len(parts) > 1)
    return "id" if counts or (parts[-1] in IDS and (steady or not doubtful)) else "analysed"
