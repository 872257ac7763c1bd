"""Labels each step of synthetic recordings as rest or walk, by how much they shake."""

import numpy as np
import refrain.tagger

rng = np.random.default_rng(0)
recordings = []
for length in rng.integers(5, 12, size=40):
    is_walking = np.repeat(rng.random(length) < 0.5, 20)
    shaking = rng.normal(size=(len(is_walking), 3)) * np.where(is_walking, 2.0, 0.5)[:, None]
    recordings.append((shaking, np.where(is_walking, "walk", "rest")))
model = refrain.tagger.train(recordings[:32], epochs=10)

print(model.predict([recordings[32][0]])["label"][::20])
assert model.evaluate(recordings[32:])["accuracy"] > 0.9
