"""Opening a model of any application."""

from typing import Any

from . import asr, pairs, series, tagger
from ._model import Model
from ._tables import FilePath

_MODELS: dict[str, type[Model]] = {
    own.application: own for own in (asr.Model, pairs.Model, series.Model, tagger.Model)
}


def load(run: FilePath) -> Any:
    """Opens a run folder or its model file, as the `Model` of the application that trained it.

    For a type that a checker can follow, call that class, as in `refrain.series.Model(run)`.
    """
    stored = Model._store(run)
    return _MODELS[stored.native.application](stored)
