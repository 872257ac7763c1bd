"""Progress on standard error, and warnings as Python's."""

import inspect
import os
import sys
import time
import warnings

from ._errors import RefrainWarning

# What the names of temporary folders begin with.
PRIVATE = "refrain-model-"
# Where a line cannot be written over, long work gets one this often, in seconds.
_LINE_EVERY = 10


def caller_level(*folders: str) -> int:
    """The `stacklevel` of the nearest caller whose file is outside this package and `folders`."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith((os.path.dirname(__file__), *folders)):
        level, frame = level + 1, frame.f_back
    return level


def _plain(text: str) -> str:
    """Messages quote users' data, whose escape sequences must not drive the terminal."""
    return "".join(own if own >= " " and own != "\x7f" or own == "\n" else " " for own in text)


class Reporter:
    """Takes the news of one call."""

    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown and sys.stderr is not None
        self._rewrites = self._is_shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._width, self._last = 0, time.monotonic()

    def status(self, line: str) -> None:
        """How far the work has come. An empty line clears the last one."""
        if self._rewrites and (line or self._width):
            sys.stderr.write(f"\r{_plain(line):{self._width}}\r")
            sys.stderr.flush()
            self._width = len(line)
        elif line and time.monotonic() - self._last > _LINE_EVERY:
            self.note(line)

    def note(self, line: str) -> None:
        self.status("")
        self._last = time.monotonic()
        # A model's own temporary files are no news.
        if self._is_shown and f"{os.sep}{PRIVATE}" not in line:
            print(_plain(line), file=sys.stderr, flush=True)

    def warn(self, line: str) -> None:
        self.status("")
        warnings.warn(_plain(line), RefrainWarning, stacklevel=caller_level())
