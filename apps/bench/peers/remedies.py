"""Common faults of PyTorch scripts, each timed beside its remedy. Inputs are random."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from resource import getpagesize

import refrain.torch
import torch
from accelerate import ROUNDS, milliseconds
from contest import export
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence
from workloads import Workload

STEPS = 40


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * getpagesize() / 1e6


def carry(name: str, rnn: nn.Module, source: Tensor, detach: bool) -> None:
    """Without an update, since PyTorch refuses to go back through weights that have changed."""
    state, times, sizes = None, [], []
    for _ in range(STEPS):
        output, state = rnn(source, state)
        start = time.perf_counter()
        output.square().mean().backward(retain_graph=not detach)
        times.append(1e3 * (time.perf_counter() - start))
        if detach:
            state = (
                state.detach() if isinstance(state, Tensor) else [each.detach() for each in state]
            )
        sizes.append(resident_mb())
    grown = sizes[-1] - sizes[1]
    print(f"{name}, {detach=}: backward {times[1]:.1f} to {times[-1]:.1f} ms, {grown:+.0f} MB")


def large_head() -> None:
    workload = Workload(export("acoustic"))
    source = pack_padded_sequence(torch.tensor(workload.input), torch.tensor(workload.lengths))
    labels, classes = torch.tensor(workload.targets[workload.real]), len(workload.head[0][1])

    def stepping(fused: bool) -> Callable[[], float]:
        rnn = nn.RNN(source.data.shape[1], workload.hidden)
        head = nn.Linear(workload.hidden, classes)
        adam = torch.optim.Adam([*rnn.parameters(), *head.parameters()], fused=True)
        if fused:
            refrain.torch.accelerate(rnn)

        def step() -> float:
            adam.zero_grad()
            rows = rnn(source)[0].data
            if fused:
                loss = refrain.torch.linear_cross_entropy(
                    rows, head.weight, labels, linear_bias=head.bias
                )
            else:
                loss = functional.cross_entropy(head(rows), labels)
            torch.autograd.backward(loss)
            adam.step()
            return loss.item()

        return step

    steps = [stepping(False), stepping(True)]
    rounds = [[milliseconds(step) for step in steps] for _ in range(ROUNDS)]
    plain, fused = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"acoustic: {plain:.0f} ms, and {fused:.0f} ms with accelerate and linear_cross_entropy")


def latency() -> None:
    torch.set_num_threads(1)
    rnn, source, state, times = refrain.torch.LSTM(16, 16), torch.randn(20, 128, 16), None, []
    for _ in range(5000):
        start = time.perf_counter()
        h, c = rnn(source, state)[1]
        times.append(1e3 * (time.perf_counter() - start))
        state = h.detach(), c.detach()
    times.sort()
    print(f"forward: median {times[2500]:.2f} ms, p99 {times[4950]:.2f}, slowest {times[-1]:.2f}")


if __name__ == "__main__":
    torch.manual_seed(0)
    for detach in (True, False):
        carry("RNN 13→32", nn.RNN(13, 32), torch.randn(700, 8, 13), detach)
        carry("LSTM 50→100", nn.LSTM(50, 100), torch.randn(35, 128, 50), detach)
    large_head()
    latency()
