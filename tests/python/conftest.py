import warnings

import pytest
import refrain.torch
import torch
from refrain.torch import _coverage, _faults, _modules


@pytest.fixture(autouse=True)
def on_the_kernels(request, monkeypatch):
    """A test that fell back unawares would compare PyTorch with itself."""
    if "as_shipped" not in request.fixturenames:
        monkeypatch.setattr(_coverage, "LARGE", 0)
        monkeypatch.setattr(_modules, "_is_too_short", lambda *_: False)
    _coverage._told.clear()
    _faults._told.clear()
    torch.manual_seed(0)
    torch.set_num_threads(2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", refrain.torch.FallbackWarning)
        yield


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def as_shipped():
    """Leaves to PyTorch the calls that are too small to gain."""
