"""A layer's forward pass in ONNX Runtime, as one node with constant weights."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from workloads import Step, Workload, serve

# PyTorch's gates in ONNX's order.
GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
INPUTS = {"W": ["weight_ih"], "R": ["weight_hh"], "B": ["bias_ih", "bias_hh"]}


def prepare(workload: Workload, _variant: str, threads: int) -> Step:
    source, hidden, order = workload.input, workload.hidden, GATES[workload.cell]

    def joined(kinds: list[str], end: str) -> Any:
        gates = [np.split(workload.rnn[f"{kind}_l0{end}"], len(order)) for kind in kinds]
        return np.concatenate([own[gate] for own in gates for gate in order])

    ends = ("", "_reverse")[: workload.directions]
    weights = [
        numpy_helper.from_array(np.stack([joined(kinds, end) for end in ends]), name)
        for name, kinds in INPUTS.items()
    ]
    direction = "bidirectional" if workload.directions == 2 else "forward"
    node = helper.make_node(
        workload.cell, ["X", *INPUTS], ["Y"], hidden_size=hidden, direction=direction
    )
    if workload.cell == "GRU":
        node.attribute.append(helper.make_attribute("linear_before_reset", 1))
    inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, source.shape)]
    outputs = [helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)]
    graph = helper.make_graph([node], "layer", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def step() -> float:
        steps = session.run(None, {"X": source})[0]
        if not workload.is_check:
            return float(steps.flat[0])
        return float(np.mean((steps.swapaxes(1, 2).ravel() - workload.targets.ravel()) ** 2))

    return step


if __name__ == "__main__":
    serve(prepare, updates=False)
