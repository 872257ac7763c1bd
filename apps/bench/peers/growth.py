"""How a step's time and memory grow with ten times the length or the batch, and what threads gain."""

import argparse
import statistics
from dataclasses import replace

from contest import Contest, print_names, print_row
from workloads import WORKLOADS

# These start from a quarter of their size, so that ten times as much still takes only seconds.
LARGE = ("cnn-gru", "ctc")


def main() -> None:
    contest, _ = Contest.of_flags(argparse.ArgumentParser(description=__doc__), seconds=0.5)
    columns = [f"{what}, 10× {axis}" for axis in ("length", "batch") for what in ("Time", "Memory")]
    print_names(["Workload", *columns, f"{contest.threads} threads over 1"])
    for name in WORKLOADS:
        rounds, start = [], 0.25 if name in LARGE else 1.0
        for _ in range(contest.rounds):
            ratios = []
            for axis in ("length", "batch"):
                small = contest.refrain(name, f"--scale-{axis}={start}")
                large = contest.refrain(name, f"--scale-{axis}={10 * start}")
                for key in ("median_ms", "peak_mb"):
                    ratios.append((large[key] or 0) / (small[key] or 1))
            alone = replace(contest, threads=1).refrain(name)["median_ms"]
            rounds.append([*ratios, alone / contest.refrain(name)["median_ms"]])
        medians = [f"{statistics.median(each):.2f}" for each in zip(*rounds, strict=True)]
        print_row([f"`{name}`", *medians])


if __name__ == "__main__":
    main()
