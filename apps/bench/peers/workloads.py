"""A workload as `refrain-bench --export` writes it, and the loop that times a peer on it."""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

WORKLOADS = ("acoustic", "siamese", "small-lstm", "cnn-gru", "sleep", "ctc")
FRAMES_PER_LABEL = 5
DROPOUT = 0.2
# `cnn-gru`'s convolutions. Those of a stage read the same input.
STAGES = [("conv1_1", "conv1_2", "conv1_3"), ("conv2",), ("conv3",), ("fc1",), ("fc2",)]

Step = Callable[[], float]


class Workload:
    """Refrain's own weights and data, time-major. For a check of the loss, dropout is left out."""

    def __init__(self, path: str, is_check: bool = False) -> None:
        found: dict[str, NDArray[Any]] = load_file(path)
        self.lengths, self.losses, self.is_check = found["lengths"], found["losses"], is_check
        self.input, self.targets = (
            np.ascontiguousarray(each.swapaxes(0, 1), np.int64 if each.dtype.kind == "u" else None)
            for each in (found["input"], found["targets"])
        )
        self.real = np.arange(len(self.input))[:, None] < self.lengths
        self.table = found.pop("word_embeddings.weight", None)

        def layer(name: str) -> list[NDArray[Any]]:
            return [found.pop(f"{name}.weight"), found.pop(f"{name}.bias")]

        self.stages = [list(map(layer, names)) for names in STAGES if self.input.ndim == 4]
        self.head = [layer(name[:-7]) for name in sorted(found) if name.endswith(".weight")]
        self.rnn = {name.split(".")[-1]: each for name, each in found.items() if "h_l" in name}
        rows, self.hidden = self.rnn["weight_hh_l0"].shape
        self.cell = {1: "RNN", 3: "GRU", 4: "LSTM"}[rows // self.hidden]
        self.directions = 1 + ("weight_hh_l0_reverse" in self.rnn)
        self.layers = len(self.rnn) // (4 * self.directions)
        self.dropout = DROPOUT if self.stages and not is_check else 0.0
        is_spoken = self.table is None and len(self.targets) < len(self.input)
        self.loss = "mse" if self.targets.dtype.kind == "f" else "ctc" if is_spoken else "classes"


def time_steps(step: Step, least: int, seconds: float) -> list[float]:
    """Milliseconds of each of at least `least` steps, over at least `seconds`."""
    times: list[float] = []
    start = time.perf_counter()
    while len(times) < least or time.perf_counter() - start < seconds:
        before = time.perf_counter()
        step()
        times.append(1e3 * (time.perf_counter() - before))
    return times


def serve(prepare: Callable[[Workload, str, int], Step], updates: bool = True) -> None:
    """A peer's main. For each request on a line, it prints one variant's median time, or else how
    far its first losses are from Refrain's. If it `updates` the weights, the second one counts."""

    @functools.lru_cache(maxsize=2)
    def warmed(path: str, variant: str, threads: int) -> Step:
        step = prepare(Workload(path), variant, threads)
        # The first step compiles and allocates, and a long one would use up the warm-up's time.
        step()
        return step

    def answer(path: str, variant: str, threads: int, steps: int, seconds: float) -> float:
        if steps == 0:
            workload = Workload(path, is_check=True)
            step = prepare(workload, variant, threads)
            return float(np.max([abs(step() / own - 1) for own in workload.losses[: 1 + updates]]))
        step = warmed(path, variant, threads)
        time_steps(step, steps // 4, seconds / 5)
        return statistics.median(time_steps(step, steps, seconds))

    for line in sys.stdin:
        try:
            print(json.dumps(answer(*json.loads(line))), flush=True)
        except RuntimeError as error:
            print(json.dumps(str(error).splitlines()[0]), flush=True)
