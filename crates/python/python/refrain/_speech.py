"""Recordings and corpora on their way in."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import DataError, SettingsError
from ._features import hertz, one_channel
from ._tables import columns_of, inputs, is_path, is_table, table


def is_recording(data: Any) -> bool:
    """Whether it is the samples of one recording, and not a list of recordings."""
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], int | float)
    return hasattr(data, "__array__") and not is_table(data) and np.asarray(data).dtype != object


def _recording(place: str, audio: Any, rate: Any) -> tuple[Any, int]:
    if isinstance(audio, Mapping) and "array" in audio:
        audio, rate = audio["array"], audio.get("sampling_rate", rate)
    if rate is None:
        raise SettingsError("samples need their `rate` in hertz")
    try:
        return one_channel(audio), hertz(rate)
    except (TypeError, ValueError) as error:
        raise DataError(f"{place}: {error}") from None


def corpus(name: str, data: Any, rate: int | None) -> list[Any]:
    """The paths and manifests of the argument `name`, with the samples of those that have any."""
    if data is None or is_path(data):
        return inputs(name, data)
    if is_recording(data):
        data = {"audio": [data]}
    elif not is_table(data):
        items = list(data)
        if all(is_path(own) for own in items):
            return inputs(name, items)
        rows = [own if isinstance(own, tuple) else (own,) for own in items]
        for number, row in enumerate(rows):
            if len(row) != len(rows[0]) or len(row) > 3 or row[1:] and not isinstance(row[1], str):
                raise DataError(
                    f"{name}[{number}]: each item is audio, (audio, text) or (audio, text, speaker), and all are alike"
                )
        data = dict(zip(["audio", "text", "speaker"], zip(*rows, strict=True), strict=False))
    columns = dict(columns_of(data))
    audio = list(columns.get("audio", []))
    if all(is_path(own) for own in audio):
        paths = {"audio": [os.fspath(own) for own in audio]}
        return inputs(name, columns | paths if audio else data)
    rates = list(columns.get("rate", [rate] * len(audio)))
    recordings = [_recording(f"{name}[{at}]", own, rates[at]) for at, own in enumerate(audio)]
    return [table(f"<{name}>", columns | {"audio": range(len(audio))}, recordings)]
