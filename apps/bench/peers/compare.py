"""Times Refrain, PyTorch and JAX in turn, and prints how many times faster Refrain is.

Every variant of every peer is timed once. The two fastest then take turns with Refrain for some
rounds, and the ratio is that of the medians over those rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
FINALISTS = 2
# With these, glibc keeps freed memory, as Refrain's allocator does.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": "4000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


def last_json(command: list[str], extra_environment: dict[str, str] | None = None) -> Any:
    inherited = {name: value for name, value in os.environ.items() if name not in KEEP_MEMORY}
    environment = inherited | {"JAX_PLATFORMS": "cpu"} | (extra_environment or {})
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


@dataclass(frozen=True)
class Peer:
    library: str
    variant: str
    keeps_memory: bool

    def __str__(self) -> str:
        return f"{self.library} {self.variant}" + (", keeping memory" * self.keeps_memory)

    def time(self, workload: str, common: list[str], steps: int) -> float:
        script = str(HERE / f"{self.library}_peer.py")
        command = [sys.executable, script, workload, self.variant, *common, f"--steps={steps}"]
        return float(last_json(command, KEEP_MEMORY if self.keeps_memory else None)["median_ms"])


def peers(workload: str) -> list[Peer]:
    variants = [("torch", "packed"), ("torch", "padded"), ("jax", "padded")]
    if WORKLOADS[workload].loss == "profile":
        variants += [("torch", "padded-channels-last"), ("jax", "padded-products")]
    if WORKLOADS[workload].loss == "frame":
        variants += [(library, f"{variant}-rows") for library, variant in variants]
    return [Peer(*variant, keeps_memory) for variant in variants for keeps_memory in (False, True)]


def build_refrain() -> str:
    """The path of the plain release binary."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=HERE.parents[2], stdout=subprocess.PIPE, check=True).stdout
    messages = [json.loads(line) for line in output.splitlines()]
    built = {
        each["target"]["name"]: each["executable"] for each in messages if "executable" in each
    }
    return str(built["refrain-bench"])


def compare(refrain: str, workload: str, common: list[str], rounds: int) -> str:
    screened: dict[Peer, float] = {}
    for peer in peers(workload):
        screened[peer] = peer.time(workload, common, steps=2)
        print(f"{workload}: {peer}: {screened[peer]:.2f} ms", file=sys.stderr)
    finalists = sorted(screened, key=lambda peer: screened[peer])[:FINALISTS]

    ours: list[Any] = []
    theirs: dict[Peer, list[float]] = {peer: [] for peer in finalists}
    for _ in range(rounds):
        ours.append(last_json([refrain, workload, "--json", *common]))
        for peer in finalists:
            theirs[peer].append(peer.time(workload, common, steps=5))
    fastest = min(finalists, key=lambda peer: statistics.median(theirs[peer]))

    our_times = [run["median_ms"] for run in ours]
    our_time, their_time = statistics.median(our_times), statistics.median(theirs[fastest])
    ratios = [peer / own for peer, own in zip(theirs[fastest], our_times, strict=True)]
    peak = max(run["peak_mb"] or 0 for run in ours)
    cells = [
        f"`{workload}`",
        f"{our_time:.4g}",
        f"{their_time:.4g}",
        str(fastest),
        f"{their_time / our_time:.1f}× ({min(ratios):.1f} to {max(ratios):.1f})",
        f"{statistics.median(run['gflops'] for run in ours):.0f}",
        f"{peak:.0f}" if peak else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=2.0, help="for each timing")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    if unknown := set(flags.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    if flags.rounds < 1:
        parser.error("--rounds must be at least 1")

    refrain = build_refrain()
    common = [f"--threads={flags.threads}", f"--seconds={flags.seconds}"]
    peak = last_json([refrain, "--peak", "--json", *common])
    print(f"{peak['isa']}, {flags.threads} threads, FMA peak {peak['peak_gflops']:.0f} GFLOP/s\n")
    print(
        "| Workload | Refrain, ms | Peer, ms | Fastest peer | Ratio (rounds) | GFLOP/s | Peak MB |"
    )
    print("|---|---|---|---|---|---|---|", flush=True)
    for workload in flags.workloads or WORKLOADS:
        print(compare(refrain, workload, common, flags.rounds), flush=True)


if __name__ == "__main__":
    main()
