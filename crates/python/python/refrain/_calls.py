"""Calling a command, with keywords for its flags."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._reporting import Reporter
from ._tables import cell, is_path

# As in the binaries, this turns off candle's spinning pool, which would take the cores from ours.
os.environ.setdefault("CANDLE_NUM_THREADS", "1")


def _value(value: Any) -> bool | str | list[str]:
    if isinstance(value, bool) or type(value).__name__ == "bool":
        return bool(value)
    if isinstance(value, Mapping):
        # As in {"NREM": ["N1", "N2"]}, a list has the labels that its key is to stand for.
        return [
            f"{'+'.join(map(str, own))}={name}"
            if isinstance(own, list | tuple | set)
            else f"{name}={own}"
            for name, own in value.items()
        ]
    if is_path(value):
        return os.fspath(value)
    if hasattr(value, "__len__"):
        return [os.fspath(own) if is_path(own) else str(own) for own in value]
    return cell(value) or str(value)


def flags(keywords: Mapping[str, Any]) -> list[tuple[str, bool | str | list[str]]]:
    return [(name, _value(value)) for name, value in keywords.items() if value is not None]


def call(
    application: str,
    words: Sequence[str],
    data: Mapping[str, list[Any]],
    keywords: Mapping[str, Any],
    model: _native.Model | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Runs the command that `words` begin with. The first of `data` is its positional argument.

    Paths go to it as in a shell. A training run on anything else records none of its paths.
    """
    held = {name: own for name, own in data.items() if not all(map(is_path, own))}
    is_training, words, keywords = words[0] == "train", list(words), dict(keywords)
    if is_training and held:
        held = {name: own for name, own in data.items() if own}
    for place, (name, parts) in enumerate(data.items()):
        if place == 0 and not (is_training and held):
            words += [own if isinstance(own, str) else own[0] for own in parts]
        elif parts and name not in held:
            keywords[name] = parts
    reporter = Reporter(progress)
    try:
        return _native.call(application, words, flags(keywords), held, model, reporter)
    finally:
        reporter.status("")
