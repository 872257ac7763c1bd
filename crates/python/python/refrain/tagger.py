"""Label each step of a recording, or the whole of it, as `refrain-tagger` does.

Data is a path, a frame, a dict of columns, or a list or dict of those. In a list, a recording may
also be an array of `[steps, features]`, or a tuple of that and its labels.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from . import _model
from ._errors import DataError
from ._tables import FilePath, frame_like, inputs, table

__all__ = ["Model", "Settings", "train"]


class _Recordings(_model.Hardware, total=False):
    id: str
    wake: str | int
    step_seconds: float


class Settings(_model.TableSettings, _Recordings, total=False):
    """The flags of `refrain-tagger train`."""

    label: str
    subject: str
    merge: str | Sequence[str] | Mapping[str, str]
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
    if np.ndim(features) != 2 or len(labels) > 1:
        raise DataError(
            f"{name}: give a list of recordings, each [steps, features] or a tuple of that and its labels"
        )
    columns = {f"x{number}": own for number, own in enumerate(np.asarray(features).T)}
    if labels:
        columns["label"] = labels[0] if np.ndim(labels[0]) else labels * len(features)
    return table(name, columns)


def _inputs(name: str, data: Any) -> list[Any]:
    """The recordings of a list are named by their places in it."""
    parts = inputs(name, data, _recording)
    if name != "data" or not isinstance(data, list | tuple):
        return parts
    return [own if isinstance(own, str) else (str(at), *own[1:]) for at, own in enumerate(parts)]


class Model(_model.Model):
    """A model that labels sequences."""

    application = "tagger"

    def predict(
        self, data: Any, *, out: FilePath | None = None, **keywords: Unpack[_Reading]
    ) -> Any:
        """Each step's label and probabilities, as a frame of the kind that was given.

        Other data gives a dict of arrays. With `out`, they go to that file instead.
        """
        result = self._call("predict", {"data": _inputs("data", data)}, {**keywords, "out": out})
        recording, label = self._native.key_columns
        sources = {"id": keywords.get("id", recording), "label": label}
        return frame_like(data, result["columns"], sources, by_row=True)

    def evaluate(self, data: Any, **keywords: Unpack[_Reading]) -> dict[str, Any]:
        """The scores, pooled and for each recording, as `eval --json` gives them."""
        return self._evaluate({"data": _inputs("data", data)}, keywords)


def train(
    data: Any = None, *, valid: Any = None, progress: bool = True, **settings: Unpack[Settings]
) -> Model:
    """Trains on `data`, or else on simulated nights. Settings that you leave out are fitted to it."""
    given = {"data": _inputs("data", data), "valid": _inputs("valid", valid)}
    return Model._made(["train"], given, settings, progress)
