"""Find duplicate questions, or grade pairs of texts, as `refrain-pairs` does.

Pairs are a path, a frame, a dict of columns, or a list of `(left, right)` or `(left, right, label)`.
Questions are a path, a frame, a dict of columns, or a list of texts.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _model
from ._calls import call
from ._errors import DataError
from ._frames import frame_like
from ._tables import FilePath, inputs, is_column, is_path, is_table, listed

__all__ = ["Model", "Settings", "normalize", "train"]

Normalizer: TypeAlias = Literal["unicode", "quora", "none"]


class _Reading(_model.Hardware, total=False):
    columns: str | Sequence[str]


class Settings(_model.CommonSettings, _Reading, total=False):
    """The flags of `refrain-pairs train`."""

    encoder: FilePath
    labels: Literal["duplicates", "scores", "classes"]
    model: Literal["concat", "pooled", "aligned"]
    vectors: FilePath
    max_vectors: int
    embedding: Literal["frozen", "trainable"]
    units: Literal["words", "bpe"]
    tokenizer: FilePath
    normalizer: Normalizer
    max_tokens: int


class _Questions(_model.Hardware, total=False):
    column: str


class _Listed(_Questions, total=False):
    exact: bool
    threshold: float
    index: FilePath
    out: FilePath


def _pairs(name: str, data: Any) -> list[Any]:
    if data is None or is_path(data) or is_table(data):
        return inputs(name, data)
    is_one = (
        isinstance(data, tuple) and len(data) == 2 and all(isinstance(own, str) for own in data)
    )
    rows = listed([data] if is_one else data)
    if is_table(rows) or all(is_path(own) or is_table(own) for own in rows):
        return inputs(name, rows)
    for number, row in enumerate(rows):
        if isinstance(row, str) or len(row) not in (2, 3) or len(row) != len(rows[0]):
            raise DataError(
                f"{name}[{number}]: each pair is (left, right), or each is (left, right, label)"
            )
    return inputs(
        name, dict(zip(["left", "right", "label"], zip(*rows, strict=True), strict=False))
    )


def _questions(data: Any) -> dict[str, list[Any]]:
    return {
        "questions": inputs(
            "questions", data if is_path(data) or is_table(data) else {"text": list(data)}
        )
    }


class Model(_model.Model):
    """A model of pairs of texts."""

    application = "pairs"

    @cached_property
    def _encodings(self) -> _model._Folder:
        return _model._Folder()

    def predict(
        self, data: Any, *, out: FilePath | None = None, **keywords: Unpack[_Reading]
    ) -> Any:
        """Each pair's probability and decision, score or class, as a frame of the kind that was given.

        Other data gives a dict of arrays. With `out`, they go to that file instead.
        """
        result = self._call("predict", {"data": _pairs("data", data)}, {**keywords, "out": out})
        return frame_like(data, result["columns"], {"id": "id", "label": "label"}, by_row=True)

    def evaluate(self, data: Any, **keywords: Unpack[_Reading]) -> dict[str, Any]:
        """The scores on labelled pairs beside those of baselines, as `eval --json` gives them."""
        return self._evaluate({"data": _pairs("data", data)}, keywords)

    def _listed(self, command: str, questions: Any, keywords: dict[str, Any]) -> Any:
        questions = questions.to_frame("text") if is_column(questions) else questions
        keywords = {"index": self._encodings.path / "index.safetensors"} | keywords
        columns = self._call(command, _questions(questions), keywords)["columns"]
        sources: dict[str, str | None] = {"id": "id", "representative": "id"}
        sources["query_id"] = None if keywords.get("query") else "id"
        return frame_like(questions, columns, sources)

    def search(
        self,
        questions: Any,
        query: str | Sequence[str] | None = None,
        *,
        top: int = 5,
        **keywords: Unpack[_Listed],
    ) -> Any:
        """The likeliest duplicates among `questions` of each `query`, or else of each of them.

        The model keeps the encodings of the last list, so that the next search in it is quick.
        """
        if query is not None and not isinstance(query, str) and len(query) == 0:
            raise DataError("`query` is empty; leave it out to search for each of the questions")
        queries = [query] if isinstance(query, str) else None if query is None else list(query)
        return self._listed("search", questions, {**keywords, "query": queries, "top": top})

    def cluster(self, questions: Any, **keywords: Unpack[_Listed]) -> Any:
        """The groups of duplicates among `questions`, each with a representative."""
        return self._listed("cluster", questions, {**keywords})

    def embed(self, questions: Any, **keywords: Unpack[_Questions]) -> NDArray[np.float32]:
        """A vector for each question, as `[questions, values]`."""
        with _model.scratch("vectors.npy") as path:
            self._call("embed", _questions(questions), {**keywords, "out": path})
            return np.asarray(np.load(path), np.float32)


def train(
    data: Any = None, *, valid: Any = None, progress: bool = True, **settings: Unpack[Settings]
) -> Model:
    """Trains on `data`, or else on synthetic questions. Settings that you leave out are fitted to it."""
    given = {"data": _pairs("data", data), "valid": _pairs("valid", valid)}
    return Model._made(["train"], given, settings, progress)


def normalize(texts: Iterable[str], *, normalizer: Normalizer = "unicode") -> list[str]:
    """Each text as a model reads it, with spaces between its tokens."""
    with _model.scratch("texts.txt") as path:
        lines = [texts] if isinstance(texts, str) else texts
        path.write_text("".join(" ".join(own.split()) + "\n" for own in lines), "utf-8")
        result = call("pairs", ["normalize", str(path)], {}, {"normalizer": normalizer})
    return list(result["output"].decode().split("\n")[:-1])
