"""A workload's training step in PyTorch, with fused Adam and flushed denormals.

`packed` and `padded` say what the recurrent layers run on. With `-rows`, the output layer sees
the real frames only; without it, the padding too.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from workloads import FRAMES_PER_LABEL, WORDS, Step, Workload, run_peer

VARIANTS = ("packed", "packed-rows", "padded", "padded-rows")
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

    def loss_of() -> Tensor:
        words = functional.embedding(ids, table)
        if variant == "packed":
            packed, (h, c) = rnn(pack_padded_sequence(words, workload.lengths))
            steps = packed.data.view(workload.longest, workload.batch, hidden)
        else:
            steps, (h, c) = rnn(words)
        joined = torch.cat([part.transpose(0, 1) for part in (steps, h, c)], dim=1)
        return functional.cross_entropy(head(joined.reshape(pairs, -1)), labels)

    return stepping(nn.ModuleList([rnn, head]), loss_of)


def prepare(workload: Workload, variant: str, threads: int) -> Step:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    rnn = getattr(nn, workload.cell)(
        workload.features, workload.hidden, workload.layers, bidirectional=workload.directions == 2
    )
    if workload.loss == "pair":
        return prepare_pairs(workload, rnn, variant)
    head = nn.Linear(workload.directions * workload.hidden, max(workload.classes, 1))
    model = nn.ModuleList([rnn] if workload.loss == "mse" else [rnn, head])

    size = (workload.longest, workload.batch)
    lengths = torch.tensor(workload.lengths)
    real = torch.arange(workload.longest)[:, None] < lengths
    real_rows = real.flatten().nonzero()[:, 0]
    padded = torch.randn(*size, workload.features)
    source = pack_padded_sequence(padded, lengths) if variant.startswith("packed") else padded
    values = torch.randn(*size, workload.hidden)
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
    run_peer(VARIANTS, prepare)
