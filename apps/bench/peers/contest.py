"""Refrain and its peers, timed in turns.

Every variant of every peer is timed once. The fastest then take turns with Refrain for some rounds,
and the ratio is that of the medians over those rounds. A peer's process waits, idle, between turns.
All start from the same weights and data, and the fastest must give Refrain's first two losses.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# With these, glibc keeps freed memory, as Refrain's allocator does.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
# How far a peer's loss may be from Refrain's, as a share of it.
TOLERANCES = {"f32": 1e-4, "bf16": 2e-2}
SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def binary(features: str = "") -> str:
    """The path of the release binary, which is built unless $REFRAIN_BENCH names one."""
    if path := os.environ.get("REFRAIN_BENCH"):
        return path
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    command += [f"--features={features}"]
    output = subprocess.run(command, cwd=HERE.parents[2], stdout=subprocess.PIPE, check=True).stdout
    messages = [json.loads(line) for line in output.splitlines()]
    built = {own["target"]["name"]: own["executable"] for own in messages if "executable" in own}
    return str(built["refrain-bench"])


@functools.cache
def export(*flags: str, features: str = "") -> str:
    """The path of a file with the weights, data and losses of the workload that `flags` name."""
    path = f"{SCRATCH.name}/{''.join(flags)}.safetensors"
    subprocess.run([binary(features), *flags, f"--export={path}"], check=True)
    return path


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
    # The largest relative difference of the two sides' losses.
    error: float

    def median(self, key: str) -> float:
        return float(statistics.median(run[key] for run in self.ours))

    def ratio(self) -> float:
        return statistics.median(self.theirs) / self.median("median_ms")

    def cells(self) -> list[str]:
        """Our time, the peer's, its name, the ratio with its range, our GFLOP/s and the error."""
        own, other = self.median("median_ms"), statistics.median(self.theirs)
        ratios = [peer / run["median_ms"] for peer, run in zip(self.theirs, self.ours, strict=True)]
        ratio = f"{self.ratio():.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"
        rate = f"{self.median('gflops'):.0f}"
        return [f"{own:.4g}", f"{other:.4g}", str(self.fastest), ratio, rate, f"{self.error:.0e}"]


@dataclass(frozen=True)
class Contest:
    threads: int
    seconds: float
    rounds: int
    features: str = ""
    precision: str = "f32"

    @classmethod
    def of_flags(cls, parser: argparse.ArgumentParser, seconds: float) -> tuple["Contest", Any]:
        parser.add_argument("--threads", type=int, default=os.cpu_count())
        parser.add_argument("--seconds", type=float, default=seconds, help="for each timing")
        parser.add_argument("--rounds", type=int, default=3)
        parser.add_argument("--precision", choices=TOLERANCES, default="f32", help="of both sides")
        flags = parser.parse_args()
        if flags.rounds < 1:
            parser.error("--rounds must be at least 1")
        contest = cls(flags.threads, flags.seconds, flags.rounds, precision=flags.precision)
        peak = contest.refrain("--peak")
        if flags.precision == "bf16" and not peak["has_bf16"]:
            parser.error("--precision bf16 needs a CPU with AMX or AVX512-BF16")
        print(f"{peak['isa']}, {flags.threads} threads, FMA peak {peak['peak_gflops']:.0f} GFLOP/s")
        return contest, flags

    def refrain(self, *arguments: str) -> Any:
        common = ["--json", f"--threads={self.threads}", f"--seconds={self.seconds}"]
        command = [binary(self.features), *arguments, *common, f"--precision={self.precision}"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def ask(self, peer: Peer, path: str, steps: int) -> float:
        """The peer's time, or with no steps the error of its loss. It is infinite if that fails."""
        process = server(peer.library, peer.keeps_memory)
        assert process.stdin and process.stdout
        request = [path, peer.variant, self.threads, steps, self.seconds]
        print(json.dumps(request), file=process.stdin, flush=True)
        if not (line := process.stdout.readline()):
            sys.exit(f"{peer} died")
        if isinstance(answer := json.loads(line), str):
            print(f"{peer} failed: {answer}", file=sys.stderr)
            return float("inf")
        return float(answer)

    def check(self, peer: Peer, flags: Sequence[str]) -> float:
        """Padding changes a bidirectional layer's results, so a padded peer is checked without any."""
        full = ["--full-length"] * ("padded" in peer.variant)
        path = export(flags[0], *full, features=self.features)
        error = self.ask(peer, path, steps=0)
        if not error <= TOLERANCES["bf16" if "bf16" in peer.variant else "f32"]:
            sys.exit(f"on {flags[0]}, the loss of {peer} differs from Refrain's by {error:.1e}")
        return error

    def run(self, flags: Sequence[str], peers: Sequence[Peer], finalists: int) -> Result:
        """`flags` make `refrain-bench` run the workload, which the first of them names."""
        full = [flag for flag in flags if flag == "--full-length"]
        path = export(flags[0], *full, features=self.features)
        if self.precision == "bf16" and len(peers) > 1:
            plain = [peer for peer in peers if peer.library == "torch"]
            peers = [*peers, *(replace(peer, variant=f"{peer.variant}-bf16") for peer in plain)]
        screened = {peer: self.ask(peer, path, steps=2) for peer in peers}
        for peer, time in screened.items():
            print(f"{flags[0].split('=')[-1]}: {peer}: {time:.2f} ms", file=sys.stderr)
        ours: list[Any] = []
        best = sorted(peers, key=lambda peer: screened[peer])[:finalists]
        theirs: dict[Peer, list[float]] = {peer: [] for peer in best}
        for _ in range(self.rounds):
            ours.append(self.refrain(*flags))
            for peer, times in theirs.items():
                times.append(self.ask(peer, path, steps=5))
        fastest = min(theirs, key=lambda peer: statistics.median(theirs[peer]))
        return Result(ours, fastest, theirs[fastest], self.check(fastest, flags))


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_names(names: Sequence[str]) -> None:
    print_row(names)
    print("|---" * len(names) + "|")


def print_header(first: str, last: Sequence[str]) -> None:
    times = ["Refrain, ms", "Peer, ms", "Fastest peer", "Ratio (rounds)"]
    print()
    print_names([first, *times, "GFLOP/s", "Loss error", *last])
