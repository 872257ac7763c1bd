"""MFCC and log-mel energies, as Kaldi and `refrain-asr` compute them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native


def _samples(samples: ArrayLike) -> NDArray[np.float32]:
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


def _hertz(rate: float) -> int:
    if not 0 < rate < 2**32 or rate % 1:
        raise ValueError(f"a sample rate is a positive whole number, not {rate}")
    return int(rate)


def fbank(
    samples: ArrayLike,
    rate: int,
    *,
    sample_rate: int | None = None,
    mel_bins: int = 23,
    low_hertz: float = 20.0,
    high_hertz: float = 0.0,
    window_ms: float = 25.0,
    shift_ms: float = 10.0,
    deltas: int = 0,
) -> NDArray[np.float32]:
    """Log-mel energies as `[frames, mel_bins * (deltas + 1)]`, with Kaldi's defaults and no dither.

    `samples` is one channel at `rate` hertz: floats from -1 to 1, int16 or int32. It is resampled
    if `sample_rate` is given. A `high_hertz` of 0 or less counts from half the rate. Only whole
    windows make frames.
    """
    settings = {
        "rate": _hertz(rate),
        "sample_rate": _hertz(sample_rate or rate),
        "mel_bins": mel_bins,
        "low_hertz": low_hertz,
        "high_hertz": high_hertz,
        "window_ms": window_ms,
        "shift_ms": shift_ms,
        "deltas": deltas,
    }
    return _native.features(_samples(samples), settings, None)


def mfcc(
    samples: ArrayLike,
    rate: int,
    *,
    sample_rate: int | None = None,
    cepstra: int = 13,
    energy: bool = True,
    mel_bins: int = 23,
    low_hertz: float = 20.0,
    high_hertz: float = 0.0,
    window_ms: float = 25.0,
    shift_ms: float = 10.0,
    deltas: int = 0,
) -> NDArray[np.float32]:
    """Mel-frequency cepstra as `[frames, cepstra * (deltas + 1)]`.

    With `energy`, the first is the frame's log energy. The other arguments are those of `fbank`.
    """
    settings = {
        "rate": _hertz(rate),
        "sample_rate": _hertz(sample_rate or rate),
        "mel_bins": mel_bins,
        "low_hertz": low_hertz,
        "high_hertz": high_hertz,
        "window_ms": window_ms,
        "shift_ms": shift_ms,
        "deltas": deltas,
    }
    return _native.features(_samples(samples), settings, (cepstra, energy))
