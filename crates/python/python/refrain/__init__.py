"""Kaldi's speech features on NumPy arrays. The layers for PyTorch are in `refrain.torch`."""

from ._features import fbank, mfcc
from ._native import __version__

__all__ = ["__version__", "fbank", "mfcc"]
