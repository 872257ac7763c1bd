"""Modules as people write them: imported, trained on, and loaded again from an export."""

import json
from pathlib import Path

import numpy as np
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


@torch.no_grad()
def test_acoustic_models_of_frames_and_of_characters():
    model = nn.ModuleDict(dict(rnn=nn.RNN(13, 6), fc1=nn.Linear(6, 5)))
    model.rnn.weight_ih_l0 /= 30
    torch.save(model, "whole.pt")
    clips = write_speech([4000, 2500])
    expected = model.fc1(model.rnn(torch.from_numpy(refrain.mfcc(clips[1], 8000)))[0]).log_softmax(
        1
    )
    write_config(features=dict(sample_rate=8000))
    run("asr", "import whole.pt --config config.toml --out frames")
    assert_close(posteriors("frames")[1], expected)
    write_config(
        features=dict(sample_rate=8000), import_=dict(labels=["c", "a", "|", "b", "-"], blank=4)
    )
    run("asr", "import whole.pt --config config.toml --out text")
    assert_close(posteriors("text")[1], expected[:, [4, 2, 1, 3, 0]])
    assert run("asr", "transcribe text 0.wav").startswith("0.wav")
    write_config(features=dict(deltas=0))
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
