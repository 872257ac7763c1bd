"""ONNX Runtime against each application, with nothing but the graph's metadata to go by."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import refrain
import xxhash
from programs import (
    posteriors,
    predicted,
    questions,
    recordings,
    run,
    write_config,
    write_speech,
    write_table,
)

TRAIN = "--out run --epochs 2 --hidden 7 --lr 0.02 --config config.toml"


def exported(application):
    run(application, "export run --out model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    return session, {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()
    }


def padded(sequences, filler, longest=1):
    size = (len(sequences), max(longest, *map(len, sequences)), *sequences[0].shape[1:])
    batch = np.full(size, filler, sequences[0].dtype)
    for place, sequence in zip(batch, sequences, strict=True):
        place[: len(sequence)] = sequence
    return batch


def batches(count):
    return [[index] for index in range(count)] + [list(range(count)), [2, 0, 1]]


def check_sequences(session, sequences, expected):
    assert len(sequences) == len(expected)
    for batch in batches(len(sequences)):
        chosen = [sequences[index].astype(np.float32) for index in batch]
        inputs = {
            session.get_inputs()[0].name: padded(chosen, 1e9),
            "lengths": np.array([len(each) for each in chosen]),
        }
        outputs, *lengths = session.run(None, inputs)
        for place, index in enumerate(batch):
            found, steps = np.atleast_2d(outputs[place]), len(expected[index])
            np.testing.assert_allclose(found[:steps], expected[index], rtol=0, atol=1e-4)
            assert not found[steps:].any() and all(each[place] == steps for each in lengths)


@pytest.mark.parametrize(
    ("flags", "features"),
    [
        ("", {}),
        ("--unidirectional --cell lstm --stack 3", dict(deltas=2)),
        ("--cell rnn --features mfcc --stack 1", dict(deltas=0, normalization="utterance")),
        ("--features mfcc", dict(normalization="utterance-mean")),
    ],
)
def test_speech(flags, features):
    clips = write_speech([4000, 2500, 7777, 3100])
    write_config(features=features)
    run("asr", f"train list.csv --valid list.csv --units chars {TRAIN} {flags}")
    session, notes = exported("asr")
    assert notes["labels"] == ["", " ", "a", "b", "c"]
    extract, bins = getattr(refrain, notes["features"]["kind"]), notes["features"]["mel_bins"]
    check_sequences(
        session, [extract(clip, 8000, mel_bins=bins) for clip in clips], posteriors("run")
    )


def as_arrays(rows, key, notes):
    def value(row, column):
        if column in ("time", "time of day"):
            seconds = (np.datetime64(row["time"]) - np.datetime64("2020-01-01")) / np.timedelta64(
                1, "s"
            )
            return seconds if column == "time" else seconds / 86400 % 1
        if row[column] == "":
            return np.nan
        return (
            notes["categories"][column].index(row[column])
            if column in notes["categories"]
            else row[column]
        )

    return grouped(rows, key, lambda row: [value(row, column) for column in notes["columns"]])


def grouped(rows, key, values):
    names = dict.fromkeys(row[key] for row in rows)
    return [np.array([values(row) for row in rows if row[key] == name], float) for name in names]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--normalize recording --cell lstm",
        "--unidirectional --cell rnn",
        "--cell rnn-relu",
        "--per sequence",
    ],
)
def test_tagger(flags):
    write_table("all.csv", rows := recordings([30, 9, 51, 17, 1, 40], "night"))
    write_config()
    run("tagger", f"train all.csv --valid all.csv {TRAIN} {flags}")
    session, notes = exported("tagger")
    assert notes["labels"] == ["p", "q", "r"] and notes["categories"] == {"kind": ["a", "b", "c"]}
    expected = grouped(
        predicted("tagger", "run all.csv"), "id", lambda row: list(row.values())[-3:]
    )
    check_sequences(session, as_arrays(rows, "night", notes), expected)


@pytest.mark.parametrize(
    "flags",
    [
        "--target y --transform asinh",
        "--target y,z --model lstm",
        "--target z,y --model gru --horizon 3",
        "--target sales --model gru --horizon 2",
    ],
)
def test_series(flags):
    rows = recordings([300, 40, 77, 25], "site")
    for row in rows:
        row["sales"] = round((5 + row["y"]) / 6 ** int(row["site"][1:]), 5)
    write_table("all.csv", rows)
    write_config()
    run("series", f"train all.csv --layered wet --inputs skewed,level,kind {TRAIN} {flags}")
    session, notes = exported("series")
    sequences = as_arrays(rows, "site", notes)
    values = grouped(
        predicted("series", "run all.csv"),
        "site",
        lambda row: [row[f"{name}_predicted"] for name in notes["labels"]],
    )
    check_sequences(
        session,
        sequences,
        [each.reshape(len(own), -1) for each, own in zip(values, sequences, strict=True)],
    )


@pytest.mark.parametrize(
    "flags", ["--model pooled --layers 2", "--model aligned", "--model concat --layers 2"]
)
def test_pairs(flags):
    write_table("train.csv", rows := questions(40))
    write_config(model=dict(embedding=6))
    run("pairs", f"train train.csv {TRAIN} --max-tokens 8 {flags}")
    session, notes = exported("pairs")
    rows = [
        *rows[:5],
        dict(question1="", question2="wa"),
        dict(question1="new wa", question2="new odd"),
    ]
    rows[3]["question2"] = rows[3]["question1"]
    write_table(
        "test.csv", [dict(question1=row["question1"], question2=row["question2"]) for row in rows]
    )
    expected, words = predicted("pairs", "run test.csv"), notes["tokenizer"]["vocabulary"]["words"]

    def ids(text):
        each = [
            16385 + words.index(word)
            if word in words
            else 1 + xxhash.xxh3_64_intdigest(word.encode()) % 16384
            for word in text.split()
        ]
        return np.array(each[:8] if "concat" in flags else each, np.int64)

    for batch in batches(len(rows)):
        left, right = (
            padded([ids(rows[index][side]) for index in batch], 0, 8 if "concat" in flags else 1)
            for side in ("question1", "question2")
        )
        (found,) = session.run(["probability"], dict(left=left, right=right))
        np.testing.assert_allclose(
            found, [float(expected[index]["probability"]) for index in batch], rtol=0, atol=1e-4
        )
