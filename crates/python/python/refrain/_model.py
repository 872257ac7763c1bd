"""What the models of all applications share: training, saving, showing and pickling."""

import contextlib
import html
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypedDict

from . import _native
from ._calls import call
from ._errors import ModelError, RunError, SettingsError
from ._reporting import PRIVATE, Reporter
from ._tables import FilePath

_MODEL, _REPORT = "model.safetensors", "report.html"


class Hardware(TypedDict, total=False):
    """The keywords that every method takes."""

    threads: int
    device: str


class CommonSettings(Hardware, total=False):
    """The keywords of every application's `train`."""

    out: FilePath | None
    resume: bool
    init: "FilePath | Model"
    freeze: str | Sequence[str]
    profile: bool
    config: FilePath
    epochs: int
    patience: int
    stop_at: str | Mapping[str, float]
    batch_size: int
    accumulate: int
    average: int
    schedule: Literal["cosine", "step", "plateau", "constant"]
    precision: Literal["f32", "bf16"]
    lr: float
    hidden: int
    layers: int
    members: int
    folds: int
    seed: int


class TableSettings(CommonSettings, total=False):
    """Those that time series and the tagger have besides."""

    time: str | Sequence[str]
    categorical: str | Sequence[str]
    exclude: str | Sequence[str]
    missing: str | float | Sequence[str | float]
    inputs: str | Sequence[str]
    dates: Literal["dmy", "mdy"]
    window: int


def _remove(path: Path, owner: int) -> None:
    # A forked process shares its parent's folders.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)


class _Folder:
    """A temporary folder that lasts as long as this does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=PRIVATE))
        self.removal = weakref.finalize(self, _remove, self.path, os.getpid())


class _Stored(NamedTuple):
    folder: _Folder
    native: _native.Model


@contextlib.contextmanager
def scratch(name: str) -> Iterator[Path]:
    """The path for a file that a command reads or writes on the way."""
    with tempfile.TemporaryDirectory(prefix="refrain-") as folder:
        yield Path(folder, name)


class Model:
    """A trained model. It has its own copy of its file, so its run folder may change or go."""

    application: ClassVar[str]
    verdict: str | None = None
    """Whether it has learned, and what to try next. Only `train` sets this and the next two."""
    summary: str | None = None
    """What the command prints at the end of training."""
    scores: dict[str, float] | None = None
    """Its scores on the held-out data."""
    progress = True
    """Whether its methods show their progress and notes on standard error."""

    def __init__(self, run: FilePath | _Stored) -> None:
        """Opens a run folder or its model file."""
        self._folder, self._native = run if isinstance(run, _Stored) else self._store(run)
        if self._native.application != self.application:
            raise ModelError(f"{run}: this is a model of refrain.{self._native.application}")

    @staticmethod
    def _store(run: FilePath) -> _Stored:
        source, folder = Path(run).expanduser(), _Folder()
        with contextlib.suppress(OSError):
            shutil.copyfile(source / _MODEL if source.is_dir() else source, folder.path / _MODEL)
            shutil.copyfile(source / _REPORT, folder.path / _REPORT)
        with contextlib.suppress(ModelError):
            return _Stored(folder, _native.Model(folder.path))
        # The error is to name the user's file.
        _native.Model(source)
        raise ModelError(f"{run}: cannot copy it to {folder.path}")

    @classmethod
    def _made(
        cls,
        words: Sequence[str],
        data: Mapping[str, list[Any]],
        keywords: Mapping[str, Any],
        progress: bool = True,
    ) -> Self:
        """The model that `train` or `import` leaves in `out`, or else in a folder of its own."""
        keywords, folder = dict(keywords), _Folder()
        out, init = keywords.get("out"), keywords.get("init")
        if out is None and keywords.get("resume"):
            raise SettingsError("`resume` needs `out`, the folder of the run to go on with")
        keywords["out"] = folder.path if out is None else Path(out).expanduser()
        keywords["init"] = init._folder.path if isinstance(init, Model) else init
        try:
            result = call(cls.application, words, data, keywords, progress=progress)
        except BaseException as error:
            if any(folder.path.iterdir()):
                folder.removal.detach()
                if not getattr(error, "__notes__", None):
                    error.add_note(f"what the run has saved is in {folder.path}")
            raise
        model = cls(_Stored(folder, _native.Model(folder.path)) if out is None else out)
        model.progress, model.verdict, model.scores = (
            progress,
            result.get("verdict"),
            result.get("scores"),
        )
        if "summary" in result:
            summary = result["summary"].replace(f", saved in {folder.path}", "")
            model.summary = summary.replace(f"{folder.path}{os.sep}", "").strip()
            Reporter(progress).note(model.summary or "")
        return model

    @classmethod
    def import_weights(
        cls, weights: FilePath, *, config: FilePath | None = None, out: FilePath | None = None
    ) -> Self:
        """Makes a model of weights that were trained in PyTorch, as the `import` command does."""
        return cls._made(["import", os.fspath(weights)], {}, {"config": config, "out": out})

    def _call(
        self, command: str, data: Mapping[str, list[Any]], keywords: Mapping[str, Any]
    ) -> dict[str, Any]:
        words = [command, str(self._folder.path)]
        return call(self.application, words, data, keywords, self._native, self.progress)

    def _evaluate(
        self, data: Mapping[str, list[Any]], keywords: Mapping[str, Any]
    ) -> dict[str, Any]:
        return dict(json.loads(self._call("eval", data, {**keywords, "json": True})["output"]))

    def export(self, out: FilePath, *, state: bool = False) -> None:
        """Writes a `.onnx` graph, or `.safetensors` for PyTorch."""
        self._call("export", {}, {"out": out, "state": state})

    def save(self, out: FilePath) -> None:
        """Writes a new or empty folder that `refrain.load` and the commands take."""
        target = Path(out).expanduser()
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise RunError(f"{out} is not an empty folder, and nothing in it was changed")
        target.mkdir(parents=True, exist_ok=True)
        for path in self._folder.path.iterdir():
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, target / path.name)

    @property
    def report(self) -> str | None:
        """The page of its training run, as HTML."""
        path = self._folder.path / _REPORT
        return path.read_text("utf-8") if path.exists() else None

    def __repr__(self) -> str:
        verdict = f": {self.verdict.splitlines()[0]}" if self.verdict else ""
        return f"<refrain.{self.application}.Model{verdict}>"

    def _repr_html_(self) -> str:
        page = f'<pre style="white-space: pre-wrap">{html.escape(self.verdict or repr(self))}</pre>'
        if report := self.report:
            style = "width: 100%; height: 40em; border: 0"
            page += f'<iframe sandbox srcdoc="{html.escape(report)}" style="{style}"></iframe>'
        return page

    def __getstate__(self) -> dict[str, Any]:
        paths = [self._folder.path / name for name in (_MODEL, _REPORT)]
        files = {path.name: path.read_bytes() for path in paths if path.exists()}
        return {name: own for name, own in vars(self).items() if name[0] != "_"} | {"_files": files}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._folder = _Folder()
        for name in state["_files"].keys() & {_MODEL, _REPORT}:
            (self._folder.path / name).write_bytes(state["_files"][name])
        self._native = _native.Model(self._folder.path)
        vars(self).update({name: own for name, own in state.items() if name != "_files"})
