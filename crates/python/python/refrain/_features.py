"""MFCC and log-mel energies, as Kaldi and `refrain-asr` compute them."""

import json
from typing import Literal, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native


def one_channel(samples: ArrayLike) -> NDArray[np.float32]:
    array = np.asarray(samples)
    if array.ndim != 1:
        raise ValueError(
            f"samples has shape {array.shape}; pass one channel, or the channels' mean"
        )
    if array.dtype.kind == "i" and array.dtype.itemsize in (2, 4):
        array = array / -float(np.iinfo(array.dtype).min)
    elif array.dtype.kind != "f":
        raise TypeError(f"samples is {array.dtype}; pass int16, int32, or floats from -1 to 1")
    return np.require(array, np.float32, ["C", "A"])


def hertz(rate: float) -> int:
    if not 0 < rate < 2**32 or rate % 1:
        raise ValueError(f"a sample rate is a positive whole number, not {rate}")
    return int(rate)


class Settings(TypedDict, total=False):
    """The feature settings of a model. The defaults are Kaldi's, but without dither."""

    kind: Literal["fbank", "mfcc"]
    sample_rate: int | None
    mel_bins: int
    low_hertz: float
    high_hertz: float
    cepstra: int
    energy: bool
    window_ms: float
    shift_ms: float
    dither: float
    dither_seed: int
    deltas: int
    normalization: str


def _features(kind: str, samples: ArrayLike, rate: int, given: Settings) -> NDArray[np.float32]:
    if unknown := given.keys() - Settings.__annotations__.keys():
        raise TypeError(f"{kind}() got an unexpected keyword argument {min(unknown)!r}")
    settings = {**given, "kind": kind, "sample_rate": hertz(given.get("sample_rate") or rate)}
    if given.get("kind", kind) != kind:
        raise ValueError(f"these are the settings of {given['kind']} features, and not of {kind}")
    if "kind" in given:
        settings |= {"deltas": 0, "normalization": "none"}
    elif given.get("normalization", "none") != "none":
        raise ValueError(
            "`normalization` is a model's own step; give all its settings, or leave it out"
        )
    text = json.dumps(settings, default=lambda number: number.item())
    return _native.features(one_channel(samples), hertz(rate), text)


def fbank(samples: ArrayLike, rate: int, **settings: Unpack[Settings]) -> NDArray[np.float32]:
    """Log-mel energies as `[frames, mel_bins * (deltas + 1)]`. Only whole windows make frames.

    `samples` is one channel at `rate` hertz: floats from -1 to 1, int16 or int32. It is resampled
    if `sample_rate` is given. A `high_hertz` of 0 or less counts from half the rate.

    Settings with a `kind` are the `features` metadata of an exported model. They give its graph's
    input, which has no deltas, since the graph adds those and normalises.
    """
    return _features("fbank", samples, rate, settings)


def mfcc(samples: ArrayLike, rate: int, **settings: Unpack[Settings]) -> NDArray[np.float32]:
    """Mel-frequency cepstra as `[frames, cepstra * (deltas + 1)]`.

    With `energy`, the first is the frame's log energy. The other arguments are those of `fbank`.
    """
    return _features("mfcc", samples, rate, settings)
