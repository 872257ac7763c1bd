"""Predicts a synthetic river's flow from its rain."""

import numpy as np
import refrain.series

rain = np.random.default_rng(0).exponential(size=1500)
river = {  # or a pandas or Polars frame, or a path
    "date": np.datetime64("2017-01-01") + np.arange(1500),
    "rain": rain,
    "flow": np.convolve(rain, 0.7 ** np.arange(20))[:1500],
}
model = refrain.series.train(river, target="flow", test_after="2020-01-01", epochs=30)

print(model.predict(river)["flow_predicted"][-3:])
assert model.evaluate(river, after="2020-01-01")["nse"] > 0.9
