"""What is trained, and how each model is scored. No trial changes a default that it measures."""

import csv
import json
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from derived import UCR

BINARIES = Path(__file__).resolve().parents[3] / "target" / "release"
# A row of a table, by the names of its columns.
Scores = dict[str, str]


@dataclass(frozen=True)
class Run:
    """A run's folder within `work`, which also has the public `data` and the `made` inputs."""

    application: str
    work: Path
    name: str

    def __call__(self, command: str) -> str:
        """Runs the application on one thread. `RUN` in the command stands for the folder."""
        program = BINARIES / f"refrain-{self.application}"
        words = [*command.replace("RUN", self.name).split(), "--threads=1"]
        done = subprocess.run(
            [program, *words], cwd=self.work, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"{program.name} {' '.join(words)}: {done.stderr}")
        return done.stdout

    def eval(self, arguments: str) -> Any:
        return json.loads(self(f"eval RUN {arguments} --json"))

    def rows(self, command: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self(command).splitlines(keepends=True)))


@dataclass(frozen=True)
class Trial:
    key: str
    table: str
    label: str
    application: str
    arguments: str
    score: Callable[[Run], Scores]


def percent(share: float) -> str:
    return f"{share:.1%}"


def wer(test: str, run: Run) -> Scores:
    return {"WER": percent(run.eval(test)["wer"])}


def hard_digits(run: Run) -> Scores:
    scores = {"Clean": percent(run.eval("data/fsdd/test.csv")["wer"])}
    for name in ("pauses", "long", "quiet", "noisy"):
        scores[name.title()] = percent(run.eval(f"made/{name}.csv")["wer"])
    lines = map(json.loads, run("transcribe RUN made/late.csv --json").splitlines())
    delays = [line["words"][0]["start"] - 1 for line in lines if line["words"]]
    return scores | {
        "Words in no speech": str(run.eval("made/no-speech.csv")["insertions"]),
        "Median delay": f"{statistics.median(delays):.2f} s",
    }


def an4(run: Run) -> Scores:
    run("lm data/an4/train --out RUN.arpa")
    run("align RUN data/an4/train data/an4/test --out RUN-labels")
    with_model = wer("data/an4/test --lm RUN.arpa", run)["WER"]
    return {"WER": f"{wer('data/an4/test', run)['WER']}; {with_model} with a 3-gram model"}


def frames(run: Run) -> Scores:
    scores = run.eval("data/an4/test --alignments an4-0-labels")
    return {
        "Frame accuracy": percent(scores["frame_accuracy"]),
        "The commonest label": percent(scores["majority_accuracy"]),
    }


def questions(run: Run) -> Scores:
    scores = run.eval("data/quora/dev.csv")
    flagged = [row for row in run.rows("search RUN made/backlog.csv") if row["is_duplicate"] == "1"]
    found = [row for row in flagged if (row["query_id"][0], row["id"][0]) == ("b", "a")]
    same = run.rows("predict RUN made/identical.csv")
    return {
        "Accuracy": percent(scores["accuracy"]),
        "F1": f"{scores['f1']:.3f}",
        "AUC": f"{scores['auc']:.3f}",
        "Rows flagged": str(len(flagged)),
        "Partners found": str(sum(row["query_id"][1:] == row["id"][1:] for row in found)),
        "Identical missed": str(sum(row["is_duplicate"] == "0" for row in same)),
    }


def regression(table: str, tested: str, run: Run) -> Scores:
    scores = run.eval(f"{table} {tested}")
    sites = [site["nse"] for site in scores["sites"].values()]
    return {
        "NSE": f"{scores['nse']:.2f}",
        "Median site": f"{scores['median']['nse']:.2f}",
        "Worst site": f"{min(sites):.2f}",
        "Bias": f"{scores['relative_bias']:+.0%}",
        "Ridge's NSE": f"{scores['baselines']['ridge']['nse']:.2f}",
    }


def coverage(scores: Any) -> Scores:
    return {"In the 90% interval": percent(scores["coverage"])}


def ensemble(table: str, tested: str, run: Run) -> Scores:
    return regression(table, tested, run) | coverage(run.eval(f"{table} {tested}"))


def forecast(table: str, trained: int, tested: str, run: Run) -> Scores:
    """Squared errors in units of each column's deviation in the first `trained` rows."""
    scores = run.eval(f"{table} {tested}")
    with (run.work / table).open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[:trained]
    errors: dict[str, list[float]] = {}
    for target, own in scores["targets"].items():
        variance = statistics.pvariance(float(row[target]) for row in rows)
        for key, each in (own["baselines"] | {"model": own}).items():
            errors.setdefault(key, []).append(each["rmse"] ** 2 / variance)
    names = {
        "MSE": "model",
        "Persistence": "persistence",
        "Ridge on lags": "lags",
        "Seasonal mean": "seasonal_mean",
    }
    cells = {
        name: f"{statistics.mean(errors[key]):.3f}" if key in errors else "none"
        for name, key in names.items()
    }
    return cells | coverage(scores)


def gaps(run: Run) -> Scores:
    scores = run.eval("data/fluxnet/daily.csv --after 2012-01-01")
    line = scores["baselines"]["interpolation"]
    return {"NSE": f"{scores['nse']:.2f}", "Interpolation": f"{line['nse']:.2f}"} | coverage(scores)


def stages(scores: Any) -> Scores:
    """With the most minutes by which a stage of the mean night is off. A step has 30 s."""
    confusion, nights = scores["confusion"], len(scores["recordings"])
    errors = {
        label: (sum(row[index] for row in confusion) - sum(confusion[index])) / 2 / nights
        for index, label in enumerate(scores["labels"])
    }
    worst = max(errors, key=lambda label: abs(errors[label]))
    return {
        "Kappa": f"{scores['kappa']:.3f}",
        "Accuracy": f"{scores['accuracy']:.3f}",
        "Minutes off": f"{worst} {errors[worst]:+.0f}",
    }


def other_people(run: Run) -> Scores:
    return stages(run.eval("data/sleep/test"))


def out_of_fold(run: Run) -> Scores:
    return stages(json.loads((run.work / run.name / "folds.json").read_text("utf-8"))["pooled"])


def sequences(name: str, run: Run) -> Scores:
    return {"Accuracy": f"{run.eval(f'made/{name}_TEST.csv')['accuracy']:.3f}"}


def speech(key: str, label: str, arguments: str, test: str = "data/fsdd/test.csv") -> Trial:
    return Trial(key, "Speech", label, "asr", arguments, partial(wer, test))


def series(key: str, label: str, table: str, arguments: str, tested: str) -> Trial:
    score = partial(regression, f"data/{table}", f"--{tested}")
    arguments = f"data/{table} {arguments} --test-{tested}"
    return Trial(key, "Time series", label, "series", arguments, score)


def forecasts(key: str, label: str, arguments: str, trained: int, times: str) -> Trial:
    """`times` are the starts of validation and of the test, and perhaps the test's end."""
    table, (valid, test, *end) = arguments.split()[0], times.split()
    tested = f"--after {test} " + "".join(f"--before {time}" for time in end)
    arguments += f" --interval 0.9 --valid-after {valid} --test-after {test}"
    score = partial(forecast, table, trained, tested)
    return Trial(key, "Forecasts", label, "series", arguments, score)


def sleep(key: str, label: str, arguments: str, score: Callable[[Run], Scores]) -> Trial:
    return Trial(key, "Sleep stages", label, "tagger", arguments, score)


def archive(name: str) -> Trial:
    arguments = f"made/{name}_TRAIN.csv --id id --per sequence"
    return Trial(name, "Whole sequences", name, "tagger", arguments, partial(sequences, name))


ETT = "data/ett/ETTh1.csv --target"
ETT_SPLIT = 8640, "2017-06-26 2017-10-24 2018-02-21"
DIGITS = "data/fsdd/train.csv"
QUORA = "data/quora/train.csv --vectors data/glove/glove.6B.50d.top100k.txt.gz"
N2O = "n2o/chambers.csv", "--target n2o --layered moisture,temperature"
CO2 = "soil-co2/burns.csv", "--target co2 --layered temperature"
CAMELS = "camels-us/daily.csv", "--target q --static data/camels-us/attributes.csv"
WEATHER = "cover,TA_F,SW_IN_F,SW_IN_POT,LW_IN_F,VPD_F,PA_F,P_F,WS_F,TS_F_MDS_1,SWC_F_MDS_1"
GPP = "fluxnet/daily.csv", f"--target GPP_NT_VUT_REF --inputs {WEATHER}"
TOWERS = "sites DE-Kli,US-CRT,IT-Col,CN-Cng,US-Var,US-Atq"
RATES = "data/forecasting/exchange_rate.csv --target 0,1,2,3,4,5,6,OT --horizon 96"
ILLNESS = "data/forecasting/national_illness.csv --target ILITOTAL --horizon 24"
WATCH = "data/sleep/train --merge N1+N2+N3=NREM"
EEG = "made/sleep-edf.csv --id night --subject subject --folds 5"

TRIALS = [
    Trial("an4", "Speech", "AN4", "asr", "data/an4/train", an4),
    Trial("digits", "Hard recordings", "All digits", "asr", DIGITS, hard_digits),
    speech("digits-300", "300 digits", "made/digits-300.csv"),
    speech("digits-120", "120 digits", "made/digits-120.csv"),
    speech("cased", "Digits with mixed case", "made/cased-train.csv", "made/cased-test.csv"),
    speech("live", "Digits, `--unidirectional`", f"{DIGITS} --unidirectional"),
    speech("voice", "Digits in a new voice", "made/five-voices.csv", "made/new-voice.csv"),
    *(
        Trial(kind, "Question pairs", f"`{kind}`", "pairs", f"{QUORA} --model {kind}", questions)
        for kind in ("aligned", "pooled", "concat")
    ),
    series("camels", "River flow, later years", *CAMELS, "after 2008-10-01"),
    series("n2o", "N2O, two chambers", *N2O, "sites 2022-C2,2023-C4"),
    series("n2o-year", "N2O, a new year", *N2O, "sites 2021-C4"),
    series("co2", "Soil CO2, two chambers", *CO2, "sites 3,6"),
    series("fluxnet", "Photosynthesis, six towers", *GPP, TOWERS),
    Trial(
        "camels-5",
        "Ensembles",
        "River flow, five members",
        "series",
        "data/camels-us/daily.csv --target q --static data/camels-us/attributes.csv"
        " --members 5 --interval 0.9 --test-after 2008-10-01",
        partial(ensemble, "data/camels-us/daily.csv", "--after 2008-10-01"),
    ),
    forecasts(
        "ett", "ETTh1, 96 hours", f"{ETT} HUFL,HULL,MUFL,MULL,LUFL,LULL,OT --horizon 96", *ETT_SPLIT
    ),
    forecasts("ett-oil", "Its oil temperature, 24 hours", f"{ETT} OT --horizon 24", *ETT_SPLIT),
    forecasts("exchange", "Exchange rates, 96 days", RATES, 5311, "2004-07-17 2006-08-16"),
    forecasts("illness", "Influenza visits, 24 weeks", ILLNESS, 676, "2014-12-16 2016-10-25"),
    Trial(
        "gaps",
        "Gaps",
        "Carbon exchange at 24 towers",
        "series",
        f"data/fluxnet/daily.csv --target NEE_VUT_REF --inputs {WEATHER} --fill --interval 0.9"
        " --test-after 2012-01-01",
        gaps,
    ),
    sleep("sleep", "A watch, 7 other people", WATCH, other_people),
    sleep("sleep-edf", "EEG, five folds by subject", EEG, out_of_fold),
    *map(archive, UCR),
]
# These learn from the labels that the first trial leaves.
LATER_TRIALS = [
    Trial(
        "frames", "Frame labels", "AN4", "asr", "data/an4/train --alignments an4-0-labels", frames
    )
]
