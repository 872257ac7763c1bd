"""Times PyTorch's training steps with and without `refrain.torch.accelerate`, in turns."""

import argparse
import statistics
import time

import torch
from contest import export, print_names, print_row
from torch_peer import prepare
from workloads import WORKLOADS, Step, Workload

ROUNDS = 3
SECONDS = 0.7


def milliseconds(step: Step) -> float:
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    flags = parser.parse_args()
    if unknown := set(flags.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    print_names(["Workload", "Input", "PyTorch, ms", "Accelerated, ms", "Ratio"])
    for name in flags.workloads or WORKLOADS:
        for form in ("packed", "padded"):
            variants = (form, f"accelerated-{form}")
            steps = [prepare(Workload(export(name)), each, flags.threads) for each in variants]
            # The first round warms up.
            rounds = [[milliseconds(step) for step in steps] for _ in range(ROUNDS + 1)][1:]
            plain, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
            print_row([f"`{name}`", form, f"{plain:.4g}", f"{ours:.4g}", f"{plain / ours:.2f}×"])


if __name__ == "__main__":
    main()
