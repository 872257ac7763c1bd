"""Subclasses of PyTorch's recurrent modules, which differ from them in `forward` alone."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from . import _coverage, _gpu
from ._cells import GRUCell, LSTMCell, RNNCell, is_large
from ._coverage import array, fall_back, in_bf16, states_of, uncovered
from ._faults import watched
from ._layer import Plan, run_layer

Model = TypeVar("Model", bound=nn.Module)

_PLAIN: dict[str, Any] = {"RNN_TANH": nn.RNN, "RNN_RELU": nn.RNN, "LSTM": nn.LSTM, "GRU": nn.GRU}
_OPERATIONS: dict[str, Any] = {mode: getattr(torch, mode.lower()) for mode in _PLAIN}
# From this many steps on, without gradients and with them, a call of any size is faster here.
_LEAST_STEPS = {"RNN_TANH": (6, 3), "RNN_RELU": (6, 3), "LSTM": (0, 0), "GRU": (2, 2)}
# One step of a large layer gains in training on at most this many rows.
_FEW_ROWS = 32


def _is_too_short(module: Any, input: Any) -> bool:
    """Whether PyTorch's own code would be done before our call from Python has paid off."""
    if type(input) is not Tensor or input.dim() < 2:
        return False
    shape, trains = input.shape, torch.is_grad_enabled()
    steps = shape[1] if module.batch_first and len(shape) == 3 else shape[0]
    if steps >= _LEAST_STEPS[module.mode][trains]:
        return False
    if not input.is_cpu:
        return False
    if torch.is_autocast_enabled("cpu"):
        return in_bf16()
    weights = (3 if module.mode == "GRU" else 1) * module.hidden_size
    is_small = weights * (module.input_size + module.hidden_size) < _coverage.LARGE
    return bool(is_small or (trains and input.numel() > _FEW_ROWS * module.input_size))


def _stack(
    module: Any,
    rows: Tensor,
    sizes: Any,
    batch: tuple[int, ...],
    initial: list[Tensor],
    kernel: Any,
) -> tuple[Tensor, list[Tensor]]:
    """All layers over rows in time-major order. The states are in the rows' order of sequences."""
    directions, layers = 1 + bool(module.bidirectional), module.num_layers
    plan = Plan(
        module.mode,
        directions,
        (directions, *batch, module.hidden_size),
        sizes,
        not kernel and in_bf16(),
    )
    run = _gpu.runner(kernel, plan, rows) if kernel else run_layer
    count, finals = len(module._flat_weights) // layers, []
    for layer in range(layers):
        if layer > 0 and module.dropout > 0 and module.training:
            rows = nn.functional.dropout(rows, module.dropout)
        own = slice(layer * directions, (layer + 1) * directions)
        h, c = (*(initial if layers == 1 else [each[own] for each in initial]), None, None)[:2]
        weights = module._flat_weights[layer * count : (layer + 1) * count]
        rows, *final = run(plan, rows, h, c, weights)
        finals.append(final)
    return rows, final if layers == 1 else [torch.cat(each) for each in zip(*finals, strict=True)]


def _reordered(states: list[Tensor], order: Tensor | None) -> list[Tensor]:
    return states if order is None else [each.index_select(1, order) for each in states]


def _forward(module: Any, input: Any, hx: Any) -> tuple[Any, Any] | None:
    """None leaves the call to PyTorch, which also has the messages for wrong arguments."""
    is_packed, is_lstm = isinstance(input, PackedSequence), module.mode == "LSTM"
    data = input.data if is_packed else input
    if (initial := states_of(data, hx, is_lstm)) is None:
        return None
    module._update_flat_weights()
    gpu = data.device if module._on_gpu and data.device.type == _gpu.DEVICE else None
    if (
        reason := "proj_size"
        if module.proj_size
        else uncovered((data, *initial, *module._flat_weights), gpu)
    ):
        fall_back(reason)
        return None
    if (
        data.dim() not in ((2,) if is_packed else (2, 3))
        or data.shape[-1] != module.input_size
        or data.numel() == 0
    ):
        return None

    is_batched = is_packed or data.dim() == 3
    is_turned = data.dim() == 3 and module.batch_first
    data = data.transpose(0, 1) if is_turned else data
    sizes = (
        array(input.batch_sizes)
        if is_packed
        else np.full(len(data), data.shape[1] if is_batched else 1, np.int64)
    )
    batch = (int(sizes[0]),) if is_batched else ()
    shape = (module.num_layers * (1 + bool(module.bidirectional)), *batch, module.hidden_size)
    if any(each.shape != shape for each in initial):
        return None

    kernel = _gpu.kernel_for(module, data, sizes) if gpu else None
    if gpu and not kernel:
        return None

    output: Tensor | PackedSequence
    if is_packed:
        rows, final = _stack(
            module, data, sizes, batch, _reordered(initial, input.sorted_indices), kernel
        )
        output, final = PackedSequence(rows, *input[1:]), _reordered(final, input.unsorted_indices)
    else:
        rows, final = _stack(module, data, sizes, batch, initial, kernel)
        output = rows.transpose(0, 1) if is_turned else rows
    return output, tuple(final) if is_lstm else final[0]


def _short(module: Any, input: Tensor, hx: Any) -> tuple[Any, Any] | None:
    """PyTorch's own operation, with quicker checks than its module's, which pays for choosing it."""
    shape = input.shape
    if type(hx) is not Tensor or len(shape) != 3 or shape[2] != module.input_size:
        return None
    module._update_flat_weights()
    layers, weights, is_turned = module.num_layers, module._flat_weights, module.batch_first
    state = (layers * (1 + module.bidirectional), shape[not is_turned], module.hidden_size)
    if hx.shape != state or input.dtype != weights[0].dtype:
        return None
    options = (
        module.bias,
        layers,
        module.dropout,
        module.training,
        module.bidirectional,
        is_turned,
    )
    found: tuple[Any, Any] = _OPERATIONS[module.mode](input, hx, weights, *options)
    return found


def _either(module: Any, input: Any, hx: Any) -> Any:
    if not _is_too_short(module, input):
        return _forward(module, input, hx) or _PLAIN[module.mode].forward(module, input, hx)
    found = _short(module, input, hx) or _PLAIN[module.mode].forward(module, input, hx)
    # As from the kernels, so that the type does not depend on the length.
    if found[0].dtype == torch.bfloat16 and torch.is_autocast_enabled("cpu"):
        return found[0].float(), found[1].float()
    return found


class _Layer(nn.Module):
    _on_gpu = False

    # Type checkers keep PyTorch's overloads.
    if not TYPE_CHECKING:

        def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
            # `torch.compile` leaves the layer out of its graph, as it does PyTorch's own.
            if not torch.compiler.is_dynamo_compiling():
                return watched(_either, self, input, hx)
            # A strict export sets this, and must have the layer in its graph.
            if torch._dynamo.config.allow_rnn:
                return super().forward(input, hx)
            return torch.compiler.disable(watched)(_either, self, input, hx)


class RNN(_Layer, nn.RNN):
    """`torch.nn.RNN` on Refrain's kernels, with the same arguments, parameters and results."""

    __module__ = "refrain.torch"


class LSTM(_Layer, nn.LSTM):
    """`torch.nn.LSTM` on Refrain's kernels, with the same arguments, parameters and results."""

    __module__ = "refrain.torch"


class GRU(_Layer, nn.GRU):
    """`torch.nn.GRU` on Refrain's kernels, with the same arguments, parameters and results."""

    __module__ = "refrain.torch"


_FASTER = {each.__bases__[1]: each for each in (RNN, LSTM, GRU, RNNCell, LSTMCell, GRUCell)}


def accelerate(model: Model, *, cuda: bool = False) -> Model:
    """Turns each `torch.nn.RNN`, `LSTM`, `GRU` and large cell into Refrain's, and returns `model`.

    The modules stay the same objects, with their parameters and hooks, so an optimiser that was
    made earlier still works. With `cuda`, layers also use the GPU's kernels while they are on one.
    """
    for module in model.modules():
        faster = _FASTER.get(type(module))
        if faster and (isinstance(module, nn.RNNBase) or is_large(module)):
            module.__class__ = faster
        elif isinstance(module, nn.RNNBase) and not isinstance(module, (RNN, LSTM, GRU)):
            fall_back(f"{type(module).__name__}, a subclass of one of torch.nn's layers,")
        if cuda and isinstance(module, _Layer):
            module._on_gpu = True
    return model
