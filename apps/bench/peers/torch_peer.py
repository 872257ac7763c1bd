"""A workload's training step in PyTorch, with fused Adam and flushed denormals.

A variant is some words joined by hyphens. `packed` and `padded` say what the recurrent layers run
on. With `rows`, the output layer sees the real frames only; without it, the padding too. With
`channels-last`, convolutions run in that memory format. `bf16` is autocast, and `compiled` is
`torch.compile`. `accelerated` is `refrain.torch.accelerate`, and `cuda` is the GPU.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from workloads import FRAMES_PER_LABEL, Step, Workload, serve

IGNORED = -100

Layer = list[nn.Parameter]


def pairs(workload: Workload, variant: str, rnn: Any, head: list[Layer]) -> Callable[[], Tensor]:
    """Both sides go through the LSTM in one call."""
    table, ids, labels = map(torch.tensor, (workload.table, workload.input, workload.targets[:, 0]))
    lengths = torch.from_numpy(workload.lengths)

    def loss_of() -> Tensor:
        words = functional.embedding(ids, table)
        if "packed" in variant:
            packed, (h, c) = rnn(pack_padded_sequence(words, lengths))
            steps = packed.data.view(*ids.shape, -1)
        else:
            steps, (h, c) = rnn(words)
        joined = torch.cat([part.transpose(0, 1) for part in (steps, h, c)], dim=1)
        rows = functional.linear(joined.reshape(len(labels), -1), *head[0]).relu_()
        logits = functional.linear(functional.linear(rows, *head[1]), *head[2])
        return functional.cross_entropy(logits, labels)

    return loss_of


def profiles(
    workload: Workload, variant: str, rnn: Any, head: Layer, stages: list[list[Layer]]
) -> Callable[[], Tensor]:
    """Only two-dimensional convolutions have a channels-last format, so those have a height of 1."""
    source, targets = torch.tensor(workload.input).flatten(0, 1), torch.tensor(workload.targets)
    lengths, convolve = torch.from_numpy(workload.lengths), functional.conv1d
    if "channels-last" in variant:
        convolve = functional.conv2d
        for each in (source, *(weight for stage in stages for weight, _ in stage)):
            each.data = each.data.unsqueeze(2).contiguous(memory_format=torch.channels_last)

    def loss_of() -> Tensor:
        values = source
        for stage in stages:
            parts = [convolve(values, weight, bias, padding="same") for weight, bias in stage]
            values = (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).relu_()
        steps = values.reshape(*workload.real.shape, -1)
        if "packed" in variant:
            steps = rnn(pack_padded_sequence(steps, lengths))[0].data
        else:
            steps = rnn(steps)[0]
        outputs = functional.linear(functional.dropout(steps, workload.dropout), *head)
        return functional.mse_loss(outputs.view_as(targets), targets)

    return loss_of


def frames(workload: Workload, variant: str, rnn: Any, head: list[Layer]) -> Callable[[], Tensor]:
    padded, targets, real = map(torch.tensor, (workload.input, workload.targets, workload.real))
    lengths, real_rows = torch.from_numpy(workload.lengths), real.flatten().nonzero()[:, 0]
    source = pack_padded_sequence(padded, lengths) if "packed" in variant else padded
    if workload.loss == "classes":
        targets = targets[real] if "rows" in variant else targets.masked_fill(~real, IGNORED)
    elif workload.loss == "ctc":
        targets = targets.T.contiguous()

    def loss_of() -> Tensor:
        steps = rnn(source)[0]
        if isinstance(steps, PackedSequence):
            steps = steps.data if "rows" in variant else pad_packed_sequence(steps)[0]
        elif "rows" in variant:
            steps = steps.flatten(0, 1).index_select(0, real_rows)
        if workload.loss == "mse":
            return functional.mse_loss(steps, targets)
        logits = functional.linear(steps, *head[0])
        if workload.loss == "classes":
            return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())
        scores = logits.log_softmax(-1)
        return functional.ctc_loss(scores, targets, lengths, lengths // FRAMES_PER_LABEL)

    return loss_of


def prepare(workload: Workload, variant: str, threads: int) -> Step:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    device = "cuda" if "cuda" in variant else "cpu"
    if device == "cuda":
        torch.set_default_device(device)
    sizes = (workload.rnn["weight_ih_l0"].shape[1], workload.hidden, workload.layers)
    kind, is_bidirectional = getattr(nn, workload.cell), workload.directions == 2
    rnn = kind(*sizes, bidirectional=is_bidirectional, dropout=workload.dropout)
    rnn.load_state_dict({name: torch.tensor(each) for name, each in workload.rnn.items()})
    if "accelerated" in variant:
        import refrain.torch

        refrain.torch.accelerate(rnn, cuda=device == "cuda")
    head, *stages = (
        [[nn.Parameter(torch.tensor(each)) for each in layer] for layer in layers]
        for layers in (workload.head, *workload.stages)
    )
    if stages:
        loss_of = profiles(workload, variant, rnn, head[0], stages)
    else:
        loss_of = (frames if workload.table is None else pairs)(workload, variant, rnn, head)
    if "compiled" in variant:
        loss_of = torch.compile(loss_of, dynamic=False)
    others = [each for layers in (head, *stages) for layer in layers for each in layer]
    adam = torch.optim.Adam([*rnn.parameters(), *others], fused=True)
    autocast = torch.autocast(device, torch.bfloat16)

    def step() -> float:
        adam.zero_grad()
        loss = autocast(loss_of)() if "bf16" in variant else loss_of()
        torch.autograd.backward(loss)
        adam.step()
        return float(loss.item())

    return step


if __name__ == "__main__":
    serve(prepare)
