"""The benchmark's shapes and its timing loop, as `refrain-bench` has them."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

FRAMES_PER_LABEL = 5
WORDS = 80_000
# `cnn-gru`: the features and positions of a step, and each stage's channels and widths.
PROFILE = (9, 10)
STAGES = [(16, (1, 3, 5)), (96, (3,)), (128, (3,)), (64, (1,)), (16, (1,))]
DROPOUT = 0.2


@dataclass(frozen=True)
class Workload:
    cell: str
    features: int
    hidden: int
    layers: int
    directions: int
    loss: str
    classes: int
    batch: int
    shortest: int
    longest: int

    @property
    def lengths(self) -> list[int]:
        """Evenly spaced, longest first."""
        gap = (self.longest - self.shortest) / max(self.batch - 1, 1)
        return [round(self.longest - gap * index) for index in range(self.batch)]


WORKLOADS = {
    "acoustic": Workload("RNN", 13, 32, 1, 1, "frame", 8845, 8, 200, 700),
    "siamese": Workload("LSTM", 50, 100, 1, 1, "pair", 2, 128, 35, 35),
    "small-lstm": Workload("LSTM", 16, 16, 1, 1, "mse", 0, 128, 20, 20),
    "cnn-gru": Workload("GRU", 160, 64, 2, 1, "profile", 1, 40, 730, 730),
    "sleep": Workload("GRU", 32, 32, 2, 2, "frame", 5, 8, 700, 1181),
    "ctc": Workload("LSTM", 40, 256, 3, 2, "ctc", 29, 16, 150, 400),
}

Step = Callable[[], float]


def workload_named(name: str) -> Workload:
    """One of the six, or one layer with MSE as `CELL,INPUT,HIDDEN,BATCH,LENGTH`."""
    if name in WORKLOADS:
        return WORKLOADS[name]
    kind, *sizes = name.split(",")
    features, hidden, batch, length = map(int, sizes)
    cell, directions = kind.removeprefix("bi").upper(), 1 + kind.startswith("bi")
    return Workload(cell, features, hidden, 1, directions, "mse", 0, batch, length, length)


def time_steps(step: Step, least: int, seconds: float) -> list[float]:
    """Milliseconds of each of at least `least` steps, over at least `seconds`."""
    times: list[float] = []
    start = time.perf_counter()
    while len(times) < least or time.perf_counter() - start < seconds:
        before = time.perf_counter()
        step()
        times.append(1e3 * (time.perf_counter() - before))
    return times


def serve(prepare: Callable[[Workload, str, int], Step]) -> None:
    """A peer's main: for each request on a line, times one variant and prints its median."""
    for line in sys.stdin:
        request = json.loads(line)
        step = prepare(workload_named(request["workload"]), request["variant"], request["threads"])
        # The first step compiles and allocates, and a long one would use up the warm-up's time.
        step()
        time_steps(step, request["steps"] // 4, request["seconds"] / 5)
        times = time_steps(step, request["steps"], request["seconds"])
        print(json.dumps({"median_ms": statistics.median(times)}), flush=True)
