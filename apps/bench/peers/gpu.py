"""Checks Refrain's results on a GPU, and then times it beside cuDNN, from PyTorch and from candle.

It needs the Python package. It builds `refrain-bench` with `--features cuda`, unless
$REFRAIN_BENCH names one. If that has no CUDA, candle is left out.
"""

import argparse
import copy
import itertools
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import refrain.torch
import torch
from contest import Contest, binary, export, print_names, print_row
from refrain._native import GpuPlan
from refrain.torch._gpu import DEVICE
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch_peer import prepare
from workloads import WORKLOADS, Step, Workload, time_steps

# Cell, hidden units, layers, directions and lengths. The stand-in for a GPU takes the first six.
CHECKS = [
    ("RNN", 1, 1, 1, [16]),
    ("RNN", 100, 1, 1, [16, 1]),
    ("GRU", 13, 2, 2, [3, 17, 1]),
    ("GRU", 13, 1, 1, [16, 16]),
    ("LSTM", 5, 2, 2, [16, 16, 16]),
    ("LSTM", 5, 1, 1, [2, 19]),
    *itertools.product(
        ["RNN", "GRU", "LSTM"], [16, 32, 37, 64, 80, 96], [2], [2], [[300, 7, 150] * 50]
    ),
]
# Cell, input and hidden size, layers, directions, sequences and steps: the workloads', and others.
LAYERS = [
    ("RNN", 13, 32, 1, 1, 8, 700),
    ("LSTM", 16, 16, 1, 1, 128, 20),
    ("GRU", 160, 64, 2, 1, 40, 730),
    ("GRU", 32, 32, 2, 2, 8, 1181),
    *itertools.product(["RNN", "LSTM"], [64], [32, 96, 112], [1], [1], [1, 64, 1024], [16, 200]),
]


def check(
    number: int, cell: str, hidden: int, layers: int, directions: int, lengths: list[int]
) -> None:
    """Holds outputs and all gradients to those of PyTorch on the CPU, in double precision."""
    torch.manual_seed(number)
    options = {"bidirectional": directions == 2, "bias": number % 4 != 3, "batch_first": True}
    plain = getattr(nn, cell)(7, hidden, layers, **options)
    state = (layers * directions, len(lengths), hidden)
    given = [torch.randn(len(lengths), max(lengths), 7), torch.randn(state), torch.randn(state)]
    is_lstm, is_ragged = cell == "LSTM", len(set(lengths)) > 1

    def results(layer: nn.Module, place: Any) -> list[Tensor]:
        leaves = [each.to(place).detach().requires_grad_() for each in given[: 2 + is_lstm]]
        source, *initial = leaves
        counts = torch.tensor(lengths)
        packed = pack_padded_sequence(source, counts, True, False) if is_ragged else source
        steps, last = layer.to(place)(packed, tuple(initial) if is_lstm else initial[0])
        outputs = [steps.data if is_ragged else steps, *(last if is_lstm else [last])]
        loss = torch.stack([each.sin().sum() for each in outputs]).sum()
        gradients = torch.autograd.grad(loss, [*leaves, *layer.parameters()])
        return [each.cpu() for each in (*outputs, *gradients)]

    ours, before = refrain.torch.accelerate(copy.deepcopy(plain), cuda=True), GpuPlan.launches(0)
    found, again = results(ours, DEVICE), results(ours, DEVICE)
    expected = results(plain, torch.float64)
    if GpuPlan.launches(0) - before < 4 * layers:
        sys.exit(f"{plain} did not run on the kernels")
    errors = [(a - b).abs().max() / b.abs().max() for a, b in zip(found, expected, strict=True)]
    error = torch.stack(errors).max().item()
    print(f"{plain} on {len(lengths)} sequences: largest error {error:.1e}")
    if not (error <= 1e-4 and all(map(torch.equal, found, again))):
        sys.exit("the results are wrong or do not repeat, so nothing is timed")


def in_turns(steps: Sequence[Step], seconds: float) -> list[str]:
    """The median milliseconds of each, over three rounds after one to warm up. Every second step is
    Refrain's, and has a star if it was left to cuDNN."""
    rounds = [[statistics.median(time_steps(step, 3, seconds)) for step in steps] for _ in range(4)]
    cells = [f"{statistics.median(times[1:]):.3g}" for times in zip(*rounds, strict=True)]
    for at in range(1, len(steps), 2):
        before = GpuPlan.launches(0)
        steps[at]()
        cells[at] += "*" * (GpuPlan.launches(0) == before)
    return cells


def layer_steps(
    cell: str, features: int, hidden: int, layers: int, directions: int, batch: int, steps: int
) -> list[Step]:
    """Forward and backward on cuDNN and on the kernels, padded and then packed."""
    plain = getattr(nn, cell)(features, hidden, layers, bidirectional=directions == 2)
    ours = refrain.torch.accelerate(copy.deepcopy(plain), cuda=True)
    padded = torch.randn(steps, batch, features, device=DEVICE)
    packed = pack_padded_sequence(padded, torch.linspace(steps, steps // 2, batch).long())

    def stepping(layer: nn.Module, source: Any) -> Step:
        def step() -> float:
            output = layer(source)[0]
            loss = (output if source is padded else output.data).square().mean()
            torch.autograd.grad(loss, list(layer.parameters()))
            return float(loss.item())

        return step

    return [
        stepping(layer.to(DEVICE), source) for source in (padded, packed) for layer in (plain, ours)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument(
        "--check-only", action="store_true", help="from PyTorch, as for a sanitizer"
    )
    parser.add_argument("--seconds", type=float, default=0.1, help="for each timing")
    flags = parser.parse_args()
    if DEVICE == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    for number, case in enumerate(CHECKS if DEVICE == "cuda" else CHECKS[:6]):
        check(number, *case)
    if flags.check_only:
        return
    command = [binary("cuda"), *flags.workloads, "--check", "--device=cuda"]
    candle = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    print(candle.stderr, file=sys.stderr)
    if candle.returncode and "built without CUDA" not in candle.stderr:
        sys.exit("the check failed, so nothing is timed")

    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "A stand-in"
    print(f"{card}. cuDNN may use TF32, and Refrain does not. A star was left to cuDNN.\n")
    forms = [f"{who} {form}, ms" for form in ("padded", "packed") for who in ("cuDNN", "Refrain")]
    print_names(["Layer or training step", *forms, "In candle, ms"])
    for shape in [] if flags.workloads else LAYERS:
        times = in_turns(layer_steps(*shape), flags.seconds)
        print_row([f"`{','.join(map(str, shape))}`", *times, ""])
    threads = torch.get_num_threads()
    for name in flags.workloads or WORKLOADS:
        workload = Workload(export(name, features="cuda"))
        kinds = ("padded", "padded-accelerated", "packed", "packed-accelerated")
        variants = [f"{DEVICE}-{kind}" for kind in kinds]
        times = in_turns([prepare(workload, each, threads) for each in variants], flags.seconds)
        if candle.returncode == 0:
            timed = Contest(threads, 5 * flags.seconds, 1, "cuda").refrain(name, "--device=cuda")
            times.append(f"{timed['median_ms']:.3g}")
        print_row([f"`{name}`", *times])


if __name__ == "__main__":
    main()
