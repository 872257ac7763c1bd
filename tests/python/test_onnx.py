"""ONNX Runtime against each application, with nothing but the graph's metadata to go by."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import refrain
import soundfile
import xxhash
from programs import (
    WHISPER,
    posteriors,
    predicted,
    questions,
    recordings,
    run,
    write_config,
    write_speech,
    write_table,
)

CYCLES = {"time of day": 1, "time of week": 7, "time of year": 365.2425}
TRAIN = "--out run --epochs 2 --hidden 7 --lr 0.02 --config config.toml"


def exported(application, flags=""):
    run(application, f"export run --out model.onnx {flags}")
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
        ("--features mfcc", dict(normalization="utterance-mean", cepstra=9)),
        ("--members 2 --unidirectional", {}),
    ],
)
def test_speech(flags, features):
    clips = write_speech([4000, 2500, 7777, 3100])
    write_config(features=features)
    run("asr", f"train list.csv --valid list.csv --units chars {TRAIN} {flags}")
    session, notes = exported("asr")
    assert notes["labels"] == ["", " ", "a", "b", "c"]
    extract = getattr(refrain, notes["features"]["kind"])
    check_sequences(
        session, [extract(clip, 8000, **notes["features"]) for clip in clips], posteriors("run")
    )
    clips, expected = [clip / np.float32(32768) for clip in clips], posteriors("run")
    check_sequences(exported("asr", "--samples")[0], clips, expected)
    if "--unidirectional" not in flags:
        assert "unidirectional" in run("asr", "export run --out model.onnx --state", 1)
        return
    session, _ = exported("asr", "--state")
    for clip, whole in zip(clips, expected, strict=True):
        for size, ends_empty in [(57, False), (800, True), (10_000, False), (10_000, True)]:
            parts = np.split(clip, range(size, len(clip), size)) + [clip[:0]] * ends_empty
            state, found = np.zeros(0, "f"), []
            for part in parts:
                given = dict(samples=part, state=state, is_last=np.array(part is parts[-1]))
                scores, state = session.run(None, given)
                found.append(scores)
                assert len(state) < 1200
            np.testing.assert_allclose(np.concatenate(found), whole, rtol=0, atol=1e-4)


def test_speech_with_an_encoder():
    clips = write_speech([8000, 5000, 15555, 6200], 16000)
    write_config()
    run("asr", f"train list.csv --valid list.csv --units chars {TRAIN} --encoder {WHISPER}")
    clips = [clip / np.float32(32768) for clip in clips]
    check_sequences(exported("asr")[0], clips, posteriors("run"))


def as_arrays(rows, key, notes):
    def value(row, column):
        if column == "time" or column in CYCLES:
            seconds = (
                np.datetime64(row["time"])
                - np.datetime64("2020-01-01" if column == "time" else "1970-01-01")
            ) / np.timedelta64(1, "s")
            return seconds if column == "time" else seconds / 86400 / CYCLES[column] % 1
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
        "--members 3",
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


def trained_series(flags):
    """The graph's session and metadata, each site's rows, and each output that `predict` gives."""
    rows = recordings([600, 40, 77, 25], "site")
    for row in rows:
        row["sales"] = round((5 + row["y"]) / 6 ** int(row["site"][1:]), 5)
    write_table("all.csv", rows)
    write_config()
    run("series", f"train all.csv --layered wet --inputs skewed,level,kind {TRAIN} {flags}")
    session, notes = exported("series")
    written, expected = predicted("series", "run all.csv"), {}
    for output in session.get_outputs():
        ending = output.name.replace("predictions", "predicted")
        names = [f"{name}_{ending}" for name in notes["labels"]]
        expected[output.name] = grouped(
            written, "site", lambda row, own=names: [row[name] for name in own]
        )
    assert len(expected) == (3 if "--interval" in flags else 1)
    return session, notes, as_arrays(rows, "site", notes), expected


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * max(1, np.abs(expected).max()))


def fed(sequences):
    inputs = padded([each.astype(np.float32) for each in sequences], 1e9)
    return dict(inputs=inputs, lengths=np.array([len(each) for each in sequences]))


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
    session, _, sequences, expected = trained_series(flags)
    each = zip(expected["predictions"], sequences, strict=True)
    check_sequences(session, sequences, [values.reshape(len(own), -1) for values, own in each])


@pytest.mark.parametrize(
    "flags",
    [
        "--target y --transform asinh --interval 0.8",
        "--target y,z --model lstm --members 2",
        "--target sales,z --model gru --horizon 2 --members 2 --interval 0.8",
    ],
)
def test_series_in_parts(flags):
    _, _, sequences, expected = trained_series(flags)
    run("series", "export run --out parts.onnx --state")
    onnx.checker.check_model("parts.onnx", full_check=True)
    session = onnxruntime.InferenceSession("parts.onnx")
    shapes = {
        own.name: [4 if size == "batch" else size for size in own.shape]
        for own in session.get_inputs()
    }
    state, history = (
        np.zeros(shapes["state"], np.float32),
        np.full(shapes["history"], np.nan, np.float32),
    )
    # The second site pauses, and the others end at different times.
    starts = [0] * 4
    for ends in ([1, 1, 1, 1], [30, 1, 30, 30], [31, 20, 31, 31], [400] * 4, [600] * 4):
        parts = [own[start:end] for own, start, end in zip(sequences, starts, ends, strict=True)]
        *outputs, state, history = session.run(
            [*expected, "next_state", "next_history"],
            fed(parts) | dict(state=state, history=history),
        )
        for output, wanted in zip(outputs, expected.values(), strict=True):
            for site in (site for site in range(4) if len(parts[site])):
                own = wanted[site].reshape(len(sequences[site]), -1)[starts[site] : ends[site]]
                assert_close(output[site, : len(own)], own)
        starts = ends


@pytest.mark.parametrize(
    "flags",
    ["--target z,y --interval 0.8 --members 2", "--target z --model lstm --transform asinh"],
)
def test_filling(flags):
    session, _, sequences, expected = trained_series(f"--fill {flags}")
    for output, wanted in zip(session.run(None, fed(sequences)), expected.values(), strict=True):
        for found, own in zip(output, wanted, strict=True):
            assert_close(found[: len(own)], own)
    assert "no state" in run("series", "export run --out parts.onnx --state", 1)


@pytest.mark.parametrize(
    "flags",
    [
        "--target z --window 200",
        "--target z,sales --known kind,wet --members 2 --interval 0.8 --layers 2",
    ],
)
def test_segments(flags):
    session, notes, sequences, expected = trained_series(f"--horizon 5 {flags}")
    assert any(notes["model"]["calibration"]["trust"])
    for lengths in ([500, 30, 70, 19], [3, 4, 5, 6]):
        given = fed([own[:length] for own, length in zip(sequences, lengths, strict=True)])
        if "ahead" in [own.name for own in session.get_inputs()]:
            ahead = [
                own[length : length + 5] for own, length in zip(sequences, lengths, strict=True)
            ]
            given["ahead"] = np.array(ahead, np.float32)
        for output, wanted in zip(session.run(None, given), expected.values(), strict=True):
            for found, own, length in zip(output, wanted, lengths, strict=True):
                assert_close(found[0], own[5 * (length - 1) : 5 * length].ravel())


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


@pytest.mark.parametrize("labels", [[0.5, 1.5, 4.0, 2.2], ["more", "less", "even"]])
def test_graded_pairs(labels):
    rows = questions(40)
    write_table(
        "train.csv",
        [row | dict(is_duplicate=labels[at % len(labels)]) for at, row in enumerate(rows)],
    )
    write_config(model=dict(embedding=6))
    run("pairs", f"train train.csv {TRAIN}")
    session, notes = exported("pairs")
    words = notes["tokenizer"]["vocabulary"]["words"]
    for row, expected in zip(rows[:5], predicted("pairs", "run train.csv"), strict=False):
        left, right = (
            np.array([[16385 + words.index(word) for word in row[side].split()]])
            for side in ("question1", "question2")
        )
        found = session.run(None, dict(left=left, right=right))[0]
        assert found.max() == pytest.approx(float(list(expected.values())[-1]), abs=1e-4)
        assert "score" in expected or notes["labels"][found.argmax()] == expected["label"]


def test_the_speech_guides_examples(capsys):
    guide = (Path(__file__).parents[2] / "docs" / "speech.md").read_text()
    run("asr", "train --out run --unidirectional --epochs 20 --hidden 64 --lr 0.006")
    run("asr", "export run --samples --out model.onnx")
    run("asr", "export run --state --out live.onnx")
    samples, rate = soundfile.read("run/example.flac", dtype="int16")
    soundfile.write("a.wav", np.tile(samples, 2), rate)
    expected = run("asr", "transcribe run a.wav").split()[1:]
    *_, whole, streaming = re.findall("```python\n(.*?)```", guide, re.DOTALL)
    for example in (whole, streaming):
        exec(example, {})  # noqa: S102
        assert expected and capsys.readouterr().out.split() == expected
