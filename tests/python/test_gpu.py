"""The GPU's path from PyTorch, on a stand-in for the driver that runs the kernels on the CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import refrain.torch
import torch

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is for Linux")

START = """
import copy, warnings, torch, refrain.torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.checkpoint import checkpoint
warnings.simplefilter("always")
torch.manual_seed(0)
theirs, source = nn.GRU(3, 5), torch.randn(16, 2, 3)
ours = refrain.torch.accelerate(copy.deepcopy(theirs), cuda=True)

def is_on_gpu(layer, source):
    output = layer(source)[0]
    return "Gpu" in (output.data if isinstance(source, tuple) else output).grad_fn.name()
"""


def on_host(folder, *arguments, flags=()):
    subprocess.run([ROOT / "crates/cuda/host/build", folder, *flags], check=True)
    environment = os.environ | {"REFRAIN_CUDA_ON_HOST": f"{folder}/driver.so"}
    command = [sys.executable, "-B", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_the_checks_of_the_gpu_script_pass(tmp_path):
    done = on_host(tmp_path, ROOT / "apps/bench/peers/gpu.py", "--check-only")
    assert done.stdout.count("largest error") >= 6 and "Warning" not in done.stderr


def test_the_kernels_take_only_what_was_asked_for_and_would_gain(tmp_path):
    script = """
with torch.inference_mode():
    assert torch.allclose(ours(source)[0], theirs(source)[0], atol=1e-6)
assert is_on_gpu(ours, source) and not is_on_gpu(ours, source[:15])
assert not is_on_gpu(refrain.torch.accelerate(copy.deepcopy(theirs)), source)
ragged = pack_padded_sequence(source, [16, 3])
shared, cached = refrain.torch.accelerate(nn.ModuleList([nn.RNN(3, 100), nn.GRU(3, 200)]), cuda=True)
assert is_on_gpu(shared, ragged) and not is_on_gpu(shared, source) and not is_on_gpu(cached, ragged)
ours.weight_hh_l0 = nn.Parameter(torch.ones(15, 4))
try:
    ours(source)
    raise SystemExit("a weight of the wrong shape was taken")
except RuntimeError:
    pass
"""
    assert "Warning" not in on_host(tmp_path, "-c", START + script).stderr


def test_checkpoints_and_second_derivatives_are_pytorchs(tmp_path):
    script = """
if hasattr(torch.backends.cudnn, "conv"):
    torch.backends.cudnn.conv.fp32_precision = "ieee"
def gradients(layer):
    first = torch.autograd.grad(checkpoint(layer, source, use_reentrant=False)[0].sum(), layer.weight_hh_l0)
    (again,) = torch.autograd.grad(layer(source)[0].sum(), layer.weight_hh_l0, create_graph=True)
    return *first, *torch.autograd.grad(again.square().sum(), layer.bias_hh_l0)
for found, expected in zip(gradients(ours), gradients(theirs)):
    assert (found - expected).abs().max() <= 1e-4 * expected.abs().max()
assert is_on_gpu(ours, source)
"""
    on_host(tmp_path, "-c", START + script)


def test_a_kernel_that_fails_its_check_is_named_once_and_not_used(tmp_path):
    script = "for _ in 0, 1: assert torch.equal(ours(source)[0], theirs(source)[0])"
    (tmp_path / "wrong.h").write_text("#include <math.h>\n#define tanhf sinf\n")
    done = on_host(tmp_path, "-c", START + script, flags=["-include", tmp_path / "wrong.h"])
    assert done.stderr.count("GRU layers of 5 on cpu (its results differ") == 1


def test_asking_for_the_gpu_changes_nothing_on_the_cpu():
    layer = refrain.torch.accelerate(torch.nn.LSTM(3, 4), cuda=True)
    assert "RefrainLayer" in layer(torch.randn(20, 2, 3))[0].grad_fn.name()
