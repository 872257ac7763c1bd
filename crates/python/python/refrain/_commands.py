"""The four commands that pip puts on the path."""

import signal
import sys
from functools import partial

from . import _native


def _main(application: str) -> int:
    # Python's handler would only run once the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(application, sys.argv)


asr, pairs, series, tagger = (partial(_main, name) for name in ("asr", "pairs", "series", "tagger"))
