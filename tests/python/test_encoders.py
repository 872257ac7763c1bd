"""The real pretrained encoders against transformers. These tests need the Hugging Face Hub."""

import numpy as np
import pytest
import torch
import transformers
from programs import WHISPER, questions, run, write_speech, write_table


@pytest.mark.parametrize("length", [640, 22_400, 160_000, 480_000])
def test_whisper(length):
    (clip,) = write_speech([length], 16000)
    run("asr", f"features 0.wav --encoder {WHISPER} --out found.npy")
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(WHISPER)
    spectrum = extractor(clip / 32768, sampling_rate=16000, padding="longest", return_tensors="pt")
    encoder = transformers.WhisperModel.from_pretrained(WHISPER).encoder
    # It insists on as many frames as it has positions.
    encoder.config.max_source_positions = steps = length // 320
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        encoder.embed_positions.weight[:steps]
    )
    bound = 1e-3
    with torch.no_grad():
        expected = encoder(spectrum.input_features).last_hidden_state[0]
        if length == 480_000:
            # Here transformers' own float32 is over 1e-3 from its float64, so that is the bound.
            exact = encoder.double()(spectrum.input_features.double()).last_hidden_state[0]
            expected, bound = exact, max(bound, 2 * float((expected - exact).abs().max()))
    np.testing.assert_allclose(np.load("found.npy"), expected, rtol=0, atol=bound)


def test_a_wrong_name():
    write_speech([640], 16000)
    message = run("asr", "features 0.wav --encoder openai/whisper-tinny --out found.npy", 1)
    assert "openai/whisper-tinny" in message and "no such folder" in message


def test_sentences():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = ["How do I learn Rust?", "Où est le café ? 你好 ☃", "Why? " * 200, "a"]
    write_table("pairs.csv", questions(12))
    write_table("texts.csv", [dict(text=text) for text in texts])
    run("pairs", f"train pairs.csv --encoder {name} --out run --epochs 1")
    run("pairs", "embed run texts.csv --out found.npy")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    given = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
    with torch.no_grad():
        tokens = transformers.AutoModel.from_pretrained(name)(**given).last_hidden_state
    expected = torch.nn.functional.normalize((tokens * given.attention_mask[..., None]).sum(1))
    np.testing.assert_allclose(np.load("found.npy"), expected, rtol=0, atol=1e-5)
