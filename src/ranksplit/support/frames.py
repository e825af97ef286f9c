"""Taking data frames apart, and putting their labels back on results."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ranksplit.support.errors import InputError


@dataclass(frozen=True)
class Labels:
    """A frame's library, column names and (for pandas) index."""

    library: str
    columns: Any
    index: Any = None

    @classmethod
    def of(cls, frame: Any) -> Self:
        return cls(library_of(frame) or "", frame.columns, getattr(frame, "index", None))

    def wrap(self, array: np.ndarray) -> Any:
        """`array` as the same kind of frame."""
        if self.library == "pandas":
            import pandas as pd

            return pd.DataFrame(array, index=self.index, columns=self.columns, copy=False)
        import polars as pl

        # Unpacking one series spares a Python call a column, but it holds under 2^32 cells.
        if array.flags.c_contiguous and 0 < array.size < 2**32:
            return pl.Series(array).arr.to_struct(list(self.columns)).struct.unnest()
        return pl.DataFrame(dict(zip(self.columns, array.T, strict=True)))

    def as_fields(self) -> dict[str, Any]:
        """The labels as JSON values."""
        if self.library == "polars":
            return {"library": self.library, "columns": list(self.columns)}
        axes = {"columns": _axis_as_fields(self.columns), "index": _axis_as_fields(self.index)}
        return {"library": self.library, **axes}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        if fields["library"] == "polars":
            return cls("polars", fields["columns"])
        return cls("pandas", _axis_from(fields["columns"]), _axis_from(fields["index"]))


def library_of(table: Any, kind: str = "DataFrame") -> str | None:
    """ "pandas" or "polars", if `table` is that library's `kind` of object. Neither is imported."""
    for library in ("pandas", "polars"):
        if library in sys.modules and isinstance(table, getattr(sys.modules[library], kind)):
            return library
    return None


def unwrap(table: Any) -> tuple[Any, Labels | None]:
    """A pandas or Polars frame as an array, with NaN for nulls, and its labels.

    Anything else comes back as it is. A column that is not numeric is refused by name.
    """
    if not (library := library_of(table)):
        return table, None
    return (_pandas_values if library == "pandas" else _polars_values)(table), Labels.of(table)


def _pandas_values(frame: Any) -> np.ndarray:
    kinds = set(frame.dtypes)
    if any(kind.kind not in "biufc" for kind in kinds):
        _refuse_text([name for name, kind in frame.dtypes.items() if kind.kind not in "biufc"])
    plain = [getattr(kind, "numpy_dtype", kind) for kind in kinds]
    exact = all(kind.kind in "fc" for kind in plain)
    dtype = np.result_type(np.float32 if exact else float, *plain)
    return frame.to_numpy(dtype=dtype, na_value=np.nan)


def _polars_values(frame: Any) -> np.ndarray:
    pl, kinds = sys.modules["polars"], set(frame.dtypes)
    if text := [kind for kind in kinds if not (kind.is_numeric() or kind in (pl.Boolean, pl.Null))]:
        _refuse_text([name for name, kind in frame.schema.items() if kind in text])
    alike = len(kinds) == 1 and kinds.pop() in (pl.Float32, pl.Float64)
    return (frame if alike else frame.cast(pl.Float64)).to_numpy()


def _refuse_text(names: list[Any]) -> None:
    raise InputError(
        f"These columns are not numeric: {', '.join(map(repr, names))}. Drop them, or use "
        "find_anomalies, which carries such columns along."
    )


def _axis_as_fields(axis: Any) -> list[dict[str, Any]]:
    """Each level of a pandas index as its name, dtype and values. Other objects become text."""
    levels = []
    for number in range(axis.nlevels):
        level = axis.get_level_values(number)
        values = level.asi8.tolist() if hasattr(level, "asi8") else map(_as_json, level.tolist())
        levels.append(
            {"name": _as_json(level.name), "dtype": str(level.dtype), "values": [*values]}
        )
    return levels


def _as_json(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else str(value)


def _axis_from(levels: list[dict[str, Any]]) -> Any:
    import pandas as pd

    def build(name: Any, dtype: str, values: list[Any]) -> Any:
        if dtype.startswith("period"):
            return pd.PeriodIndex.from_ordinals(values, freq=pd.PeriodDtype(dtype).freq, name=name)
        return pd.Index(values, dtype=None if dtype.startswith("interval") else dtype, name=name)

    built = [build(**level) for level in levels]
    return built[0] if len(built) == 1 else pd.MultiIndex.from_arrays(built)
