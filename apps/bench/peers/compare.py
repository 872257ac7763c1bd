"""Times the six workloads in Refrain, PyTorch and JAX, and prints a table of the ratios."""

import argparse
from pathlib import Path

from chart import bars
from contest import Contest, Peer, print_header, print_row
from workloads import WORKLOADS

RAGGED = ("acoustic", "sleep", "ctc")


def peers(workload: str) -> list[Peer]:
    variants = [("torch", "packed"), ("torch", "padded"), ("jax", "padded")]
    if workload == "cnn-gru":
        variants += [("jax", "padded-products"), ("torch", "padded-channels-last")]
    if workload in ("acoustic", "sleep"):
        variants += [(library, f"{variant}-rows") for library, variant in variants]
    # Compiling takes long, and leaves the recurrent layers as they are, so one variant is enough.
    best = [variant for library, variant in variants if library == "torch"][-1]
    plain = [Peer(*variant, keeps) for variant in variants for keeps in (False, True)]
    return [*plain, Peer("torch", f"{best}-compiled", True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios")
    contest, flags = Contest.of_flags(parser, seconds=2.0)
    if unknown := set(flags.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    print_header("Workload", ["Without padding", "Peak MB"])
    ratios = {}
    for workload in flags.workloads or WORKLOADS:
        result = contest.run([workload], peers(workload), finalists=2)
        peak = max(run["peak_mb"] or 0 for run in result.ours)
        full = ""
        if workload in RAGGED:
            full = f"{contest.run([workload, '--full-length'], [result.fastest], 1).ratio():.1f}×"
        print_row([f"`{workload}`", *result.cells(), full, f"{peak:.0f}" if peak else ""])
        ratios[workload] = result.ratio()
    if flags.chart:
        flags.chart.write_text(bars("Speed of a training step", ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
