"""A layer's forward pass in ONNX Runtime, as one node with constant weights."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from workloads import Step, Workload, serve

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def prepare(workload: Workload, _variant: str, threads: int) -> Step:
    rng, hidden = np.random.default_rng(0), workload.hidden
    rows = GATES[workload.cell] * hidden
    shapes = {"W": (rows, workload.features), "R": (rows, hidden), "B": (2 * rows,)}
    weights = [
        numpy_helper.from_array(
            (rng.uniform(-1, 1, (workload.directions, *shape)) / hidden**0.5).astype("f4"), name
        )
        for name, shape in shapes.items()
    ]
    direction = "bidirectional" if workload.directions == 2 else "forward"
    node = helper.make_node(
        workload.cell, ["X", *shapes], ["Y"], hidden_size=hidden, direction=direction
    )
    if workload.cell == "GRU":
        node.attribute.append(helper.make_attribute("linear_before_reset", 1))
    source = rng.normal(size=(workload.longest, workload.batch, workload.features)).astype("f4")
    graph = helper.make_graph(
        [node],
        "layer",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, source.shape)],
        [helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: float(session.run(None, {"X": source})[0].flat[0])


if __name__ == "__main__":
    serve(prepare)
