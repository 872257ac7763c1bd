"""Train and run speech recognisers, as `refrain-asr` does.

Speech is the path of a corpus or a recording, samples, or a list of those. With transcripts it is
a list of `(audio, text)` or `(audio, text, speaker)`, or a frame or dict with a manifest's columns.
Audio is a path, or one channel of samples at `rate`: floats from -1 to 1, int16 or int32.
"""

import json
import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _model, _native
from ._calls import call, flags
from ._features import hertz, one_channel
from ._reporting import Reporter
from ._speech import corpus, is_recording
from ._tables import FilePath, is_path

__all__ = ["Model", "Settings", "Transcript", "Word", "check", "features", "lm", "train"]

Paths: TypeAlias = FilePath | Sequence[FilePath]


class _Reading(_model.Hardware, total=False):
    allow_commands: bool


class Settings(_model.CommonSettings, _Reading, total=False):
    """The flags of `refrain-asr train`."""

    encoder: FilePath
    negatives: Paths
    noise: Paths
    rooms: bool
    cell: Literal["rnn", "rnn-relu", "lstm", "gru"]
    unidirectional: bool
    features: Literal["mfcc", "fbank"]
    stack: int
    channels: int
    loss: Literal["ctc", "frame"]
    alignments: Paths
    classes: int
    lexicon: FilePath
    cache: FilePath
    cache_limit: float
    no_cache: bool
    units: Literal["chars", "words", "bpe", "phones"]
    as_written: bool


class _Search(_Reading, total=False):
    beam: int
    lm: FilePath
    words: FilePath
    lm_weight: float
    word_bonus: float


@dataclass(frozen=True)
class Word:
    """A word, its times in seconds, and the probability that it is right."""

    word: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True)
class Transcript:
    """What a model hears in one utterance."""

    id: str
    text: str
    words: list[Word]

    def __str__(self) -> str:
        return self.text


def _transcript(line: str | bytes) -> Transcript:
    fields = json.loads(line)
    return Transcript(fields["id"], fields["text"], [Word(**own) for own in fields["words"]])


class Model(_model.Model):
    """A speech recogniser."""

    application = "asr"

    @overload
    def transcribe(
        self, data: NDArray[Any], rate: int, **keywords: Unpack[_Search]
    ) -> Transcript: ...
    @overload
    def transcribe(
        self, data: list[Any], rate: int | None = None, **keywords: Unpack[_Search]
    ) -> list[Transcript]: ...
    @overload
    def transcribe(
        self,
        data: Any,
        rate: int | None = None,
        *,
        out: FilePath | None = None,
        **keywords: Unpack[_Search],
    ) -> Any: ...
    def transcribe(
        self,
        data: Any,
        rate: int | None = None,
        *,
        out: FilePath | None = None,
        **keywords: Unpack[_Search],
    ) -> Any:
        """A `Transcript` for one recording, and a list of them for a list or a corpus.

        With `out`, they go to that file instead, which may be subtitles.
        """
        given = {"data": corpus("data", data, rate)}
        result = self._call("transcribe", given, {**keywords, "out": out, "json": out is None})
        found = [_transcript(line) for line in result["output"].splitlines()]
        is_one = is_recording(data) or [own.id for own in found] == given["data"] and is_path(data)
        return None if out else found[0] if is_one else found

    def stream(
        self, chunks: Iterable[ArrayLike], rate: int, **keywords: Unpack[_Search]
    ) -> Iterator[Transcript]:
        """Takes samples as they come, and yields the further words as soon as they are settled."""
        listener, reporter = (
            _native.Listener(self._native, hertz(rate), flags(keywords)),
            Reporter(False),
        )
        for chunk in chunks:
            yield from map(_transcript, listener.hear(one_channel(chunk), reporter))
        yield from map(_transcript, listener.hear(None, reporter))

    def evaluate(
        self,
        data: Any = None,
        rate: int | None = None,
        *,
        negatives: Any = None,
        alignments: Paths | None = None,
        errors: bool = False,
        **keywords: Unpack[_Search],
    ) -> dict[str, Any]:
        """The error rates or the frame accuracy, as `eval --json` gives them."""
        given = {
            "data": corpus("data", data, rate),
            "negatives": corpus("negatives", negatives, rate),
        }
        return self._evaluate(given, {**keywords, "alignments": alignments, "errors": errors})

    def align(
        self,
        data: Any,
        rate: int | None = None,
        *,
        out: FilePath | None = None,
        **keywords: Unpack[_Reading],
    ) -> dict[str, list[Word]]:
        """The times of each transcript's words, by its id. `out` also gets the command's files."""
        with _model.scratch("aligned") as path:
            self._call(
                "align", {"data": corpus("data", data, rate)}, {**keywords, "out": out or path}
            )
            lines = Path(out or path, "words.ctm").read_text("utf-8").splitlines()
        found: dict[str, list[Word]] = {}
        for key, _, start, length, word, confidence in map(str.split, lines):
            end = round(float(start) + float(length), 2)
            found.setdefault(key, []).append(Word(word, float(start), end, float(confidence)))
        return found

    def posteriors(
        self,
        data: Any,
        rate: int | None = None,
        *,
        likelihoods: bool = False,
        out: FilePath | None = None,
        **keywords: Unpack[_Reading],
    ) -> dict[str, NDArray[np.float32]]:
        """Each utterance's `[steps, classes]` by its id. With `out`, they go to that archive instead."""
        given = {**keywords, "likelihoods": likelihoods, "out": out or "-"}
        archive = self._call("posteriors", {"data": corpus("data", data, rate)}, given)["output"]
        found, start = {}, 0
        while start < len(archive):
            end = archive.index(b" ", start)
            rows, columns = struct.unpack_from("<7xixi", archive, end)
            values = np.frombuffer(archive, np.float32, rows * columns, end + 16)
            found[archive[start:end].decode()] = values.reshape(rows, columns).copy()
            start = end + 16 + values.nbytes
        return found

    def export(self, out: FilePath, *, state: bool = False, samples: bool = False) -> None:
        """Writes a `.onnx` graph, which may take `samples`, or `.safetensors` for PyTorch."""
        self._call("export", {}, {"out": out, "state": state, "samples": samples})


def train(
    data: Any = None,
    rate: int | None = None,
    *,
    valid: Any = None,
    progress: bool = True,
    **settings: Unpack[Settings],
) -> Model:
    """Trains on `data`, or else on synthetic digits. Settings that you leave out are fitted to it."""
    given = {"data": corpus("data", data, rate), "valid": corpus("valid", valid, rate)}
    return Model._made(["train"], given, settings, progress)


def check(data: Any, rate: int | None = None, **keywords: Unpack[_Reading]) -> dict[str, Any]:
    """A corpus's hours, rates, lengths and `faults`, as `check --json` gives them."""
    result = call(
        "asr", ["check"], {"data": corpus("data", data, rate)}, {**keywords, "json": True}
    )
    return dict(json.loads(result["output"]))


def lm(
    data: FilePath | Iterable[FilePath], out: FilePath, *, order: int = 3, as_written: bool = False
) -> None:
    """Writes an n-gram language model of a path, or of a list of sentences and `Path`s."""
    items = [Path(data)] if is_path(data) else list(data)  # type: ignore[arg-type]
    paths = [os.fspath(own) for own in items if not isinstance(own, str)]
    sentences = [" ".join(own.split()) + "\n" for own in items if isinstance(own, str)]
    with _model.scratch("sentences.txt") as path:
        path.write_text("".join(sentences), "utf-8")
        words = ["lm", *paths, *([str(path)] if sentences else [])]
        call("asr", words, {}, {"out": out, "order": order, "as_written": as_written})


def features(
    audio: Any,
    rate: int | None = None,
    *,
    kind: Literal["mfcc", "fbank"] | None = None,
    encoder: FilePath | None = None,
) -> NDArray[np.float32]:
    """`[frames, values]` of one recording: Kaldi's MFCC or log-mel energies, or an encoder's."""
    with _model.scratch("features.npy") as path:
        given = {"audio": corpus("audio", audio, rate)}
        call("asr", ["features"], given, {"kind": kind, "encoder": encoder, "out": path})
        return np.asarray(np.load(path), np.float32)
