import random

import numpy as np
import pytest
import refrain
import torch
from compare import assert_all_close
from refrain.torch import FallbackWarning, linear_cross_entropy
from torch.nn import functional


def plain(rows, matrix, target, linear_bias=None, **options):
    logits = functional.linear(rows, matrix, linear_bias)
    return functional.cross_entropy(logits.reshape(-1, len(matrix)), target.flatten(), **options)


@pytest.mark.parametrize("seed", range(40))
def test_the_fused_head_is_pytorchs(seed):
    pick = random.Random(seed).choice
    size, features, classes = pick([(), (70,), (9, 31)]), pick([1, 37]), pick([2, 29, 1000])
    leaves = [
        torch.randn(shape, requires_grad=True)
        for shape in [(*size, features), (classes, features), (classes,)]
    ]
    leaves[1].data *= 0.1
    target = torch.randint(classes, size)
    target.view(-1)[1::3] = ignored = pick([-100, -1])
    options = dict(
        linear_bias=pick([leaves[2], None]),
        weight=pick([None, torch.rand(classes)]),
        reduction=pick(["mean", "sum"]),
        ignore_index=ignored,
    )
    losses = [loss(*leaves[:2], target, **options) for loss in (linear_cross_entropy, plain)]
    assert_all_close(
        *([loss, *torch.autograd.grad(3 * loss, leaves, allow_unused=True)] for loss in losses)
    )


def test_the_heads_odd_cases():
    rows, weight, target = (
        torch.randn(6, 3, requires_grad=True),
        torch.randn(4, 3),
        torch.arange(6) % 4,
    )

    def curvature(loss):
        (slope,) = torch.autograd.grad(loss(rows, weight, target), rows, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), rows)

    with pytest.warns(FallbackWarning, match="second"):
        assert_all_close(curvature(linear_cross_entropy), curvature(plain))
    options = dict(label_smoothing=0.1, reduction="none")
    with pytest.warns(FallbackWarning, match="smoothing"):
        assert torch.equal(
            linear_cross_entropy(rows, weight, target, **options),
            plain(rows, weight, target, **options),
        )
    assert linear_cross_entropy(rows, weight, torch.full((6,), -100)).isnan()
    with pytest.raises(ValueError, match="row 3 has label 4"):
        linear_cross_entropy(rows, weight, target + 1)
    with pytest.raises(ValueError, match=r"rows \[6\], but target has \[5\]"):
        linear_cross_entropy(rows, weight, target[1:])


def test_features_take_usual_samples_and_refuse_doubtful_ones():
    samples = np.random.default_rng(0).integers(-9000, 9000, 8000, dtype=np.int16)
    expected = refrain.mfcc(samples, 8000)
    assert expected.shape == (98, 13) and expected.dtype == np.float32
    for same in (
        samples / 32768,
        samples.astype(np.int32) << 16,
        samples.repeat(2)[::2],
        samples.astype(">i2"),
    ):
        assert np.array_equal(refrain.mfcc(same, 8000), expected)
    assert refrain.fbank(samples, 8000, sample_rate=16000, mel_bins=40, deltas=2).shape == (98, 120)
    assert refrain.fbank(samples[:10], 8000.0).shape == (0, 23)
    for wrong, rate in [
        (np.zeros((9, 2)), 8000),
        (samples, 0),
        (samples, 8000.5),
        (np.full(999, np.nan), 8000),
    ]:
        with pytest.raises(ValueError):
            refrain.fbank(wrong, rate)
    with pytest.raises(TypeError, match="int64"):
        refrain.mfcc([1, 2], 8000)
