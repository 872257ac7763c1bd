"""One layer, in one or both directions, as one node of the autograd graph."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from ._coverage import array, needs_own_backward, own_backward, tensor


class Plan(NamedTuple):
    mode: str
    directions: int
    # The shape of `h` and of `c`, which ends in the hidden size.
    state: tuple[int, ...]
    batch_sizes: NDArray[np.int64]
    is_bf16: bool


class _Holder(NDArray[np.float32]):
    """An empty array that owns a tape. Saved as a tensor, it lets autograd free the tape after
    backward, even if the loss is kept."""

    tape: _native.Tape | None


def _by_direction(plan: Plan, weights: Sequence[Tensor]) -> list[list[NDArray[np.float32]]]:
    count = len(weights) // plan.directions
    return [
        [array(each) for each in weights[at : at + count]] for at in range(0, len(weights), count)
    ]


def _run(
    plan: Plan, record: bool, rows: Tensor, h: Tensor | None, c: Tensor | None, *weights: Tensor
) -> tuple[tuple[Tensor, ...], _native.Tape | None]:
    steps, last, tape = _native.forward(
        (plan.mode, plan.state[-1]),
        (array(rows).reshape(-1, rows.shape[-1]), plan.batch_sizes),
        _by_direction(plan, weights),
        (array(h), array(c)),
        record,
        (torch.get_num_threads(), plan.is_bf16),
    )
    states = [tensor(each, plan.state) for each in last if each is not None]
    return (tensor(steps, (*rows.shape[:-1], -1)), *states), tape


def in_pytorch(
    plan: Plan, rows: Tensor, h: Tensor | None, c: Tensor | None, *weights: Tensor
) -> Any:
    zeros = rows.new_zeros(plan.directions, int(plan.batch_sizes[0]), plan.state[-1])
    h, c = (zeros if each is None else each.reshape_as(zeros) for each in (h, c))
    has_biases, sizes = len(weights) == 4 * plan.directions, torch.from_numpy(plan.batch_sizes)
    state = (h, c) if plan.mode == "LSTM" else h
    layer = getattr(torch, plan.mode.lower())
    flat = rows.flatten(0, -2)
    output, *last = layer(
        flat, sizes, state, weights, has_biases, 1, 0.0, True, plan.directions == 2
    )
    return output.view(*rows.shape[:-1], -1), *(each.view(plan.state) for each in last)


class RefrainLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: Plan, *inputs: Any) -> tuple[Tensor, ...]:
        holder = np.empty(0, np.float32).view(_Holder)
        outputs, holder.tape = _run(plan, True, *inputs)
        ctx.plan, ctx.holder = plan, weakref.ref(holder)
        ctx.save_for_backward(torch.from_numpy(holder), *inputs)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        (_, *inputs), plan, needed = ctx.saved_tensors, ctx.plan, ctx.needs_input_grad[1:]
        if needs_own_backward(gradients):
            return None, *own_backward(
                lambda *all: in_pytorch(plan, *all), inputs, needed, gradients
            )
        # Hooks on saved tensors, as in checkpointing, let the tape go early.
        holder = ctx.holder()
        tape = _run(plan, True, *inputs)[1] if holder is None else holder.tape
        assert tape is not None
        d_steps, d_h, d_c = (array(each) for each in (*gradients, None)[:3])
        d_rows, d_state, d_weights = tape.backward(
            array(inputs[0]),
            _by_direction(plan, inputs[3:]),
            d_steps,
            (d_h, d_c),
            (needed[0], any(needed[3:])),
            (torch.get_num_threads(), plan.is_bf16),
        )
        found = [d_rows, *d_state, *(d_weights or [None] * len(inputs[3:]))]
        return None, *(
            tensor(values, given.shape) if need and values is not None else None
            for values, given, need in zip(found, inputs, needed, strict=True)
        )


def run_layer(
    plan: Plan, rows: Tensor, h: Tensor | None, c: Tensor | None, weights: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """The output rows, the final `h`, and for an LSTM the final `c`."""
    inputs: Any = (rows, h, c, *weights)
    if torch.is_autocast_enabled("cpu"):
        inputs = [None if each is None else each.float() for each in inputs]
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in inputs):
        function: Any = RefrainLayer
        return tuple(function.apply(plan, *inputs))
    return _run(plan, False, *inputs)[0]
