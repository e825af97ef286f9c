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

    def wrap(self, array: np.ndarray) -> Any:
        """`array` as the same kind of frame."""
        if self.library == "pandas":
            import pandas as pd

            return pd.DataFrame(array, index=self.index, columns=self.columns, copy=False)
        import polars as pl

        return pl.DataFrame(array, schema=list(self.columns), orient="row")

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


def unwrap(table: Any) -> tuple[Any, Labels | None]:
    """A pandas or Polars frame as an array, with NaN for nulls, and its labels.

    Anything else comes back as it is. A column that is not numeric is refused by name.
    """
    for library in ("pandas", "polars"):
        if library in sys.modules and isinstance(table, sys.modules[library].DataFrame):
            break
    else:
        return table, None
    if library == "pandas":
        _refuse_text([name for name, kind in table.dtypes.items() if kind.kind not in "biufc"])
        kinds = [getattr(kind, "numpy_dtype", kind) for kind in set(table.dtypes)]
        dtype = np.result_type(np.float32, *kinds)
        dtype = dtype if all(kind.kind in "fc" for kind in kinds) else np.result_type(dtype, float)
        values = table.to_numpy(dtype=dtype, na_value=np.nan)
        return values, Labels(library, table.columns, table.index)
    pl = sys.modules["polars"]
    usable = (pl.Boolean, pl.Null)
    _refuse_text(
        [n for n, kind in table.schema.items() if not (kind.is_numeric() or kind in usable)]
    )
    single = all(kind == pl.Float32 for kind in table.dtypes)
    return table.cast(pl.Float32 if single else pl.Float64).to_numpy(), Labels(
        library, table.columns
    )


def _refuse_text(names: list[Any]) -> None:
    if names:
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
