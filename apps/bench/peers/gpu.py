"""Checks the GPU's losses and gradients against the CPU's, and times the workloads beside cuDNN.

It builds with `--features cuda`. `--device plain` runs the same steps on the CPU, beside PyTorch's
CPU layers, which tries this script without a GPU.
"""

import argparse
import os
import subprocess
import sys

from contest import Contest, Peer, binary, print_header, print_row
from workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--device", choices=["cuda", "plain"], default="cuda")
    parser.add_argument("--seconds", type=float, default=2.0, help="for each timing")
    flags = parser.parse_args()
    features, prefix = ("cuda", "cuda-") if flags.device == "cuda" else ("", "")
    device = f"--device={flags.device}"
    check = subprocess.run([binary(features), *flags.workloads, "--check", device], check=False)
    if check.returncode:
        sys.exit("the check failed, so nothing is timed")

    contest = Contest(os.cpu_count() or 1, flags.seconds, 3, features)
    peers = [Peer("torch", prefix + variant, False) for variant in ("packed", "padded")]
    print_header("Workload", ["Refrain's CPU kernels, ms"])
    for workload in flags.workloads or WORKLOADS:
        result = contest.run([workload, device], peers, finalists=1)
        on_cpu = contest.refrain(workload)["median_ms"]
        print_row([f"`{workload}`", *result.cells(), f"{on_cpu:.4g}"])


if __name__ == "__main__":
    main()
