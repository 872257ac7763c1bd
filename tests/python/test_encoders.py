"""The real pretrained encoders against transformers. These tests need the Hugging Face Hub."""

import numpy as np
import pytest
import torch
import transformers
from programs import WHISPER, run, write_speech


@pytest.mark.parametrize("length", [640, 22_400, 480_000])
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
    with torch.no_grad():
        expected = encoder(spectrum.input_features).last_hidden_state[0]
    np.testing.assert_allclose(np.load("found.npy"), expected, rtol=0, atol=1e-3)


def test_a_wrong_name():
    write_speech([640], 16000)
    message = run("asr", "features 0.wav --encoder openai/whisper-tinny --out found.npy", 1)
    assert "openai/whisper-tinny" in message and "no such folder" in message
