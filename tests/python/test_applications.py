"""The applications from Python, against their commands on the same data in files."""

import csv
import datetime
import io
import json
import multiprocessing
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import refrain
from programs import posteriors, predicted, questions, recordings, run, write_speech, write_table

pytestmark = pytest.mark.filterwarnings("ignore::refrain.RefrainWarning")

BRIEF, FLAGS = dict(epochs=2, hidden=8, seed=3, progress=False), "--epochs 2 --hidden 8 --seed 3"
READERS = {
    "path": Path,
    "pandas": pd.read_csv,
    "dated": lambda path: pd.read_csv(path, parse_dates=["time"]).set_index("time"),
    "typed": lambda path: pd.read_csv(path).convert_dtypes().astype({"kind": "category"}),
    "polars": lambda path: pl.read_csv(path, try_parse_dates=True),
    "arrow": lambda path: pa.table(pd.read_csv(path, parse_dates=["time"])),
    "dict": lambda path: pd.read_csv(path).to_dict("list"),
}


def same_model(first="python", second="run"):
    files = [Path(own, "model.safetensors").read_bytes() for own in (first, second)]
    return files[0] == files[1]


def check_rows(frame, rows):
    """The frame has the columns and values of what a command printed."""
    columns = frame.to_pydict() if isinstance(frame, pa.Table) else frame
    assert list(columns.columns if hasattr(columns, "columns") else columns) == list(rows[0])
    for name in rows[0]:
        for found, row in zip(columns[name], rows, strict=True):
            if isinstance(found, datetime.datetime | np.datetime64):
                assert pd.Timestamp(found) == pd.Timestamp(row[name])
            else:
                assert found == type(found)(row[name])


def table_of(application, arguments):
    return list(csv.DictReader(io.StringIO(run(application, arguments))))


def scores_of(application, arguments):
    return json.loads(run(application, f"eval run {arguments} --json"))


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    ("application", "key", "keywords", "flags"),
    [
        ("series", "site", dict(target=["y", "z"], threads=1), "--target y,z --threads 1"),
        (
            "series",
            "site",
            dict(target="z", horizon=2, layered="wet"),
            "--target z --horizon 2 --layered wet",
        ),
        (
            "tagger",
            "id",
            dict(class_weights={"p": 2}, unidirectional=True),
            "--class-weights p=2 --unidirectional",
        ),
    ],
)
def test_tables(kind, application, key, keywords, flags):
    write_table("rows.csv", recordings([70, 50, 60, 80, 55, 65], key))
    run(application, f"train rows.csv --out run {FLAGS} {flags}")
    data = READERS[kind]("rows.csv")
    model = getattr(refrain, application).train(data, out="python", **BRIEF, **keywords)
    assert same_model()
    frame = model.predict(data)
    assert type(frame) is (dict if kind == "path" else type(data))
    check_rows(frame, predicted(application, "run rows.csv"))
    assert model.evaluate(data) == scores_of(application, "rows.csv")


def test_pandas_needs_no_pyarrow(monkeypatch):
    write_table("rows.csv", recordings([70, 50], "site"))
    run("series", f"train rows.csv --out run {FLAGS} --target y")
    frame = READERS["dated"]("rows.csv")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.delattr(pd.DataFrame, "__arrow_c_stream__")
    refrain.series.train(frame, target="y", out="python", **BRIEF)
    assert same_model()


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_predictions_line_up_with_their_frame(zone):
    times = pd.date_range("2021-03-20", periods=300, freq="h", tz=zone)
    frame = pd.DataFrame({"site": [7, 12] * 300, "when": times.repeat(2), "x": np.arange(600) % 11})
    frame["y"], frame["label"] = frame.x * 2.0, (frame.x > 5) * 1
    part = frame[frame.x != 3].sample(frac=1, random_state=0)
    series = refrain.series.train(frame, target="y", time="when", **BRIEF)
    found = series.predict(part)
    assert found.site.equals(part.site) and found.time.equals(part.when)
    found = series.predict(pl.from_pandas(part))
    assert found["time"].equals(pl.from_pandas(part)["when"], check_dtypes=True)
    tagger = refrain.tagger.train(frame, id="site", time="when", **BRIEF)
    found = tagger.predict(part.drop(columns="label"))
    assert found.id.equals(part.site) and found.label.dtype == part.label.dtype


def test_arrays_and_attributes():
    inputs = np.random.default_rng(0).normal(size=(90, 3, 2)).astype("f")
    targets = inputs[:, :, :1].cumsum(0)
    np.save("x.npy", inputs), np.save("y.npy", targets)
    run("series", f"train x.npy --targets y.npy --out run {FLAGS}")
    run("series", "predict run x.npy --out predicted.npy")
    model = refrain.series.train(np.asfortranarray(inputs), targets=targets, out="python", **BRIEF)
    assert same_model() and np.array_equal(model.predict(inputs), np.load("predicted.npy"))

    write_table("rows.csv", recordings([70, 50, 60], "site"))
    write_table("sites.csv", [dict(site=f"r{own}", clay=own / 7) for own in range(3)])
    run("series", f"train rows.csv --static sites.csv --target y --out static {FLAGS}")
    refrain.series.train(
        "rows.csv", static=pd.read_csv("sites.csv"), target="y", out="mixed", **BRIEF
    )
    assert same_model("static", "mixed")


@pytest.mark.parametrize("kind", ["pandas", "tuples"])
def test_pairs(kind):
    rows = questions(60)
    write_table("pairs.csv", rows)
    run("pairs", f"train pairs.csv --out run {FLAGS}")
    data = pd.DataFrame(rows) if kind == "pandas" else [tuple(own.values()) for own in rows]
    model = refrain.pairs.train(data, out="python", **BRIEF)
    assert same_model()
    check_rows(model.predict(data), predicted("pairs", "run pairs.csv"))
    assert model.evaluate(data) == scores_of("pairs", "pairs.csv")

    texts = [own["question1"] for own in rows]
    write_table("list.csv", [dict(id=at, text=own) for at, own in enumerate(texts)])
    listed = pd.DataFrame({"text": texts}) if kind == "pandas" else texts
    check_rows(model.search(listed, top=2), table_of("pairs", "search run list.csv --top 2"))
    check_rows(model.search(listed, "wa"), table_of("pairs", "search run list.csv --query wa"))
    check_rows(model.cluster(listed), table_of("pairs", "cluster run list.csv"))
    run("pairs", "embed run list.csv --out vectors.npy")
    assert np.array_equal(model.embed(listed), np.load("vectors.npy"))
    assert list(model.search(["=1+1", "-", "a,\nb"], "-", top=3)["query"]) == ["-"] * 3
    assert set(model.search(["=1+1", "a,\nb"], "x")["question"]) == {"=1+1", "a,\nb"}
    assert refrain.pairs.normalize(["Who,\nME?", ""]) == ["who , me ?", ""]


@pytest.mark.parametrize("kind", ["samples", "frame"])
def test_speech(kind):
    clips = write_speech([4000, 2500, 7777, 3100, 5000, 3600, 4400, 6100])
    texts = ["a b", "c"] * 4
    run("asr", f"train list.csv --out run --unidirectional --lr 0.00001 {FLAGS}")
    data = list(zip(clips, texts, strict=True)) if kind == "samples" else pl.read_csv("list.csv")
    keywords = dict(unidirectional=True, lr=1e-5, no_cache=True, **BRIEF)
    model = refrain.asr.train(data, 8000, out="python", **keywords)
    assert same_model()
    assert model.evaluate(data, 8000) == scores_of("asr", "list.csv")
    for found, expected in zip(
        model.posteriors(data, 8000).values(), posteriors("run"), strict=True
    ):
        assert np.array_equal(found, expected)
    assert [
        " ".join(own.word for own in words) for words in model.align(data, 8000).values()
    ] == texts
    assert refrain.asr.check(data, 8000) == json.loads(run("asr", "check list.csv --json"))

    refrain.asr.lm(texts, "python.arpa"), run("asr", "lm list.csv --out run.arpa")
    assert Path("python.arpa").read_text() == Path("run.arpa").read_text()
    run("asr", "features 0.wav --out features.npy")
    assert np.array_equal(refrain.asr.features(clips[0], 8000), np.load("features.npy"))

    printed = run("asr", "transcribe run list.csv --json --lm run.arpa --word-bonus 9").splitlines()
    search = dict(lm="run.arpa", word_bonus=9)
    found = model.transcribe(clips, 8000, **search)
    assert [[vars(own) for own in each.words] for each in found] == [
        json.loads(own)["words"] for own in printed
    ]
    assert found[2].words and model.transcribe(clips[2], 8000, **search).text == found[2].text
    assert model.transcribe("2.wav", **search).words == found[2].words
    parts = list(model.stream(np.array_split(clips[2], 9), 8000, **search))
    assert [word for own in parts for word in own.words] == found[2].words


def predict_in_child(arguments):
    model, pairs = arguments
    refrain.pairs.train(pairs, **BRIEF)
    return list(model.predict(pairs)["probability"])


def test_a_model_outlives_its_folder_and_works_in_other_processes():
    pairs = [tuple(own.values()) for own in questions(40)]
    model = refrain.pairs.train(pairs, out="run", **BRIEF)
    expected = list(model.predict(pairs)["probability"])
    run("pairs", "export run --out run.onnx")
    shutil.rmtree("run")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(predict_in_child, [(model, pairs)]).get(120) == [expected]
    copy = pickle.loads(pickle.dumps(model))
    copy.export("python.onnx"), copy.export("weights.safetensors"), copy.save("saved")
    assert Path("python.onnx").read_bytes() == Path("run.onnx").read_bytes()
    assert list(refrain.load("saved").predict(pairs)["probability"]) == expected
    assert copy.verdict in copy.summary and "&lt;h2&gt;Verdict" in copy._repr_html_()
    with pytest.raises(refrain.RunError, match="not an empty folder"):
        copy.save("saved")
    assert refrain.pairs.train(pairs, init=copy, **BRIEF).scores != copy.scores


def test_a_run_without_out_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = refrain.tagger.train(**BRIEF)
    assert "saved in" not in model.summary and len(list(tmp_path.iterdir())) == 1
    del model
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("application", ["asr", "pairs", "series", "tagger"])
def test_the_typed_keywords_are_the_flags(application):
    module = getattr(refrain, application)
    flags = set(re.findall(r"^ +--([a-z-]+)", run(application, "train --help"), re.MULTILINE))
    keywords = module.Settings.__annotations__.keys() | module.train.__kwdefaults__.keys()
    assert keywords - {"progress"} == {own.replace("-", "_") for own in flags}


FRAME = {"x": np.arange(80.0) % 7, "y": np.arange(80.0) % 5}


@pytest.mark.parametrize(
    ("data", "keywords", "error", "message"),
    [
        (FRAME, {}, refrain.DataError, "<data>: name the column to predict with `target`"),
        (FRAME, dict(target="y", epoch=3), TypeError, "no keyword `epoch`; did you mean `epochs`"),
        (FRAME, dict(target="y", batch_size=0), refrain.SettingsError, "'0' for `batch_size`: "),
        (FRAME, dict(target="y", fill=1), refrain.SettingsError, "`fill` takes True or False"),
        (FRAME, dict(target="y", resume=True), refrain.SettingsError, "`resume` needs `out`"),
        (FRAME, dict(target="y", out="/"), refrain.RunError, "another folder with `out`"),
        (FRAME, dict(target="--y"), refrain.DataError, '"--y"'),
        (FRAME | {"y": [1, 2]}, dict(target="y"), refrain.DataError, '"y" has 2'),
        (FRAME | {"y": ["a", 1] * 40}, dict(target="y"), refrain.DataError, "<data>, line 1"),
        ("missing.csv", dict(target="y"), refrain.DataError, "missing.csv"),
        ([], dict(target="y"), refrain.DataError, "`data` is empty"),
    ],
)
def test_errors_have_types_and_name_keywords(data, keywords, error, message):
    with pytest.raises(error, match=re.escape(message)):
        refrain.series.train(data, progress=False, **keywords)


def test_a_damaged_model_is_named():
    Path("model.safetensors").write_text("no model")
    with pytest.raises(refrain.ModelError, match="^model.safetensors: "):
        refrain.load("model.safetensors")


def test_warnings_point_at_the_caller():
    pairs = [tuple(own.values()) for own in questions(40)] + [("a", "b", None)]
    with pytest.warns(refrain.RefrainWarning) as caught:
        refrain.pairs.train(pairs, **BRIEF)
    assert "without a label" in str(caught[0].message) and caught[0].filename == __file__


def test_a_lone_series_is_forecast_by_its_own_clock():
    days = pd.date_range(end="2015-10-23", periods=80, tz="Europe/Berlin")
    values = pd.Series(np.sin(np.arange(80.0)), days, name="load")
    model = refrain.series.train(values, horizon=4, **BRIEF)
    expected = list(pd.date_range("2015-10-24", periods=4, tz="Europe/Berlin"))
    assert list(model.predict(values, last=True).time) == expected
    frame = pl.from_pandas(values.rename_axis("time").reset_index())
    assert list(model.predict(frame, last=True)["time"]) == expected

    weeks = values.set_axis(pd.period_range("2020-01-06", periods=80, freq="W"))
    found = refrain.series.train(weeks, horizon=1, **BRIEF).predict(weeks, last=True)
    assert list(found.time) == [weeks.index[-1] + 1]
    elapsed = values.set_axis(pd.to_timedelta(np.arange(80), "min"))
    found = refrain.series.train(elapsed, horizon=1, **BRIEF).predict(
        elapsed, after=elapsed.index[-1]
    )
    assert list(found.time) == [pd.Timedelta(minutes=80)]


def test_a_tagger_knows_its_arrays_and_its_labels():
    arrays = list(np.random.default_rng(0).normal(size=(6, 30, 2)))
    model = refrain.tagger.train([(own, own[:, 0] > 0) for own in arrays], **BRIEF)
    found = model.predict(arrays[:2])
    assert found["label"].dtype == bool and set(found["id"]) == {0, 1}
    for wrong in (arrays[0].T, np.ones((30, 3))):
        with pytest.raises(refrain.DataError, match="x1_of_2"):
            model.predict([wrong])
    frames = [(pd.DataFrame(own, columns=["a", "b"]), list("pqr") * 10) for own in arrays]
    model = refrain.tagger.train(frames, merge={"s": ["q", "r"]}, **BRIEF)
    assert list(model.predict([frames[0][0]]).columns[3:]) == ["probability_p", "probability_s"]


def test_rows_of_dicts_and_columns_of_texts():
    rows = questions(40)
    model = refrain.pairs.train(rows, **BRIEF)
    assert len(model.predict(("wa", "wb"))["probability"]) == 1
    for texts in (pd.Series(["wa wb", "wc"], [5, 9]), pl.Series(["wa wb", "wc"])):
        assert model.search(texts, "wc")["id"][0] == 1

    clips = write_speech([8000, 16000])
    for data in (
        [dict(audio=dict(array=own, sampling_rate=16000), text="a") for own in clips],
        [dict(array=own, sampling_rate=16000) for own in clips],
        pd.DataFrame(dict(Wav=clips, sr=16000)),
        [("0.wav", "a"), (Path("1.wav"), "b")],
    ):
        rates = refrain.asr.check(data, 8000)["rates"]
        assert rates == {"8000" if isinstance(next(iter(data)), tuple) else "16000": 2}
    with pytest.raises(refrain.DataError, match="int16"):
        refrain.asr.check(clips[0].astype(np.int32), 8000)
