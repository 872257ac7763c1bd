"""Paths and tables on their way in."""

import datetime
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ._errors import DataError

FilePath: TypeAlias = str | os.PathLike[str]


def is_path(data: object) -> TypeGuard[FilePath]:
    return isinstance(data, str | os.PathLike)


def library_of(data: object) -> str | None:
    if isinstance(data, Iterator):
        return None
    names = {own.__module__.partition(".")[0] for own in type(data).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow") if name in names), None)


def is_column(data: object) -> bool:
    """Whether it is a series of pandas or Polars."""
    return library_of(data) is not None and hasattr(type(data), "to_frame")


def is_table(data: object) -> bool:
    if library_of(data) == "polars" and hasattr(type(data), "collect"):
        raise TypeError("a lazy frame has no rows yet; give frame.collect()")
    if library_of(data) in ("pandas", "polars"):
        return hasattr(type(data), "columns")
    if isinstance(data, Mapping):
        return not any(is_table(own) for own in data.values())
    return hasattr(data, "__arrow_c_stream__")


def listed(data: Any) -> Any:
    """A list of dicts of values as a dict of columns, and any other iterable as a list."""
    rows = list(data)
    if not rows or not all(
        isinstance(own, Mapping) and any(map(np.isscalar, own.values())) for own in rows
    ):
        return rows
    names = {name: None for own in rows for name in own}
    return {name: [own.get(name) for own in rows] for name in names}


def cell(value: object) -> str:
    """What a CSV file would have for it."""
    if isinstance(value, str):
        return value
    if isinstance(value, datetime.timedelta | np.timedelta64):
        value = value / np.timedelta64(1, "s")
    text = "" if isinstance(value, list | dict | np.ndarray) else str(value)
    if hasattr(value, "start_time"):
        # pandas writes a week as its first day and its last.
        text = text.partition("/")[0]
    if isinstance(value, float | np.floating):
        text = text.removesuffix(".0")
    return "" if text in ("None", "nan", "NaT", "<NA>") else text


def flattened(frame: Any) -> Any:
    """A pandas frame with the levels of its index that have a name or hold times as columns."""
    index, frame = frame.index, frame.reset_index(drop=True)
    frame.columns = [str(name) for name in frame.columns]
    for level in reversed(range(index.nlevels)):
        values = index.get_level_values(level)
        has_time = any(name.lower() in ("time", "date") for name in frame.columns)
        name = (
            "time"
            if values.name is None and hasattr(values, "freq") and not has_time
            else values.name
        )
        if name is not None and str(name) not in frame.columns:
            frame.insert(0, str(name), values)
    return frame


def columns_of(table: Any) -> list[tuple[str, Any]]:
    """Each column's name, and something that iterates over its values."""
    match library_of(table):
        case "pandas":
            return [(name, own.to_numpy()) for name, own in flattened(table).items()]
        case "polars":
            return [(own.name, own) for own in table.get_columns()]
        case "pyarrow":
            return list(table.to_pydict().items())
    return [(str(name), own) for name, own in table.items()] if isinstance(table, Mapping) else []


def _content(name: str, table: Any) -> Any:
    """Arrow's stream of a frame, or else its cells as text."""
    # pandas needs pyarrow for its stream, and that takes neither mixed objects nor periods.
    if library_of(table) == "pandas" and importlib.util.find_spec("pyarrow"):
        table = flattened(table)
        if table.columns.is_unique:
            odd = [
                own
                for own, kind in table.dtypes.items()
                if str(kind).startswith(("object", "period"))
            ]
            return table.assign(**{own: table[own].map(cell) for own in odd}).__arrow_c_stream__()
    elif library_of(table) != "pandas" and not isinstance(table, Mapping):
        return table.__arrow_c_stream__()
    columns = columns_of(table)
    for column, values in columns:
        if (
            isinstance(values, str)
            or not isinstance(values, Iterable)
            or getattr(values, "ndim", 1) != 1
        ):
            raise DataError(f"{name}: column {column!r} is not a list with one value for each row")
    return [(column, [cell(own) for own in values]) for column, values in columns]


def table(name: str, data: Any, recordings: Sequence[Any] = ()) -> tuple[str, Any, Sequence[Any]]:
    """A table as the extension takes it."""
    return name, _content(name, data), recordings


def inputs(name: str, data: Any, other: Callable[[str, Any], Any] | None = None) -> list[Any]:
    """The paths and tables of the argument `name`. `other` converts a value that is neither."""
    if data is None:
        return []
    data = listed(data) if isinstance(data, list | tuple) else data
    parts = {f"<{name}>": data}
    if isinstance(data, list):
        # These are the names of sites and recordings too.
        parts = {
            str(at) if name == "data" else f"<{name} {at}>": own for at, own in enumerate(data)
        }
    elif isinstance(data, Mapping) and not is_table(data):
        parts = {str(key): own for key, own in data.items()}
    if not parts:
        raise DataError(f"`{name}` is empty")

    def convert(own: str, value: Any) -> Any:
        if is_path(value):
            return os.path.expanduser(value)
        if is_table(value):
            return table(own, value)
        if other is None:
            raise TypeError(
                f"`{name}` has a {type(value).__name__}; give a path, a frame or a dict of columns"
            )
        return other(own, value)

    return [convert(own, value) for own, value in parts.items()]
