"""Modules as people write them: imported, trained on, and loaded again from an export."""

import json
from pathlib import Path

import numpy as np
import pytest
import refrain
import torch
from compare import assert_close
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
from safetensors.torch import load_file, save_file
from torch import nn

COLUMNS = ["wet_1", "z", "skewed"]


def train_on_and_load_back(application, model, flags):
    """Returns the weights that training has ended with."""
    run(application, f"train {flags} --epochs 1 --out tuned")
    run(application, "export tuned --out tuned.safetensors")
    model.load_state_dict(weights := load_file("tuned.safetensors"), strict=True)
    torch.save(model.state_dict(), "again.pt")
    run(application, "import again.pt --config tuned/config.toml --out again")
    assert (
        Path("again/model.safetensors").read_bytes() == Path("tuned/model.safetensors").read_bytes()
    )
    return weights


@torch.no_grad()
def test_a_checkpoint_of_a_cnn_gru():
    stages = dict(
        conv1_1=(9, 16, 1),
        conv1_2=(9, 16, 3),
        conv1_3=(9, 16, 5),
        conv2=(48, 96, 3),
        conv3=(96, 128, 3),
        fc1=(128, 64, 1),
        fc2=(64, 16, 1),
    )
    model = nn.ModuleDict(
        {name: nn.Conv1d(*sizes, padding="same") for name, sizes in stages.items()}
    )
    model.update(dict(gru=nn.GRU(160, 20, 2), out=nn.Linear(20, 1)))
    optimiser = torch.optim.Adam(model.parameters())
    torch.save(
        dict(
            epoch=3,
            model_state_dict=model.state_dict(),
            R2=torch.tensor(0.5),
            optimiser=optimiser.state_dict(),
        ),
        "best.sav",
    )
    source = 20 * torch.randn(30, 4, 9, 10) + 5
    np.savez("data.npz", x=source, y=torch.randn(30, 4, 1))
    write_config(
        import_=dict(mean=[5] * 9, deviation=[2] * 9, target_mean=[0.1], target_deviation=[3])
    )
    run("series", "import best.sav --config config.toml --out run")
    run("series", "predict run data.npz --out found.npy")

    values = (source.flatten(0, 1) - 5) / 2
    values = torch.cat([model[name](values).relu() for name in list(stages)[:3]], 1)
    for name in list(stages)[3:]:
        values = model[name](values).relu()
    assert_close(np.load("found.npy"), model.out(model.gru(values.view(30, 4, -1))[0]) * 3 + 0.1)
    frozen = model.conv3.weight.clone()
    assert torch.equal(
        train_on_and_load_back("series", model, "data.npz --init best.sav --freeze conv")[
            "conv3.weight"
        ],
        frozen,
    )


@torch.no_grad()
def test_a_tagger_under_other_names():
    model = nn.ModuleDict(dict(gru=nn.GRU(3, 5, 2, bidirectional=True), out=nn.Linear(10, 3)))
    save_file(
        nn.ModuleDict(dict(encoder=model.gru, out=model.out, spare=nn.Linear(1, 1))).state_dict(),
        "own.safetensors",
    )
    write_table("all.csv", rows := recordings([20, 7, 9], "night", gaps=False))
    section = dict(labels=["r", "p", "q"], mean=[20, 100, 0], deviation=[3, 1, 50])
    write_config(columns=dict(inputs=COLUMNS[:2]), import_=dict(labels=section["labels"]))
    message = run("tagger", "import own.safetensors --config config.toml --out run", 1)
    assert all(
        part in message
        for part in ("own.safetensors", "spare.bias is not in", "gru.bias_hh_l1_reverse is missing")
    )
    names = dict(rename=dict(encoder="gru"), ignore=["spare"])
    write_config(columns=dict(inputs=COLUMNS[:2]), import_=names | dict(labels=section["labels"]))
    assert "gru.weight_ih_l0 has shape [15, 3], expected [15, 2]" in run(
        "tagger", "import own.safetensors --config config.toml --out run", 1
    )
    assert not Path("run").exists()

    write_config(columns=dict(inputs=COLUMNS), import_=names | section)
    run("tagger", "import own.safetensors --config config.toml --out run")
    source = torch.tensor([[row[name] for name in COLUMNS] for row in rows[:20]]).float()
    expected = model.out(
        model.gru((source - torch.tensor(section["mean"])) / torch.tensor(section["deviation"]))[0]
    ).softmax(1)
    found = predicted("tagger", "run all.csv")[:20]
    assert_close([[float(cell) for cell in list(row.values())[-3:]] for row in found], expected)
    assert [row["label"] for row in found] == [
        section["labels"][index] for index in expected.argmax(1)
    ]
    assert json.loads(run("tagger", "eval run all.csv --json"))["count"] == 36
    train_on_and_load_back("tagger", model, "all.csv --init run")


@pytest.mark.parametrize(("cell", "nonlinearity"), [("rnn", "tanh"), ("rnn-relu", "relu")])
@torch.no_grad()
def test_acoustic_models_of_frames_and_of_characters(cell, nonlinearity):
    model = nn.ModuleDict(dict(rnn=nn.RNN(13, 6, nonlinearity=nonlinearity), fc1=nn.Linear(6, 5)))
    model.rnn.weight_ih_l0 /= 30
    torch.save(model, "whole.pt")
    clips = write_speech([4000, 2500])
    expected = model.fc1(model.rnn(torch.from_numpy(refrain.mfcc(clips[1], 8000)))[0]).log_softmax(
        1
    )
    assert "rnn-relu" in run("asr", "import whole.pt --out frames", 1)
    write_config(features=dict(sample_rate=8000), model=dict(cell=cell))
    run("asr", "import whole.pt --config config.toml --out frames")
    assert_close(posteriors("frames")[1], expected)
    write_config(
        features=dict(sample_rate=8000),
        model=dict(cell=cell),
        import_=dict(labels=["c", "a", "|", "b", "-"], blank=4),
    )
    run("asr", "import whole.pt --config config.toml --out text")
    assert_close(posteriors("text")[1], expected[:, [4, 2, 1, 3, 0]])
    assert run("asr", "transcribe text 0.wav").startswith("0.wav")
    write_config(features=dict(deltas=0), model=dict(cell=cell))
    train_on_and_load_back(
        "asr",
        model,
        "list.csv --valid list.csv --init whole.pt --features mfcc --stack 1 --config config.toml",
    )


@torch.no_grad()
def test_a_siamese_model_with_its_vocabulary():
    words, rows = ["<unk>", "<pad>", *(f"w{letter}" for letter in "jihgfedcba")], questions(20)
    Path("words.txt").write_text("\n".join(words) + "\n")
    head = nn.Sequential(
        nn.Linear(2 * (9 + 2) * 4, 12), nn.ReLU(), nn.Linear(12, 4), nn.Linear(4, 2)
    )
    model = nn.ModuleDict(dict(word_embeddings=nn.Embedding(12, 5), lstm=nn.LSTM(5, 4), fc1=head))
    torch.save(model.state_dict(), "weights.pth")
    write_table("pairs.csv", rows)
    write_config(import_=dict(vocabulary="words.txt", padding=1))
    run("pairs", "import weights.pth --config config.toml --out run")

    def side(text):
        ids = [words.index(word) if word in words else 0 for word in text.split()]
        steps, state = model.lstm(model.word_embeddings(torch.tensor((ids + [1] * 9)[:9])))
        return torch.cat([steps, *state]).flatten()

    expected = [
        head(torch.cat([side(row["question1"]), side(row["question2"])])).softmax(0)[1]
        for row in rows
    ]
    assert_close(
        [float(row["probability"]) for row in predicted("pairs", "run pairs.csv")], expected
    )
    run("pairs", "train pairs.csv --init weights.pth --epochs 1 --freeze lstm --out bare")
    assert torch.equal(
        load_file("bare/model.safetensors")["lstm.bias_ih_l0"], model.lstm.bias_ih_l0
    )
    model["word_embeddings"] = nn.Embedding(16385 + 12, 5)
    train_on_and_load_back("pairs", model, "pairs.csv --init run")


@torch.no_grad()
def test_a_tokenizer_sees_the_text_as_it_is_written():
    vocabulary = {"<pad>": 0, "<unk>": 1, "Tea": 2, "tea": 3, "Hot?": 4}
    words = dict(type="WordLevel", vocab=vocabulary, unk_token="<unk>")
    tokenizer = dict(model=words, pre_tokenizer=dict(type="WhitespaceSplit"))
    Path("tokenizer.json").write_text(json.dumps(tokenizer))
    head = nn.Sequential(nn.Linear(32, 12), nn.ReLU(), nn.Linear(12, 4), nn.Linear(4, 2))
    model = nn.ModuleDict(dict(word_embeddings=nn.Embedding(5, 5), lstm=nn.LSTM(5, 4), fc1=head))
    torch.save(model.state_dict(), "weights.pt")
    write_table("pairs.csv", [dict(question1="Tea Hot?", question2="tea Tea")])
    write_config(files=dict(tokenizer="tokenizer.json"))
    run("pairs", "import weights.pt --config config.toml --out run")

    def side(ids):
        steps, state = model.lstm(model.word_embeddings(torch.tensor(ids)))
        return torch.cat([steps, *state]).flatten()

    expected = head(torch.cat([side([2, 4]), side([3, 2])])).softmax(0)[1:]
    assert_close([float(predicted("pairs", "run pairs.csv")[0]["probability"])], expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_zip", [True, False])
def test_wrappers_tuples_and_other_tensors_give_the_same_model(is_zip):
    model = nn.ModuleDict(dict(gru=nn.GRU(1, 2), out=nn.Linear(2, 1)))
    weights, optimiser = model.state_dict(), torch.optim.Adam(model.parameters())
    wrapped = nn.ModuleDict(dict(gru=torch.compile(model.gru), out=nn.DataParallel(model.out)))
    averaged = torch.optim.swa_utils.AveragedModel(model)
    types = (torch.int8, torch.int16, torch.uint16, torch.cfloat, torch.cdouble, torch.float8_e5m2)
    others = {f"other{index}": torch.ones(3).to(own) for index, own in enumerate(types)}
    forms = [
        weights,
        wrapped.state_dict(),
        averaged.state_dict(),
        averaged,
        dict(epoch=1, model=averaged.state_dict()),
        (weights, dict(loss=torch.tensor(0.5))),
        [3, optimiser.state_dict(), dict(state_dict=weights)],
        weights | others | dict(sparse=torch.eye(2).to_sparse()),
    ]
    for index, form in enumerate(forms):
        torch.save(form, f"{index}.pt", _use_new_zipfile_serialization=is_zip)
    save_file(weights | dict(mask=others["other0"]), f"{len(forms)}.pt")
    torch.serialization.set_crc32_options(False)
    torch.save(weights, f"{len(forms) + 1}.pt")
    torch.serialization.set_crc32_options(True)
    for index in range(len(forms) + 2):
        run("series", f"import {index}.pt --out {index}")
        found = Path(f"{index}/model.safetensors").read_bytes()
        assert found == Path("0/model.safetensors").read_bytes()


class Command:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_a_files_code_is_not_run():
    model = nn.ModuleDict(dict(gru=nn.GRU(1, 2), out=nn.Linear(2, 1)))
    torch.save(dict(extra=Command(), state_dict=model.state_dict()), "odd.pt")
    run("series", "import odd.pt --out run")
    assert not Path("touched").exists()
    torch.load("odd.pt", weights_only=False)
    assert Path("touched").exists()
