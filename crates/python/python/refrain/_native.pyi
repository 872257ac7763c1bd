from collections.abc import Mapping, Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float32]
_State: TypeAlias = tuple[_Floats | None, _Floats | None]

__version__: str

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
def features(
    samples: _Floats, settings: Mapping[str, float], cepstra: tuple[int, bool] | None, /
) -> _Floats: ...
def join_openmp(library: str, /) -> bool: ...
def has_bf16() -> bool: ...
