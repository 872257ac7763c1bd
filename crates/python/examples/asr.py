"""Learns two synthetic words, a low tone and a high one, and transcribes them from samples."""

import numpy as np
import refrain.asr
from numpy.typing import NDArray

RATE, HERTZ = 8000, {"low": 300, "high": 1200}
rng = np.random.default_rng(0)


def say(text: str) -> NDArray[np.float64]:
    times, pause = np.arange(2000) / RATE, np.zeros(1000)
    tones = [
        np.sin(2 * np.pi * HERTZ[word] * rng.uniform(0.9, 1.1) * times) for word in text.split()
    ]
    samples = np.concatenate([part for tone in tones for part in (pause, tone / 3, pause)])
    return samples + rng.normal(0, 0.003, len(samples))


texts = [" ".join(rng.choice(list(HERTZ), rng.integers(1, 4))) for _ in range(120)]
refrain.asr.train(
    [(say(text), text) for text in texts],
    RATE,
    hidden=32,
    batch_size=4,
    epochs=40,
    out="runs/tones",
)

transcript = refrain.load("runs/tones").transcribe(say("high low low"), RATE)
print(transcript.words)
assert transcript.text == "high low low"
