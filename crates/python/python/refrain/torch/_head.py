"""A linear layer and cross-entropy as one operation, which never holds all logits."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _native
from ._coverage import array, fall_back, in_bf16, needs_own_backward, own_backward, uncovered


def _in_pytorch(
    options: dict[str, Any], input: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    return functional.cross_entropy(functional.linear(input, weight, bias), **options)


class RefrainHead(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, options: dict[str, Any], with_gradient: bool, *inputs: Any) -> Tensor:
        total, weight, found = _native.linear_cross_entropy(
            (array(inputs[0]), array(inputs[1]), array(inputs[2])),
            array(options["target"]),
            options["ignore_index"],
            None if options["weight"] is None else array(options["weight"].float()),
            with_gradient,
            (torch.get_num_threads(), in_bf16()),
        )
        divisor = weight if options["reduction"] == "mean" else 1.0
        ctx.options, ctx.scale = options, 1 / divisor if divisor else 0.0
        ctx.save_for_backward(*inputs, *map(torch.from_numpy, found))
        return torch.tensor(
            total / divisor if divisor else torch.nan, dtype=torch.float32, device="cpu"
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[2:]
        if needs_own_backward(gradients):
            return (
                None,
                None,
                *own_backward(
                    lambda *all: [_in_pytorch(ctx.options, *all)], saved[:3], needed, gradients
                ),
            )
        scale = gradients[0] * ctx.scale
        return (
            None,
            None,
            *(
                values.view_as(given) * scale if need else None
                for given, values, need in zip(saved[:3], saved[3:], needed, strict=True)
            ),
        )


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of `linear(input, linear_weight, linear_bias)` against `target`.

    `input` is `[..., features]`, and `target` has a class for each of its rows. The other arguments
    are those of `torch.nn.functional.cross_entropy`, and `ignore_index` is -100 unless given.
    """
    rows, labels = input.shape[:-1], target.shape[: -1 if target.is_floating_point() else None]
    if rows != labels:
        raise ValueError(f"input has rows {list(rows)}, but target has {list(labels)}")
    inputs = (input.reshape(-1, input.shape[-1]), linear_weight, linear_bias)
    options = {
        "target": target.reshape(rows.numel(), *target.shape[len(rows) :]),
        "weight": weight,
        "reduction": reduction,
        "ignore_index": -100 if ignore_index is None else ignore_index,
        "label_smoothing": label_smoothing,
    }
    reason = uncovered(each for each in (*inputs, weight) if each is not None)
    if reduction not in ("mean", "sum") or label_smoothing or target.dtype != torch.int64:
        reason = "label smoothing, targets other than int64 and the loss of each row"
    if reason:
        fall_back(reason)
        loss = _in_pytorch(options, *inputs)
        return loss.view(rows) if reduction == "none" else loss
    with_gradient = torch.is_grad_enabled() and any(
        each is not None and each.requires_grad for each in inputs
    )
    function: Any = RefrainHead
    widened = (None if each is None else each.float() for each in inputs)
    fused: Tensor = function.apply(options, with_gradient, *widened)
    return fused
