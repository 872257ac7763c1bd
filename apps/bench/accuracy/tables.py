"""Train with the defaults on public data, and print the tables of docs/accuracy.md.

    REFRAIN_DATA=FOLDER python apps/bench/accuracy/tables.py [TRIAL...] [--jobs N] [--out FOLDER]

It needs numpy and a release build. Each run has one thread, so its scores do not depend on --jobs.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import derived
from trials import LATER_TRIALS, TRIALS, Run, Scores, Trial

# A trial whose first run is shorter than this has three seeds.
SHORT_SECONDS = 60
# The seconds of training, and the scores.
Result = tuple[float, Scores]


def result(work: Path, trial: Trial, seed: int) -> Result:
    """Trains and scores a run, unless `work` has its result."""
    run = Run(trial.application, work, f"{trial.key}-{seed}")
    kept = work / f"{run.name}.json"
    if not kept.exists():
        shutil.rmtree(work / run.name, ignore_errors=True)
        start = time.monotonic()
        run(f"train {trial.arguments} --seed {seed} --out RUN")
        kept.write_text(json.dumps([time.monotonic() - start, trial.score(run)]))
    seconds, scores = json.loads(kept.read_text())
    print(f"{run.name}: {seconds:.0f} s, {scores}", file=sys.stderr, flush=True)
    return seconds, scores


def row(work: Path, trial: Trial) -> Scores:
    results = [result(work, trial, 0)]
    if results[0][0] < SHORT_SECONDS:
        results += [result(work, trial, seed) for seed in (1, 2)]
    seconds, scores = zip(*results, strict=True)
    cells = {trial.table: trial.label, "Training": f"{statistics.median(seconds):.0f} s"}
    return cells | {name: ", ".join(own[name] for own in scores) for name in scores[0]}


def table(rows: list[Scores]) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in [rows[0], *map(dict.values, rows)])
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body, ""])


def main() -> None:
    keys = [trial.key for trial in TRIALS + LATER_TRIALS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials", nargs="*", default=keys, help=f"of {', '.join(keys)}")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    parser.add_argument("--out", type=Path, help="keep the runs here, and use those it has")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(keys):
        parser.error(f"there is no trial {min(unknown)}")
    if not Path(os.environ.get("REFRAIN_DATA") or os.devnull).is_dir():
        parser.error("REFRAIN_DATA must name the folder of the data")

    rows: dict[str, list[Scores]] = {}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        work = (arguments.out or Path(scratch)).resolve()
        (work / "made").mkdir(parents=True, exist_ok=True)
        if not (work / "data").exists():
            (work / "data").symlink_to(Path(os.environ["REFRAIN_DATA"]).resolve())
        derived.make(work / "data", work / "made")
        # Each call computes its own features, whatever earlier ones have cached.
        os.environ["REFRAIN_CACHE"] = str(Path(scratch) / "cache")
        for trials in (TRIALS, LATER_TRIALS):
            chosen = [trial for trial in trials if trial.key in arguments.trials]
            for trial, cells in zip(chosen, pool.map(partial(row, work), chosen), strict=True):
                rows.setdefault(trial.table, []).append(cells)
    print(*map(table, rows.values()), sep="\n")


if __name__ == "__main__":
    main()
