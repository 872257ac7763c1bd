"""Which calls the kernels can take, and how tensors reach them."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, overload

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import forward_ad

from .. import _native


class FallbackWarning(UserWarning):
    """A call went to PyTorch's own code. Each reason is given once in a process."""

    __module__ = "refrain.torch"


_told: set[str] = set()

# With this many weights in a layer, even one step is faster on the kernels.
LARGE = 800_000


def _tell(message: str) -> None:
    # A compiler would have to trace the warning.
    if not torch.compiler.is_dynamo_compiling() and message not in _told:
        _told.add(message)
        warnings.warn(message, FallbackWarning, stacklevel=4)


def fall_back(reason: str) -> None:
    _tell(f"refrain leaves {reason} to PyTorch's own code")


def in_bf16() -> bool:
    """Whether autocast asks for bf16, and this CPU has it."""
    if not torch.is_autocast_enabled("cpu"):
        return False
    if not _native.has_bf16():
        _tell(
            "autocast to bf16 needs a CPU with AMX or AVX512-BF16, so refrain computes in float32"
        )
    return _native.has_bf16()


def states_of(data: Any, hx: Any, is_lstm: bool) -> list[Tensor] | None:
    """`h` and any `c`, as far as they are given. None means that the arguments are wrong."""
    states = [] if hx is None else list(hx) if is_lstm and isinstance(hx, (tuple, list)) else [hx]
    are_tensors = all(isinstance(each, Tensor) for each in (data, *states))
    return states if are_tensors and len(states) in (0, 1 + is_lstm) else None


def uncovered(tensors: Iterable[Tensor], gpu: torch.device | None = None) -> str | None:
    """What keeps a call on these tensors from the CPU's kernels, or from those of a `gpu`."""
    if torch.compiler.is_compiling() or torch._C._is_tracing():
        return "tracing and export"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "torch.func and forward-mode derivatives"
    if gpu and torch.is_autocast_enabled(gpu.type):
        return "autocast on a GPU"
    is_cast = not gpu and torch.is_autocast_enabled("cpu")
    if is_cast and torch.get_autocast_dtype("cpu") != torch.bfloat16:
        return "autocast to float16"
    for tensor in tensors:
        if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            return "sparse tensors and subclasses of Tensor"
        if tensor.device != gpu if gpu else not tensor.is_cpu:
            return f"tensors on {tensor.device.type}"
        if tensor.dtype != torch.float32 and not (is_cast and tensor.dtype == torch.bfloat16):
            return str(tensor.dtype)
    return None


@overload
def array(tensor: Tensor) -> NDArray[Any]: ...
@overload
def array(tensor: Tensor | None) -> NDArray[Any] | None: ...
def array(tensor: Tensor | None) -> NDArray[Any] | None:
    """The tensor's own memory, unless that has gaps or another order."""
    return None if tensor is None else tensor.contiguous().numpy(force=True)


def tensor(values: NDArray[Any], shape: Sequence[int]) -> Tensor:
    return torch.from_numpy(values.reshape(tuple(shape)))


def needs_own_backward(gradients: Iterable[Tensor | None]) -> bool:
    """Whether a backward pass is itself differentiated or batched, which the kernels cannot be."""
    is_batched = torch._C._functorch.is_legacy_batchedtensor
    return (
        torch.is_grad_enabled()
        or torch._C._are_functorch_transforms_active()
        or any(each is not None and is_batched(each) for each in gradients)
    )


def own_backward(
    function: Any,
    inputs: Sequence[Tensor | None],
    needed: Sequence[bool],
    gradients: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """The gradients of `inputs`, by running `function` of them again in PyTorch's operations."""
    fall_back("second derivatives and batched gradients")
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Through an alias, each input gets its own share even if it is made from another.
        aliases = [None if each is None else each.view_as(each) for each in inputs]
        pairs = [
            pair for pair in zip(function(*aliases), gradients, strict=False) if pair[1] is not None
        ]
    wanted = [each for each, need in zip(aliases, needed, strict=True) if need and each is not None]
    outputs, given = zip(*pairs, strict=True) if pairs else ((), ())
    found = iter(
        torch.autograd.grad(outputs, wanted, given, create_graph=create_graph, allow_unused=True)
    )
    return [next(found) if need else None for need in needed]
