"""One layer as one launch on a GPU, and one more going backward. PyTorch does the other products."""

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._native import GpuPlan
from ._coverage import fall_back, needs_own_backward, own_backward
from ._layer import Plan, in_pytorch

# The kind of device whose memory the kernels use.
DEVICE = "cpu" if GpuPlan.is_on_host() else "cuda"
# With fewer steps, cuDNN is done before our calls from Python are.
LEAST_STEPS = 16

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _launch(
    kernel: GpuPlan,
    plan: Plan,
    table: Tensor,
    weights: Sequence[Tensor],
    first: Sequence[Tensor | None],
    arrays: Sequence[Tensor | None],
) -> list[Tensor]:
    """Returns the state that the pass ends in. `arrays` are the sums, the steps, the kept values,
    the previous states, and going backward the gradient of the sums from those."""
    count, device = len(weights) // plan.directions, table.device
    last = [weights[0].new_empty(plan.state) for _ in range(1 + (plan.mode == "LSTM"))]
    held = [(*weights[at + 1 : at + count], None, None, None)[:3] for at in (0, count)]
    given = (table, *held[0], *held[1], *arrays[:2], *first, *(*last, None)[:2], *arrays[2:])
    # The list keeps any copy alive until the launch.
    tensors = [None if each is None else each.contiguous() for each in given]
    assert arrays[0] is not None
    kernel.launch(
        arrays[4] is not None,
        (int(plan.batch_sizes[0]), len(plan.batch_sizes), len(arrays[0])),
        [0 if each is None else each.data_ptr() for each in tensors],
        torch.cuda.current_stream(device).cuda_stream if table.is_cuda else 0,
    )
    return last


class RefrainGpuLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[GpuPlan, Plan, Tensor, bool], *inputs: Any) -> Any:
        (kernel, plan, table, records), (rows, h, c, *weights) = call, inputs
        directions, hidden = plan.directions, plan.state[-1]
        joined = weights[0] if directions == 1 else torch.cat(weights[:: len(weights) // 2])
        sums = rows.reshape(-1, rows.shape[-1]) @ joined.T
        steps, tape = rows.new_empty(*rows.shape[:-1], directions * hidden), [None, None]
        if records:
            tape[0] = rows.new_empty(len(sums), directions, kernel.layout()[1], hidden)
            tape[1] = rows.new_empty(directions, len(sums), hidden)
        last = _launch(kernel, plan, table, weights, (h, c), (sums, steps, *tape, None))
        ctx.call = call
        ctx.save_for_backward(joined, *tape, *inputs)
        ctx.set_materialize_grads(False)
        return steps, *last

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        (joined, kept, previous, *inputs), needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        (kernel, plan, table, _), (rows, _, _, *weights) = ctx.call, inputs
        if needs_own_backward(gradients):
            # cuDNN has no second derivatives.
            was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
            try:
                again = functools.partial(in_pytorch, plan)
                return None, *own_backward(again, inputs, needed, gradients)
            finally:
                torch.backends.cudnn.enabled = was_enabled
        directions, (d_steps, *d_last) = plan.directions, (*gradients, None)[:3]
        d_sums = rows.new_empty(len(kept), len(joined))
        d_hidden = rows.new_empty(directions, len(kept), len(weights[0]))
        arrays = (d_sums, d_steps, kept, previous, d_hidden)
        d_state = (*_launch(kernel, plan, table, weights, d_last, arrays), None)[:2]
        d_weights: list[Any] = [None] * len(weights)
        with torch.autocast(rows.device.type, enabled=False):
            d_rows = (d_sums @ joined).view(rows.shape) if needed[0] else None
            if any(needed[3:]):
                kinds = [d_sums.T @ rows.reshape(len(kept), -1), d_hidden.mT @ previous]
                kinds += [d_sums.sum(0), d_hidden.sum(1)] if len(weights) > 2 * directions else []
                split = [
                    each.view(-1, *own.shape) for each, own in zip(kinds, weights, strict=False)
                ]
                d_weights = [each[direction] for direction in range(directions) for each in split]
        found = zip((d_rows, *d_state, *d_weights), needed, strict=True)
        return None, *(each if need else None for each, need in found)


def runner(kernel: GpuPlan, plan: Plan, rows: Tensor) -> Any:
    """A function that does as `run_layer` does, for each layer of a stack on these rows."""
    table = torch.from_numpy(GpuPlan.table(plan.batch_sizes, rows.shape[:-1].numel()))
    table = table.to(rows.device, non_blocking=True)
    function: Any = RefrainGpuLayer

    def run(_: Plan, rows: Tensor, h: Any, c: Any, weights: Sequence[Tensor]) -> Any:
        inputs = (rows, h, c, *weights)
        records = torch.is_grad_enabled() and any(
            each is not None and each.requires_grad for each in inputs
        )
        return function.apply((kernel, plan, table, records), *inputs)

    return run


def _agrees(kernel: GpuPlan, device: torch.device, mode: str, hidden: int) -> bool:
    """Whether a small batch has the outputs and gradients of PyTorch's layer on the CPU."""
    plan, size = (
        Plan(mode, 2, (2, 2, hidden), np.array([2, 2, 1], np.int64), False),
        _GATES[mode] * hidden,
    )
    shapes = [(5, 3), plan.state, plan.state, *[(size, 3), (size, hidden), (size,), (size,)] * 2]
    rng = np.random.default_rng(0)
    drawn = [rng.integers(-8, 9, shape) / 64 for shape in shapes]

    def results(place: torch.device, is_ours: bool) -> list[Tensor]:
        kind = torch.float32 if is_ours else torch.float64
        inputs: list[Any] = [
            torch.tensor(each, dtype=kind, device=place, requires_grad=True) for each in drawn
        ]
        rows, h, c, *weights = inputs
        c = c if mode == "LSTM" else None
        if is_ours:
            outputs = runner(kernel, plan, rows)(plan, rows, h, c, weights)
        else:
            outputs = in_pytorch(plan, rows, h, c, *weights)
        wanted = [each for each in (rows, h, c, *weights) if each is not None]
        return [
            *outputs,
            *torch.autograd.grad([each.square().sum() for each in outputs], wanted),
        ]

    pairs = zip(results(device, True), results(torch.device("cpu"), False), strict=True)
    # The matrices' gradients are PyTorch's products, in which the user may have allowed TF32.
    return all(
        (a.cpu() - b).abs().max() <= (5e-3 if at > 0 and b.dim() == 2 else 1e-4) * b.abs().max()
        for at, (a, b) in enumerate(pairs)
    )


@functools.cache
def _checked(device: torch.device, mode: str, hidden: int) -> GpuPlan | None:
    try:
        # pip puts NVRTC beside PyTorch, whose older versions do not load it until they need it.
        for path in sorted(Path(torch.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so.*")):
            ctypes.CDLL(str(path))
        kernel = GpuPlan(device.index or 0, mode, hidden)
        if kernel.layout()[0] == "Cache":
            return None
        # The caller's modes and hooks, as of checkpointing, are not for the check.
        unhooked = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda each: each)
        with torch.inference_mode(False), torch.enable_grad(), unhooked:
            if _agrees(kernel, device, mode, hidden):
                return kernel
        cause = "its results differ from PyTorch's"
    except (OSError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
    fall_back(f"{mode} layers of {hidden} on {device} ({cause})")
    return None


def kernel_for(module: Any, data: Tensor, sizes: Any) -> GpuPlan | None:
    """The kernel for this call, unless cuDNN would be faster or the kernel has failed its check."""
    if len(sizes) < LEAST_STEPS or (data.is_cuda and torch.cuda.is_current_stream_capturing()):
        return None
    # The kernels trust these shapes, and PyTorch has the message for a wrong one.
    size, count = _GATES[module.mode] * module.hidden_size, 4 if module.bias else 2
    for at, weight in enumerate(module._flat_weights):
        columns = (weight.shape[-1:], (module.hidden_size,), (), ())[at % count]
        if weight.shape != (size, *columns):
            return None
    kernel = _checked(data.device, module.mode, module.hidden_size)
    # cuDNN has a persistent kernel of its own, but only for sequences of one length.
    return (
        kernel if kernel and (kernel.layout()[0] == "Registers" or sizes[0] > sizes[-1]) else None
    )
