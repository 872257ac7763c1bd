"""Recurrent networks for speech, question pairs, time series and sequence labelling.

The applications are `refrain.asr`, `refrain.pairs`, `refrain.series` and `refrain.tagger`. Each
has `train`, and `refrain.load` opens a trained model. The layers for PyTorch are in
`refrain.torch`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._errors import DataError, Error, ModelError, RefrainWarning, RunError, SettingsError
from ._native import __version__

__all__ = ["__version__", "asr", "fbank", "load", "mfcc", "pairs", "series", "tagger"]
__all__ += ["DataError", "Error", "ModelError", "RefrainWarning", "RunError", "SettingsError"]

if TYPE_CHECKING:
    from . import asr, pairs, series, tagger
    from ._features import fbank, mfcc
    from ._loading import load
else:
    # These import NumPy, which the commands do not need and whose threads would slow them.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'refrain' has no attribute {name!r}")
        home = {"fbank": "_features", "mfcc": "_features", "load": "_loading"}.get(name)
        module = importlib.import_module(f"refrain.{home or name}")
        return getattr(module, name) if home else module

    def __dir__() -> list[str]:
        return __all__
