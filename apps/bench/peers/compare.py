"""Times the six workloads in Refrain, PyTorch and JAX, and prints a table of the ratios."""

import argparse
from pathlib import Path

from chart import bars
from contest import Contest, Peer, print_header, print_row
from workloads import WORKLOADS


def peers(workload: str) -> list[Peer]:
    variants = [("torch", "packed"), ("torch", "padded"), ("jax", "padded")]
    if WORKLOADS[workload].loss == "profile":
        variants += [("torch", "padded-channels-last"), ("jax", "padded-products")]
    if WORKLOADS[workload].loss == "frame":
        variants += [(library, f"{variant}-rows") for library, variant in variants]
    return [Peer(*variant, keeps_memory) for variant in variants for keeps_memory in (False, True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios")
    contest, flags = Contest.of_flags(parser, seconds=2.0)
    if unknown := set(flags.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    print_header("Workload", ["Peak MB"])
    ratios = {}
    for workload in flags.workloads or WORKLOADS:
        result = contest.run(workload, [workload], peers(workload), finalists=2)
        peak = max(run["peak_mb"] or 0 for run in result.ours)
        print_row([f"`{workload}`", *result.cells(), f"{peak:.0f}" if peak else ""])
        ratios[workload] = result.ratio()
    if flags.chart:
        flags.chart.write_text(bars("Speed of a training step", ratios), encoding="utf-8")


if __name__ == "__main__":
    main()
