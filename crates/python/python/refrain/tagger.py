"""Label each step of a recording, or the whole of it, as `refrain-tagger` does.

Data is a path, a frame, a dict of columns, or a list or dict of those. In a list, a recording may
also be an array of `[steps, features]`, or a tuple of that and its labels.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from . import _model
from ._errors import DataError
from ._frames import frame_like
from ._tables import FilePath, columns_of, inputs, is_table, table

__all__ = ["Model", "Settings", "train"]


class _Recordings(_model.Hardware, total=False):
    id: str
    wake: str | int
    step_seconds: float


class Settings(_model.TableSettings, _Recordings, total=False):
    """The flags of `refrain-tagger train`."""

    label: str
    subject: str
    merge: str | Sequence[str] | Mapping[str, str | list[str]]
    unscored: str | Sequence[str | int]
    class_weights: str | Mapping[Any, float]
    normalize: Literal["training", "recording", "both"]
    per: Literal["step", "sequence"]
    cell: Literal["rnn", "rnn-relu", "lstm", "gru"]
    unidirectional: bool


class _Reading(_Recordings, total=False):
    dates: Literal["dmy", "mdy"]
    report: FilePath


def _recording(name: str, given: Any) -> Any:
    features, *labels = given if isinstance(given, tuple) else (given,)
    if len(labels) > 1 or not is_table(features) and np.ndim(features) != 2:
        raise DataError(
            "give a list of recordings, each [steps, features] or a tuple of that and its labels"
        )
    if is_table(features):
        columns = dict(columns_of(features))
    else:
        # With the width in each name, a model finds no column in an array of another width.
        rows = np.asarray(features).T
        columns = {f"x{number}_of_{len(rows)}": own for number, own in enumerate(rows, 1)}
    if labels:
        steps = len(next(iter(columns.values()), []))
        columns["label"] = labels[0] if np.ndim(labels[0]) else labels * steps
    return table(name, columns)


class Model(_model.Model):
    """A model that labels sequences."""

    application = "tagger"

    def predict(
        self, data: Any, *, out: FilePath | None = None, **keywords: Unpack[_Reading]
    ) -> Any:
        """Each step's label and probabilities, as a frame of the kind that was given.

        Other data gives a dict of arrays. With `out`, they go to that file instead.
        """
        result = self._call(
            "predict", {"data": inputs("data", data, _recording)}, {**keywords, "out": out}
        )
        recording, label = self._native.key_columns
        sources = {"id": keywords.get("id", recording), "label": label}
        return frame_like(data, result["columns"], sources, by_row=True)

    def evaluate(self, data: Any, **keywords: Unpack[_Reading]) -> dict[str, Any]:
        """The scores, pooled and for each recording, as `eval --json` gives them."""
        return self._evaluate({"data": inputs("data", data, _recording)}, keywords)


def train(
    data: Any = None, *, valid: Any = None, progress: bool = True, **settings: Unpack[Settings]
) -> Model:
    """Trains on `data`, or else on simulated nights. Settings that you leave out are fitted to it."""
    given = {"data": inputs("data", data, _recording), "valid": inputs("valid", valid, _recording)}
    return Model._made(["train"], given, settings, progress)
