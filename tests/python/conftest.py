import warnings

import pytest
import refrain.torch
import torch
from refrain.torch import _coverage


@pytest.fixture(autouse=True)
def on_the_kernels():
    """A test that fell back unawares would compare PyTorch with itself."""
    _coverage._told.clear()
    torch.manual_seed(0)
    torch.set_num_threads(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", refrain.torch.FallbackWarning)
        yield


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
