import torch


def assert_close(found, expected):
    """No value differs by more than 1e-4 of the largest expected one."""
    found, expected = torch.as_tensor(found).double(), torch.as_tensor(expected).double()
    assert found.shape == expected.shape
    if expected.numel():
        assert (found - expected).abs().max() <= 1e-4 * expected.abs().max()


def assert_all_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            assert_close(ours, theirs)
