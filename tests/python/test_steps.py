"""A step at a time, cells, and autocast."""

import copy
import os
import pickle
import subprocess
import sys

import pytest
import refrain.torch
import torch
from compare import assert_all_close, assert_close
from refrain.torch import _cells, accelerate
from torch import nn


def listed(state):
    return list(state) if isinstance(state, tuple) else [state]


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
@pytest.mark.parametrize(("hidden", "batch"), [(5, 2), (70, 3), (650, 1), (650, 40)])
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_loop_over_steps_is_pytorchs_on_either_path(as_shipped, kind, hidden, batch, batch_first):
    theirs = getattr(nn, kind)(hidden, hidden, batch_first=batch_first)
    ours, steps = accelerate(copy.deepcopy(theirs)), torch.randn(3, batch, hidden)

    def run(layer):
        state, total = None, 0
        for step in steps:
            output, state = layer(step.unsqueeze(int(batch_first)), state)
            total = total + output.square().sum()
        return [output, *listed(state), *torch.autograd.grad(total, list(layer.parameters()))]

    found = run(ours)
    assert_all_close(found, run(theirs))
    is_ours = "Refrain" in found[1].grad_fn.name()
    assert is_ours == (kind == "LSTM" or (hidden, batch) == (650, 1))


def test_a_short_call_keeps_pytorchs_errors(as_shipped):
    layer = refrain.torch.GRU(3, 4)
    with pytest.raises(RuntimeError, match="Expected hidden size"):
        layer(torch.ones(1, 2, 3), torch.ones(1, 1, 4))
    with pytest.raises(RuntimeError, match="input_size"):
        layer(torch.ones(1, 2, 9), torch.ones(1, 2, 4))


def test_weights_that_change_between_steps_are_seen():
    layer, step = refrain.torch.GRU(40, 40), torch.randn(1, 1, 40)
    with torch.no_grad():
        layer(step)
        layer.weight_ih_l0.data.mul_(-2)
        assert_close(layer(step)[0], nn.GRU.forward(layer, step)[0])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("RNNCell", {}),
        ("RNNCell", {"nonlinearity": "relu"}),
        ("LSTMCell", {}),
        ("GRUCell", {}),
        ("GRUCell", {"bias": False}),
    ],
)
@pytest.mark.parametrize("batch", [(), (1,), (7,)])
def test_cells_are_pytorchs(kind, options, batch, monkeypatch):
    calls, run_layer = [], _cells.run_layer
    monkeypatch.setattr(_cells, "run_layer", lambda *all: calls.append(1) or run_layer(*all))
    theirs, steps = getattr(nn, kind)(21, 37, **options), torch.randn(3, *batch, 21)
    ours = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(theirs))))

    def run(cell):
        state = None
        for step in steps:
            state = cell(step, state)
        return listed(state)

    with torch.no_grad():
        assert_all_close(run(ours), run(theirs))
    assert len(calls) == 3
    assert all(each.requires_grad for each in run(ours))
    with torch.no_grad(), pytest.raises(RuntimeError):
        ours(torch.ones(2, 5))


def test_only_large_cells_change_and_they_can_still_be_compiled(as_shipped):
    small, large = accelerate(nn.ModuleList([nn.GRUCell(64, 64), nn.GRUCell(384, 384)]))
    assert type(small) is nn.GRUCell and type(large) is refrain.torch.GRUCell
    step = torch.randn(2, 384)
    with torch.no_grad():
        assert_close(torch.compile(large, backend="aot_eager", fullgraph=True)(step), large(step))


AUTOCAST = """
import warnings, torch, refrain.torch
torch.manual_seed(0)
layer, head = refrain.torch.LSTM(64, 96), torch.nn.Linear(96, 200)
source, labels = torch.randn(9, 20, 64).bfloat16(), torch.randint(200, (9, 20))

def run(source):
    steps = layer(source)[0]
    loss = refrain.torch.linear_cross_entropy(steps, head.weight, labels, linear_bias=head.bias)
    return steps, loss

def with_gradients(steps, loss):
    return [steps, *torch.autograd.grad(loss, [layer.weight_hh_l0, head.weight])]

exact = with_gradients(*run(source.float()))
with warnings.catch_warnings(record=True) as caught, torch.autocast("cpu"):
    warnings.simplefilter("always")
    results = run(source)
    assert refrain.torch.RNN(64, 8)(source[:1])[1].dtype == torch.float32
errors = [(a - b).abs().max() / b.abs().max() for a, b in zip(with_gradients(*results), exact)]
print(len(caught), results[0].dtype, min(errors).item(), max(errors).item())
"""


@pytest.mark.parametrize(
    ("isa", "warnings", "least", "most"), [("amx-stand-in", 0, 1e-4, 2e-2), ("portable", 1, 0, 0)]
)
def test_autocast_is_followed_where_the_cpu_has_bf16(isa, warnings, least, most):
    environment = os.environ | {"REFRAIN_ISA": isa}
    printed = subprocess.check_output([sys.executable, "-c", AUTOCAST], env=environment, text=True)
    caught, dtype, smallest, largest = printed.split()
    assert (int(caught), dtype) == (warnings, "torch.float32")
    assert least <= float(smallest) <= float(largest) <= most
