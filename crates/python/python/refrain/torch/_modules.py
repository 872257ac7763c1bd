"""Subclasses of PyTorch's recurrent modules, which differ from them in `forward` alone."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ._coverage import array, fall_back, uncovered
from ._layer import Plan, run_layer

Model = TypeVar("Model", bound=nn.Module)

_PLAIN: dict[str, Any] = {"RNN_TANH": nn.RNN, "RNN_RELU": nn.RNN, "LSTM": nn.LSTM, "GRU": nn.GRU}


def _stack(
    module: Any, rows: Tensor, sizes: Any, initial: list[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """All layers over rows in time-major order. The states are in the rows' order of sequences."""
    directions, layers = 1 + bool(module.bidirectional), module.num_layers
    plan = Plan(module.mode, module.hidden_size, directions, sizes)
    count, finals = len(module._flat_weights) // layers, []
    for layer in range(layers):
        if layer > 0 and module.dropout > 0 and module.training:
            rows = nn.functional.dropout(rows, module.dropout)
        own = [each[layer * directions : (layer + 1) * directions] for each in initial]
        h, c = (*own, None, None)[:2]
        rows, *final = run_layer(
            plan, rows, h, c, module._flat_weights[layer * count : (layer + 1) * count]
        )
        finals.append(final)
    return rows, finals[0] if layers == 1 else [
        torch.cat(each) for each in zip(*finals, strict=True)
    ]


def _reordered(states: list[Tensor], order: Tensor | None) -> list[Tensor]:
    return states if order is None else [each.index_select(1, order) for each in states]


def _forward(module: Any, input: Any, hx: Any) -> tuple[Any, Any] | None:
    """None leaves the call to PyTorch, which also has the messages for wrong arguments."""
    is_packed, is_lstm = isinstance(input, PackedSequence), module.mode == "LSTM"
    data = input.data if is_packed else input
    initial = [] if hx is None else list(hx) if is_lstm and isinstance(hx, (tuple, list)) else [hx]
    if len(initial) not in (0, 1 + is_lstm) or not all(
        isinstance(each, Tensor) for each in (data, *initial)
    ):
        return None
    module._update_flat_weights()
    if (
        reason := "proj_size"
        if module.proj_size
        else uncovered((data, *initial, *module._flat_weights))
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

    output: Tensor | PackedSequence
    if is_packed:
        rows, final = _stack(module, data, sizes, _reordered(initial, input.sorted_indices))
        output, final = PackedSequence(rows, *input[1:]), _reordered(final, input.unsorted_indices)
    elif is_batched:
        rows, final = _stack(module, data, sizes, initial)
        output = rows.transpose(0, 1) if is_turned else rows
    else:
        output, final = _stack(module, data, sizes, [each.unsqueeze(1) for each in initial])
        final = [each.squeeze(1) for each in final]
    return output, tuple(final) if is_lstm else final[0]


def _either(module: Any, input: Any, hx: Any) -> Any:
    return _forward(module, input, hx) or _PLAIN[module.mode].forward(module, input, hx)


def _dispatch(module: Any, input: Any, hx: Any) -> Any:
    """`torch.compile` leaves the layer out of its graph, as it does PyTorch's own."""
    if torch.compiler.is_dynamo_compiling():
        compiler: Any = torch.compiler
        return compiler.disable(_either)(module, input, hx)
    return _either(module, input, hx)


class RNN(nn.RNN):
    """`torch.nn.RNN` on Refrain's kernels, with the same arguments, parameters and results."""

    __module__ = "refrain.torch"

    # Type checkers keep PyTorch's overloads.
    if not TYPE_CHECKING:

        def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
            return _dispatch(self, input, hx)


class LSTM(nn.LSTM):
    """`torch.nn.LSTM` on Refrain's kernels, with the same arguments, parameters and results."""

    __module__ = "refrain.torch"

    # Type checkers keep PyTorch's overloads.
    if not TYPE_CHECKING:

        def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
            return _dispatch(self, input, hx)


class GRU(nn.GRU):
    """`torch.nn.GRU` on Refrain's kernels, with the same arguments, parameters and results."""

    __module__ = "refrain.torch"

    # Type checkers keep PyTorch's overloads.
    if not TYPE_CHECKING:

        def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
            return _dispatch(self, input, hx)


_FASTER: dict[type, type] = {nn.RNN: RNN, nn.LSTM: LSTM, nn.GRU: GRU}


def accelerate(model: Model) -> Model:
    """Turns each `torch.nn.RNN`, `LSTM` and `GRU` in `model` into Refrain's, and returns `model`.

    The modules stay the same objects, with their parameters and hooks, so an optimiser that was
    made earlier still works.
    """
    for module in model.modules():
        if faster := _FASTER.get(type(module)):
            module.__class__ = faster
        elif isinstance(module, nn.RNNBase) and not isinstance(module, (RNN, LSTM, GRU)):
            fall_back(f"{type(module).__name__}, a subclass of one of torch.nn's layers,")
    return model
