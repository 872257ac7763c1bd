"""Subclasses of PyTorch's cells, which run as a layer of one step where that is faster."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from . import _coverage
from ._coverage import states_of, uncovered
from ._layer import Plan, run_layer


def is_large(cell: Any) -> bool:
    return bool(cell.weight_ih.numel() + cell.weight_hh.numel() >= _coverage.LARGE)


def _step(cell: Any, mode: str, input: Any, hx: Any) -> Any:
    """None leaves the call to PyTorch, which also has the messages for wrong arguments."""
    # With gradients, both spend their time on those of the weights.
    if torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or not is_large(cell):
        return None
    states = states_of(input, hx, mode == "LSTM")
    weights = [cell.weight_ih, cell.weight_hh, cell.bias_ih, cell.bias_hh][: 4 if cell.bias else 2]
    if states is None or uncovered((input, *states, *weights)):
        return None
    shape = (*input.shape[:-1], cell.hidden_size)
    if input.dim() not in (1, 2) or input.shape[-1] != cell.input_size or input.numel() == 0:
        return None
    if any(each.shape != shape for each in states):
        return None
    plan = Plan(mode, 1, shape, np.array([input.numel() // cell.input_size], np.int64), False)
    h, c = (*states, None, None)[:2]
    _, *final = run_layer(plan, input, h, c, weights)
    return tuple(final) if mode == "LSTM" else final[0]


class _Cell(nn.Module):
    # Type checkers keep PyTorch's signatures.
    if not TYPE_CHECKING:

        def forward(self, input: Any, hx: Any = None) -> Any:
            mode = self._MODE or f"RNN_{self.nonlinearity.upper()}"
            found = _step(self, mode, input, hx)
            return super().forward(input, hx) if found is None else found


class RNNCell(_Cell, nn.RNNCell):
    """`torch.nn.RNNCell`, on Refrain's kernels if it is large and no gradient is recorded."""

    __module__, _MODE = "refrain.torch", None


class LSTMCell(_Cell, nn.LSTMCell):
    """`torch.nn.LSTMCell`, on Refrain's kernels if it is large and no gradient is recorded."""

    __module__, _MODE = "refrain.torch", "LSTM"


class GRUCell(_Cell, nn.GRUCell):
    """`torch.nn.GRUCell`, on Refrain's kernels if it is large and no gradient is recorded."""

    __module__, _MODE = "refrain.torch", "GRU"
