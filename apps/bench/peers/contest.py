"""Refrain and its peers, timed in turns.

Every variant of every peer is timed once. The fastest then take turns with Refrain for some rounds,
and the ratio is that of the medians over those rounds. A peer's process waits, idle, between turns.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# With these, glibc keeps freed memory, as Refrain's allocator does.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


@functools.cache
def binary(features: str = "") -> str:
    """The path of the release binary."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    command += [f"--features={features}"]
    output = subprocess.run(command, cwd=HERE.parents[2], stdout=subprocess.PIPE, check=True).stdout
    messages = [json.loads(line) for line in output.splitlines()]
    built = {
        each["target"]["name"]: each["executable"] for each in messages if "executable" in each
    }
    return str(built["refrain-bench"])


@functools.cache
def server(library: str, keeps_memory: bool) -> subprocess.Popen[str]:
    inherited = {name: value for name, value in os.environ.items() if name not in KEEP_MEMORY}
    environment = inherited | {"JAX_PLATFORMS": "cpu"} | (KEEP_MEMORY if keeps_memory else {})
    command = [sys.executable, str(HERE / f"{library}_peer.py")]
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


@dataclass(frozen=True)
class Peer:
    library: str
    variant: str
    keeps_memory: bool

    def __str__(self) -> str:
        return f"{self.library} {self.variant}" + (", keeping memory" * self.keeps_memory)


@dataclass(frozen=True)
class Result:
    ours: list[Any]
    fastest: Peer
    theirs: list[float]

    def median(self, key: str) -> float:
        return float(statistics.median(run[key] for run in self.ours))

    def ratio(self) -> float:
        return statistics.median(self.theirs) / self.median("median_ms")

    def cells(self) -> list[str]:
        """Our time, the peer's, its name, the ratio with its range, and our GFLOP/s."""
        own, other = self.median("median_ms"), statistics.median(self.theirs)
        ratios = [peer / run["median_ms"] for peer, run in zip(self.theirs, self.ours, strict=True)]
        ratio = f"{self.ratio():.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
        rate = f"{self.median('gflops'):.0f}"
        return [f"{own:.4g}", f"{other:.4g}", str(self.fastest), ratio, rate]


@dataclass(frozen=True)
class Contest:
    threads: int
    seconds: float
    rounds: int
    features: str = ""

    @classmethod
    def of_flags(cls, parser: argparse.ArgumentParser, seconds: float) -> tuple["Contest", Any]:
        parser.add_argument("--threads", type=int, default=os.cpu_count())
        parser.add_argument("--seconds", type=float, default=seconds, help="for each timing")
        parser.add_argument("--rounds", type=int, default=3)
        flags = parser.parse_args()
        if flags.rounds < 1:
            parser.error("--rounds must be at least 1")
        contest = cls(flags.threads, flags.seconds, flags.rounds)
        peak = contest.refrain("--peak")
        print(f"{peak['isa']}, {flags.threads} threads, FMA peak {peak['peak_gflops']:.0f} GFLOP/s")
        return contest, flags

    def refrain(self, *arguments: str) -> Any:
        common = ["--json", f"--threads={self.threads}", f"--seconds={self.seconds}"]
        command = [binary(self.features), *arguments, *common]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def time(self, peer: Peer, workload: str, steps: int) -> float:
        process = server(peer.library, peer.keeps_memory)
        assert process.stdin and process.stdout
        request = {"workload": workload, "variant": peer.variant, "steps": steps}
        request |= {"threads": self.threads, "seconds": self.seconds}
        print(json.dumps(request), file=process.stdin, flush=True)
        if not (answer := process.stdout.readline()):
            sys.exit(f"{peer} failed on {workload}")
        return float(json.loads(answer)["median_ms"])

    def run(self, workload: str, flags: list[str], peers: Sequence[Peer], finalists: int) -> Result:
        """`flags` make `refrain-bench` run the workload."""
        screened = {peer: self.time(peer, workload, steps=2) for peer in peers}
        for peer, time in screened.items():
            print(f"{workload}: {peer}: {time:.2f} ms", file=sys.stderr)
        ours: list[Any] = []
        theirs: dict[Peer, list[float]] = {
            peer: [] for peer in sorted(peers, key=lambda peer: screened[peer])[:finalists]
        }
        for _ in range(self.rounds):
            ours.append(self.refrain(*flags))
            for peer, times in theirs.items():
                times.append(self.time(peer, workload, steps=5))
        fastest = min(theirs, key=lambda peer: statistics.median(theirs[peer]))
        return Result(ours, fastest, theirs[fastest])


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(first: str, last: Sequence[str]) -> None:
    names = [first, "Refrain, ms", "Peer, ms", "Fastest peer", "Ratio (rounds)", "GFLOP/s", *last]
    print()
    print_row(names)
    print("|---" * len(names) + "|")
