"""Columns of results as a frame of the kind that was given."""

import datetime
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._tables import cell, columns_of, flattened, is_table, library_of


def _parser(example: Any) -> Callable[[str], Any]:
    """What makes a value like `example` of its text."""
    if isinstance(example, bool | np.bool_):
        return {"True": True, "False": False}.__getitem__
    if isinstance(example, int | np.integer):
        return int
    if isinstance(example, float | np.floating):
        return float
    if isinstance(example, datetime.datetime):
        return datetime.datetime.fromisoformat
    if isinstance(example, datetime.date):
        return lambda text: datetime.date.fromisoformat(text[:10])
    if isinstance(example, datetime.timedelta):
        return lambda text: datetime.timedelta(seconds=float(text))
    if hasattr(example, "freq"):
        return lambda text: type(example)(text, example.freq)
    return str


def _source(data: Any, name: str | None) -> Any:
    """The values that the column `name` of a table has, if it has that."""
    if not is_table(data):
        return None
    if library_of(data) == "pandas":
        columns = flattened(data).items()
    else:
        columns = columns_of(data.slice(0, 1000) if library_of(data) == "pyarrow" else data)
    return next((own for key, own in columns if key.lower() == (name or "").lower()), None)


def _typed(texts: list[str], source: Any) -> list[Any]:
    """Ids, labels or times in the type of their `source`, or else as `bool` or `int` if they are so."""
    example: Any = False if set(texts) <= {"True", "False"} else 0
    if source is not None:
        example = next((own for own in source if cell(own)), "")
    parse = _parser(
        example.astype("M8[us]").item() if isinstance(example, np.datetime64) else example
    )
    try:
        values = {text: parse(text) for text in set(texts)}
    except (KeyError, ValueError):
        return texts
    if source is None and any(
        str(value) != text or abs(value) >= 2**63 for text, value in values.items()
    ):
        return texts
    return [values[text] for text in texts]


def _times(kind: str | None, times: list[datetime.datetime], source: Any, by_clock: bool) -> Any:
    """A column of the type of `source`. Days ahead go `by_clock`, even if its zone's offset changes."""
    library = importlib.import_module(kind or "numpy")
    naive = [own.replace(tzinfo=None) for own in times]
    if kind == "pandas":
        return library.array(
            naive if by_clock and hasattr(source.dtype, "tz") else times, source.dtype
        )
    if kind == "polars" and by_clock:
        return library.Series(naive).dt.replace_time_zone(source.dtype.time_zone).cast(source.dtype)
    if kind == "polars":
        return library.Series(times, dtype=source.dtype)
    return np.array(times, "M8[us]") if kind is None and times[0].tzinfo is None else times


def frame_like(
    data: Any,
    columns: Mapping[str, Any],
    sources: Mapping[str, str | None],
    *,
    by_row: bool = False,
) -> Any:
    """`columns` as a frame of the kind of `data`, or else as a dict of arrays.

    `sources` has the columns of `data` that some of them repeat. If there is a result for each row
    and those are `by_row`, they keep pandas' index.
    """
    if not columns:
        return None
    parts = list(data.values()) if isinstance(data, Mapping) and not is_table(data) else data
    first = parts[0] if isinstance(parts, list | tuple) else parts
    kind, made = library_of(first) if is_table(first) else None, dict(columns)
    library = importlib.import_module(kind or "numpy")
    for name in made.keys() & sources.keys():
        source = _source(first, sources[name])
        made[name] = _typed(made[name], source)
        if made[name] and isinstance(made[name][0], datetime.datetime):
            rows = zip(columns[name], columns.get("origin", []), strict=False)
            is_ahead = name == "time" and "origin" in columns
            by_clock = is_ahead and all(time[11:19] == origin[11:19] for time, origin in rows)
            made[name] = _times(kind, made[name], source, by_clock)
    if kind is None:
        texts = {name for name, own in made.items() if len(own) and isinstance(own[0], str)}
        return {
            name: np.asarray(own, object if name in texts else None) for name, own in made.items()
        }
    frame = library.table(made) if kind == "pyarrow" else library.DataFrame(made)
    if kind == "pandas" and by_row and first is data and len(frame) == len(data):
        frame.index = data.index
    return frame
