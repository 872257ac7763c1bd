"""Regress, forecast and fill time series, as `refrain-series` does.

Data is a path, a frame, a dict of columns, a list or dict of those, or an array of the shape
`[time, site, feature]`.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np

from . import _model
from ._errors import DataError
from ._frames import frame_like
from ._tables import FilePath, inputs, is_column

__all__ = ["Model", "Settings", "train"]

Time: TypeAlias = str | float | date | timedelta | np.datetime64
Sites: TypeAlias = str | Sequence[str | int]


class Settings(_model.TableSettings, total=False):
    """The flags of `refrain-series train`."""

    target: str | Sequence[str]
    site: str
    layered: str | Sequence[str]
    model: Literal["cnn-gru", "gru", "lstm", "segrnn"]
    horizon: int
    known: str | Sequence[str]
    fill: bool
    interval: float
    transform: Literal["none", "asinh"]
    valid_sites: Sites
    valid_after: Time
    test_sites: Sites
    test_after: Time


class _Reading(_model.Hardware, total=False):
    dates: Literal["dmy", "mdy"]
    window: int
    after: Time


def _array(name: str, values: Any) -> tuple[str, Any]:
    try:
        return name, np.ma.filled(np.ma.asarray(values, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} is no path, frame or array of numbers: {error}") from None


def _as_table(data: Any) -> Any:
    """A lone series of values as a table with one column."""
    if is_column(data):
        return data.to_frame(str(data.name or "value"))
    if isinstance(data, list | tuple) and any(isinstance(own, np.ndarray) for own in data):
        raise DataError("give one array of [time, site, feature], or a list of tables")
    return {"value": data} if isinstance(data, np.ndarray) and data.ndim == 1 else data


def _data(**given: Any) -> dict[str, list[Any]]:
    return {
        name: inputs(name, own if "targets" in name else _as_table(own), _array)
        for name, own in given.items()
    }


class Model(_model.Model):
    """A model of time series."""

    application = "series"

    def predict(
        self,
        data: Any,
        *,
        targets: Any = None,
        static: Any = None,
        last: bool = False,
        out: FilePath | None = None,
        **keywords: Unpack[_Reading],
    ) -> Any:
        """The predictions for every row: a frame for a frame, and an array for an array.

        A path gives a dict of arrays. With `out`, they go to that file instead.
        """
        data = _as_table(data)
        given, flags = _data(data=data, targets=targets, static=static), {**keywords, "last": last}
        if isinstance(data, np.ndarray) and out is None:
            with _model.scratch("predictions.npy") as path:
                self._call("predict", given, {**flags, "out": path})
                return np.load(path)
        columns = self._call("predict", given, {**flags, "out": out})["columns"]
        site, time = self._native.key_columns
        sources = {"site": site, "time": time, "origin": time}
        return frame_like(data, columns, sources, by_row="origin" not in columns)

    def evaluate(
        self,
        data: Any,
        *,
        targets: Any = None,
        static: Any = None,
        sites: Sites | None = None,
        before: Time | None = None,
        **keywords: Unpack[_Reading],
    ) -> dict[str, Any]:
        """The scores beside those of simple baselines, as `eval --json` gives them."""
        given = _data(data=data, targets=targets, static=static)
        return self._evaluate(given, {**keywords, "sites": sites, "before": before})


def train(
    data: Any = None,
    *,
    targets: Any = None,
    static: Any = None,
    valid: Any = None,
    valid_targets: Any = None,
    progress: bool = True,
    **settings: Unpack[Settings],
) -> Model:
    """Trains on `data`, or else on a simulated sample. Settings that you leave out are fitted to it."""
    if is_column(data) or isinstance(data, np.ndarray) and data.ndim == 1:
        settings.setdefault("target", [str(getattr(data, "name", None) or "value")])
    given = _data(
        data=data, targets=targets, static=static, valid=valid, valid_targets=valid_targets
    )
    return Model._made(["train"], given, settings, progress)
