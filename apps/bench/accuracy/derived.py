"""Inputs that are made from the public data: small sets, hard recordings and lists to search."""

import csv
import random
import wave
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Row = dict[str, str]
Samples = NDArray[np.float64]
RATE = 8000
UCR = ["GunPoint", "ItalyPowerDemand", "ArrowHead"]
NEW_VOICE = "yweweler"
PARTNERS = 50


def read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def samples_of(path: str) -> Samples:
    with wave.open(path) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float64)


def write_corpus(folder: Path, utterances: Iterable[tuple[Samples, str]]) -> None:
    """Writes the recordings into `folder`, and their manifest beside it."""
    folder.mkdir(exist_ok=True)
    rows = []
    for index, (samples, text) in enumerate(utterances):
        rows.append({"path": str(folder / f"{index}.wav"), "text": text})
        with wave.open(rows[-1]["path"], "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples.round().clip(-32768, 32767).astype("<i2").tobytes())
    write(folder.with_suffix(".csv"), rows)


def digit_subsets(train: list[Row], test: list[Row], out: Path, chance: random.Random) -> None:
    takes = defaultdict(list)
    for row in train:
        takes[row["speaker"], row["text"]].append(row)
    for size in (120, 300):
        drawn = [chance.sample(rows, size // len(takes)) for rows in takes.values()]
        write(out / f"digits-{size}.csv", [row for rows in drawn for row in rows])
    for name, rows in [("cased-train", train), ("cased-test", test)]:
        marks = chance.choices(["", ".", "!"], k=len(rows))
        cased = [
            row | {"text": row["text"].capitalize() + mark} if mark else row
            for row, mark in zip(rows, marks, strict=True)
        ]
        write(out / f"{name}.csv", cased)
    for name, is_new in [("five-voices", False), ("new-voice", True)]:
        rows = [row for row in train + test if (row["speaker"] == NEW_VOICE) == is_new]
        write(out / f"{name}.csv", rows)


def hard_recordings(test: list[Row], out: Path, chance: random.Random) -> None:
    generator = np.random.default_rng(chance.getrandbits(32))
    words = [(samples_of(row["path"]), row["text"]) for row in chance.sample(test, len(test))]

    def noise(length: int, deviation: float) -> Samples:
        """Pink: its power falls with the frequency."""
        amplitudes = np.arange(1, length // 2 + 2) ** -0.5
        phases = np.exp(2j * np.pi * generator.random(len(amplitudes)))
        values = np.fft.irfft(amplitudes * phases, length)
        return np.asarray(values * deviation / values.std())

    def sentence(own: list[tuple[Samples, str]], pause: float) -> tuple[Samples, str]:
        spaced = [np.pad(samples, (int(pause * RATE), 0)) for samples, _ in own]
        return np.concatenate(spaced), " ".join(text for _, text in own)

    pauses = np.geomspace(0.5, 10, len(words) // 5)
    corpora = {
        "pauses": [sentence(words[at :: len(pauses)], pause) for at, pause in enumerate(pauses)],
        "long": [sentence(words, 1.2)],
        "quiet": [(samples / 10, text) for samples, text in words],
        "late": [(np.pad(samples, RATE), text) for samples, text in words],
        "noisy": [
            (np.pad(samples, RATE) + noise(len(samples) + 2 * RATE, samples.std() / 10), text)
            for samples, text in words
        ],
        "no-speech": [
            (noise(length, deviation), "")
            for length in (RATE // 3, RATE, 3 * RATE, 10 * RATE)
            for deviation in (0, 3, 30, 300)
        ],
    }
    for name, utterances in corpora.items():
        write_corpus(out / name, utterances)


def question_lists(data: Path, out: Path, chance: random.Random) -> None:
    with (data / "stsb" / "stsb-en-dev.csv").open(encoding="utf-8", newline="") as file:
        texts = chance.sample([cells[0] for cells in csv.reader(file)], 500)
    same = [{"question1": text, "question2": text, "is_duplicate": "1"} for text in texts]
    write(out / "identical.csv", same)

    by_text = {row["question1"]: row for row in read(data / "quora" / "dev.csv")}
    listed = chance.sample(list(by_text.values()), 2000 - PARTNERS)
    backlog = {row["question1"]: "a" + row["id"] for row in listed}
    for row in listed:
        if row["is_duplicate"] == "1" and len(backlog) < 2000:
            backlog.setdefault(row["question2"], "b" + row["id"])
    write(out / "backlog.csv", [{"id": name, "text": text} for text, name in backlog.items()])


def long_table(archive: Path, out: Path) -> None:
    """A `.ts` file of one channel, with a row for each step."""
    rows = []
    for index, line in enumerate(archive.read_text("utf-8").split("@data")[1].split()):
        values, label = line.split(":")
        rows += [{"id": str(index), "x": value, "label": label} for value in values.split(",")]
    write(out / f"{archive.stem}.csv", rows)


def nights(folder: Path, out: Path) -> None:
    """Sleep-EDF in one table that names the subjects. `SC4ssN` is night N of subject ss."""
    files = sorted(folder.glob("SC4*.csv"))
    names = [{"night": file.stem, "subject": file.stem[3:5]} for file in files]
    rows = [own | row for own, file in zip(names, files, strict=True) for row in read(file)]
    write(out / "sleep-edf.csv", rows)


def make(data: Path, out: Path) -> None:
    """Writes all the inputs whose source is in `data`."""
    if (data / "fsdd").is_dir():
        train, test = (
            [row | {"path": str(data / "fsdd" / row["path"])} for row in read(data / "fsdd" / name)]
            for name in ("train.csv", "test.csv")
        )
        digit_subsets(train, test, out, random.Random(0))
        hard_recordings(test, out, random.Random(0))
    if (data / "quora").is_dir():
        question_lists(data, out, random.Random(0))
    if (data / "sleep-edf").is_dir():
        nights(data / "sleep-edf", out)
    for name in UCR:
        for archive in data.glob(f"ucr/{name}_*.ts"):
            long_table(archive, out)
