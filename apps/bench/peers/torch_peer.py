"""A workload's training step in PyTorch, with fused Adam and flushed denormals.

`packed` and `padded` say what the recurrent layers run on. With `-rows`, the output layer sees
the real frames only; without it, the padding too. With `-channels-last`, convolutions run in that
memory format. With `accelerated-` in front, the model goes through `refrain.torch.accelerate`,
and with `cuda-` it is on the GPU.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from workloads import DROPOUT, FRAMES_PER_LABEL, PROFILE, STAGES, WORDS, Step, Workload, serve

IGNORED = -100


def stepping(model: nn.Module, loss_of: Callable[[], Tensor]) -> Step:
    adam = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> float:
        adam.zero_grad()
        loss = loss_of()
        torch.autograd.backward(loss)
        adam.step()
        return float(loss.item())

    return step


def accelerate_if_asked(rnn: nn.Module, variant: str) -> None:
    if variant.startswith("accelerated"):
        import refrain.torch

        refrain.torch.accelerate(rnn)


def prepare_pairs(workload: Workload, rnn: nn.Module, variant: str) -> Step:
    """Both sides go through the LSTM in one call."""
    hidden, pairs = workload.hidden, workload.batch // 2
    head = nn.Sequential(
        nn.Linear(2 * (workload.longest + 2) * hidden, 3 * hidden),
        nn.ReLU(inplace=True),
        nn.Linear(3 * hidden, hidden),
        nn.Linear(hidden, workload.classes),
    )
    table = torch.randn(WORDS, workload.features)
    ids = torch.randint(WORDS, (workload.longest, workload.batch))
    labels = torch.randint(workload.classes, (pairs,))
    lengths = torch.tensor(workload.lengths, device="cpu")

    def loss_of() -> Tensor:
        words = functional.embedding(ids, table)
        if "packed" in variant:
            packed, (h, c) = rnn(pack_padded_sequence(words, lengths))
            steps = packed.data.view(workload.longest, workload.batch, hidden)
        else:
            steps, (h, c) = rnn(words)
        joined = torch.cat([part.transpose(0, 1) for part in (steps, h, c)], dim=1)
        return functional.cross_entropy(head(joined.reshape(pairs, -1)), labels)

    return stepping(nn.ModuleList([rnn, head]), loss_of)


def prepare_profiles(workload: Workload, variant: str) -> Step:
    """Only two-dimensional convolutions have a channels-last format, so those have a height of 1."""
    channels_last, (channels, positions) = variant.endswith("last"), PROFILE
    source = torch.randn(workload.longest * workload.batch, channels, positions)
    stages: list[list[nn.Module]] = []
    for outputs, widths in STAGES:
        stages.append(
            [
                nn.Conv2d(channels, outputs, (1, width), padding=(0, width // 2))
                if channels_last
                else nn.Conv1d(channels, outputs, width, padding=width // 2)
                for width in widths
            ]
        )
        channels = outputs * len(widths)
    rnn = nn.GRU(workload.features, workload.hidden, workload.layers, dropout=DROPOUT)
    accelerate_if_asked(rnn, variant)
    head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(workload.hidden, workload.classes))
    model = nn.ModuleList([*map(nn.ModuleList, stages), rnn, head])
    if channels_last:
        source = source.unsqueeze(2).contiguous(memory_format=torch.channels_last)
        for weight in model.parameters():
            if weight.dim() == 4:
                weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    targets = torch.randn(workload.longest, workload.batch, workload.classes)
    lengths = torch.tensor(workload.lengths, device="cpu")

    def loss_of() -> Tensor:
        values = source
        for stage in stages:
            parts = [layer(values) for layer in stage]
            values = (torch.cat(parts, 1) if len(parts) > 1 else parts[0]).relu_()
        steps = values.reshape(workload.longest, workload.batch, workload.features)
        if "packed" in variant:
            steps = rnn(pack_padded_sequence(steps, lengths))[0].data
        else:
            steps = rnn(steps)[0]
        return functional.mse_loss(head(steps).view_as(targets), targets)

    return stepping(model, loss_of)


def prepare(workload: Workload, variant: str, threads: int) -> Step:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    if variant.startswith("cuda"):
        torch.set_default_device("cuda")
    if workload.loss == "profile":
        return prepare_profiles(workload, variant)
    rnn = getattr(nn, workload.cell)(
        workload.features, workload.hidden, workload.layers, bidirectional=workload.directions == 2
    )
    accelerate_if_asked(rnn, variant)
    if workload.loss == "pair":
        return prepare_pairs(workload, rnn, variant)
    head = nn.Linear(workload.directions * workload.hidden, max(workload.classes, 1))
    model = nn.ModuleList([rnn] if workload.loss == "mse" else [rnn, head])

    size = (workload.longest, workload.batch)
    lengths = torch.tensor(workload.lengths, device="cpu")
    real = torch.arange(workload.longest)[:, None] < torch.tensor(workload.lengths)
    real_rows = real.flatten().nonzero()[:, 0]
    padded = torch.randn(*size, workload.features)
    source = pack_padded_sequence(padded, lengths) if "packed" in variant else padded
    values = torch.randn(*size, workload.directions * workload.hidden)
    labels = torch.randint(1, max(workload.classes, 2), size)
    spoken = labels.T.contiguous()
    labels = labels.masked_fill(~real, IGNORED).flatten()
    real_labels = labels[real_rows]

    def loss_of(output: Tensor | PackedSequence) -> Tensor:
        if variant.endswith("rows"):
            if isinstance(output, PackedSequence):
                rows = output.data
            else:
                rows = output.flatten(0, 1).index_select(0, real_rows)
            return functional.cross_entropy(head(rows), real_labels)
        steps = pad_packed_sequence(output)[0] if isinstance(output, PackedSequence) else output
        if workload.loss == "mse":
            return functional.mse_loss(steps, values)
        if workload.loss == "frame":
            return functional.cross_entropy(head(steps).flatten(0, 1), labels)
        scores = head(steps).log_softmax(-1)
        return functional.ctc_loss(scores, spoken, lengths, lengths // FRAMES_PER_LABEL)

    return stepping(model, lambda: loss_of(rnn(source)[0]))


if __name__ == "__main__":
    serve(prepare)
