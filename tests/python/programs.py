"""Running the applications, which `cargo test` has built, on small synthetic data."""

import csv
import io
import json
import os
import struct
import subprocess
import wave
from pathlib import Path

import numpy as np

BINARIES = Path(os.environ.get("REFRAIN_BINARIES", Path(__file__).parents[2] / "target" / "debug"))
WHISPER = "openai/whisper-tiny"


def run(application, arguments, code=0):
    """Runs in the working folder, and returns standard output, or for a failure the message."""
    command = [BINARIES / f"refrain-{application}", *arguments.split()]
    result = subprocess.run(
        command,
        check=False,
        capture_output=True,
        text=True,
        env=os.environ | {"REFRAIN_CACHE": "cache"},
    )
    assert result.returncode == code, result.stderr
    return result.stderr if code else result.stdout


def write_table(name, rows):
    with open(name, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def predicted(application, arguments):
    return list(csv.DictReader(io.StringIO(run(application, f"predict {arguments}"))))


def write_config(name="config.toml", **sections):
    def value(each):
        if isinstance(each, dict):
            return "{" + ", ".join(f'"{key}" = {value(own)}' for key, own in each.items()) + "}"
        return json.dumps(each)

    lines = [f"{section.rstrip('_')} = {value(keys)}\n" for section, keys in sections.items()]
    Path(name).write_text("".join(lines))


def write_speech(lengths, rate=8000):
    """Noise as `0.wav` and so on, which `list.csv` lists. Returns the samples."""
    generator = np.random.default_rng(0)
    clips = [
        (generator.normal(0, 3000, count) * np.sin(np.arange(count) / 300)).astype("<i2")
        for count in lengths
    ]
    for index, clip in enumerate(clips):
        with wave.open(f"{index}.wav", "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(clip.tobytes())
    write_table(
        "list.csv",
        [dict(path=f"{index}.wav", text=["a b", "c"][index % 2]) for index in range(len(clips))],
    )
    return clips


def posteriors(folder):
    run("asr", f"posteriors {folder} list.csv --out posteriors.ark")
    rest, matrices = Path("posteriors.ark").read_bytes(), []
    while rest:
        rest = rest.partition(b" \0BFM ")[2]
        _, rows, _, columns = struct.unpack("<bibi", rest[:10])
        matrices.append(
            np.frombuffer(rest, "<f4", rows * columns, 10).reshape(rows, columns).copy()
        )
        rest = rest[10 + 4 * rows * columns :]
    return matrices


def recordings(lengths, key, gaps=True):
    """Rows of measurements by the hour. Some are missing, `skewed` has a tail, and `kind` is text."""
    generator, rows = np.random.default_rng(0), []
    for index, length in enumerate(lengths):
        for step in range(length):
            values = generator.normal(size=7).round(3)
            row = {
                key: f"r{index}",
                "time": str(np.datetime64("2020-01-01T00:00") + np.timedelta64(step, "h")),
            }
            row |= {f"wet_{layer + 1}": 20 + 3 * values[layer] for layer in range(4)}
            row |= dict(
                skewed=round(np.exp(2 * values[4]), 4),
                level=index % 3,
                kind="abc"[(step + index) % 3],
            )
            row |= dict(
                y=round(np.exp(values[5]), 4),
                z=round(100 + np.sin(step / 9) + values[6] / 5, 3),
                label="pqr"[index % 3],
            )
            for name in ("wet_2", "skewed", "kind", "z"):
                if gaps and (generator.random() < 0.15 or step < index % 3):
                    row[name] = ""
            rows.append(row)
    return rows


def questions(count):
    generator, words = np.random.default_rng(0), [f"w{letter}" for letter in "abcdefghijkl"]

    def question():
        return " ".join(generator.choice(words, generator.integers(1, 12)))

    return [
        dict(question1=question(), question2=question(), is_duplicate=index % 2)
        for index in range(count)
    ]
