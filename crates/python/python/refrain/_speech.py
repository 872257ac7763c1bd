"""Recordings and corpora on their way in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import DataError, SettingsError
from ._features import hertz, one_channel
from ._tables import columns_of, inputs, is_path, is_table, listed, table

_RATES = ("rate", "sample_rate", "samplerate", "sampling_rate", "sr")


def is_recording(data: Any) -> bool:
    """Whether it is the samples of one recording, and not a list of recordings."""
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], int | float)
    return hasattr(data, "__array__") and not is_table(data) and np.asarray(data).dtype != object


def _is_audio(value: Any) -> bool:
    if isinstance(value, Mapping):
        return "array" in value
    return is_recording(value) and np.ndim(value) > 0


def _recording(place: str, audio: Any, rate: Any) -> tuple[Any, int]:
    if isinstance(audio, Mapping) and "array" in audio:
        audio, rate = audio["array"], audio.get("sampling_rate", rate)
    if rate is None:
        raise SettingsError("samples need their `rate` in hertz")
    if getattr(audio, "dtype", None) == np.int32 and 0 < np.abs(audio).max(initial=0) <= 2**15:
        raise DataError(
            f"{place}: these int32 samples are silent at that scale; if they have 16 bits, give them as int16"
        )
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
    elif not is_table(data) and not is_table(data := listed(data)):
        items = data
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
    held = [key for key, own in columns.items() if _is_audio(next(iter(own), None))]
    if not held:
        return inputs(name, data)
    key = "audio" if "audio" in held else "array" if "array" in held else held[0]
    audio = list(columns[key])
    given = (columns[own] for own in columns if own.lower() in _RATES)
    rates = list(next(given, [rate] * len(audio)))
    recordings = [_recording(f"{name}[{at}]", own, rates[at]) for at, own in enumerate(audio)]
    columns = {
        own: values for own, values in columns.items() if own.lower() != "audio" and own != key
    }
    return [table(f"<{name}>", columns | {"audio": range(len(audio))}, recordings)]
