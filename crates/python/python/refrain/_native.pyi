from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_State: TypeAlias = tuple[_Floats | None, _Floats | None]
_Flags: TypeAlias = Sequence[tuple[str, bool | str | list[str]]]

__version__: str

@final
class Model:
    application: str
    key_columns: list[str | None]
    def __new__(cls, run: PathLike[str]) -> Model: ...

@final
class Listener:
    def __new__(cls, model: Model, rate: int, keywords: _Flags) -> Listener: ...
    def hear(self, samples: _Floats | None, reporter: object) -> list[str]: ...

@final
class Tape:
    def backward(
        self,
        input: _Floats,
        directions: Sequence[Sequence[_Floats]],
        d_steps: _Floats | None,
        d_last: _State,
        wanted: tuple[bool, bool],
        hardware: tuple[int, bool],
        /,
    ) -> tuple[_Floats | None, _State, list[_Floats]]: ...

@final
class GpuPlan:
    def __new__(cls, ordinal: int, mode: str, hidden: int) -> GpuPlan: ...
    def layout(self) -> tuple[str, int]: ...
    def launch(
        self, is_backward: bool, sizes: Sequence[int], arrays: Sequence[int], stream: int
    ) -> None: ...
    @staticmethod
    def table(batch_sizes: NDArray[np.int64], rows: int) -> NDArray[np.int32]: ...
    @staticmethod
    def launches(ordinal: int) -> int: ...
    @staticmethod
    def is_on_host() -> bool: ...

def forward(
    layer: tuple[str, int],
    packed: tuple[_Floats, NDArray[np.int64]],
    directions: Sequence[Sequence[_Floats]],
    initial: _State,
    record: bool,
    hardware: tuple[int, bool],
    /,
) -> tuple[_Floats, _State, Tape | None]: ...
def linear_cross_entropy(
    linear: tuple[_Floats, _Floats, _Floats | None],
    labels: NDArray[np.int64],
    ignored: int,
    class_weights: _Floats | None,
    with_gradient: bool,
    hardware: tuple[int, bool],
    /,
) -> tuple[float, float, list[_Floats]]: ...
def features(samples: _Floats, rate: int, settings: str, /) -> _Floats: ...
def call(
    application: str,
    words: Sequence[str],
    keywords: _Flags,
    data: Mapping[str, Sequence[object]],
    model: Model | None,
    reporter: object,
    /,
) -> dict[str, Any]: ...
def main(application: str, arguments: Sequence[str], /) -> int: ...
def join_openmp(library: str, /) -> bool: ...
def has_bf16() -> bool: ...
