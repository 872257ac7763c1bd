"""Scripts with the faults that forums report, and sound ones that look like them."""

import contextlib
import linecache
import warnings

import pytest
import refrain.torch
import torch
from refrain.torch import _faults
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

pytestmark = pytest.mark.usefixtures("as_shipped")


@contextlib.contextmanager
def told():
    """Each fault's message, and the line that it points at."""
    found = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", refrain.torch.FaultWarning)
        yield found
    for own in caught:
        if own.category is refrain.torch.FaultWarning:
            found.append((str(own.message), linecache.getline(own.filename, own.lineno).strip()))


def descend(model):
    """A step as old optimisers took it, which autograd does not notice."""
    for weight in model.parameters():
        weight.data -= 0.01 * weight.grad
        weight.grad = None


class Acoustic(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.RNN(13, 32, batch_first=True), nn.Linear(32, 50)
        self.state = torch.zeros(1, 3, 32)

    def forward(self, frames):
        packed = pack_padded_sequence(frames, [20, 12, 9], batch_first=True)
        steps, self.state = self.rnn(packed, self.state)
        return self.head(pad_packed_sequence(steps, batch_first=True)[0]).flatten(0, 1)


def test_a_state_that_keeps_its_history_is_named_before_pytorch_fails():
    model = refrain.torch.accelerate(Acoustic())
    optimizer = torch.optim.Adam(model.parameters())
    with told() as found, pytest.raises(RuntimeError, match="inplace"):
        for _ in range(2):
            model(torch.randn(3, 20, 13)).sum().backward(retain_graph=True)
            optimizer.step()
    [(message, line)] = found
    assert "h.detach()" in message and line == "steps, self.state = self.rnn(packed, self.state)"


def test_where_it_goes_on_each_fault_is_named_once():
    model = refrain.torch.accelerate(Acoustic())
    for batches, count in [(3, 2), (20, 0)]:
        with told() as found:
            for _ in range(batches):
                model(torch.randn(3, 20, 13)).sum().backward(retain_graph=True)
                descend(model)
        assert len(found) == count


@pytest.mark.parametrize("detaches", [True, False])
def test_a_sum_of_retained_losses_is_named(detaches):
    lstm = refrain.torch.accelerate(nn.LSTM(5, 10, batch_first=True))
    states, total = [None, None], 0
    with told() as found:
        for _ in range(3):
            if detaches and states[0]:
                states = [tuple(each.detach() for each in own) for own in states]
            left, states[0] = lstm(torch.randn(4, 7, 5), states[0])
            right, states[1] = lstm(torch.randn(4, 7, 5), states[1])
            loss = (left * right).sum()
            total += loss
            loss.backward(retain_graph=True)
            descend(lstm)
    assert "loss.item()" in found[-1][0] and found[-1][1] == "loss.backward(retain_graph=True)"
    assert [("c.detach()" in message) for message, _ in found[:-1]] == [True] * (not detaches)


def test_a_loop_over_steps_that_never_detaches_is_named():
    gru, state = refrain.torch.GRU(3, 4), None
    with told() as found:
        for _ in range(2):
            for step in torch.randn(30, 1, 2, 3):
                output, state = gru(step, state)
            output.sum().backward(retain_graph=True)
            state = 0.5 * state
    assert len(found) == 1 and "history" in found[0][0]


@pytest.mark.parametrize("retains", [False, True])
def test_an_encoder_and_a_decoder_that_goes_by_steps_stay_quiet(retains):
    model = refrain.torch.accelerate(nn.ModuleList([nn.LSTM(3, 4), nn.LSTM(3, 4)]))
    first = torch.zeros(2, 1, 2, 4, requires_grad=True)
    with told() as found:
        for _ in range(12):
            encoded, state = model[0](torch.randn(6, 2, 3), first.tanh().unbind())
            encoded.sum().backward(retain_graph=True)
            loss = 0
            for step in torch.randn(9, 1, 2, 3):
                output, state = model[1](step, state)
                loss = loss + output.sum()
            loss.backward(retain_graph=retains)
            descend(model)
    assert found == []


def test_truncated_backpropagation_stays_quiet_and_is_soon_left_alone():
    gru, state, losses = refrain.torch.GRU(3, 4), None, []
    with told() as found:
        for _ in range(12):
            output, state = gru(torch.randn(5, 2, 3), state if state is None else state.detach())
            losses.append(output.sum())
            losses[-1].backward()
    assert found == [] and "refrain" not in output.grad_fn.metadata


def ragged(make, **keywords):
    return pad_sequence([make(length) for length in (9, 4, 6)], **keywords)


EMBEDDING = nn.Embedding(50, 3)


@pytest.mark.parametrize(
    ("make", "is_padded"),
    [
        (lambda: ragged(lambda length: torch.randn(length, 3)), True),
        (lambda: ragged(lambda length: torch.randn(max(length, 8), 3)), True),
        (lambda: ragged(lambda length: torch.randn(length, 3), padding_value=-1.0).flip(0), True),
        (lambda: EMBEDDING(ragged(lambda length: torch.randint(1, 50, (length,)))), True),
        (lambda: torch.randn(9, 3, 3), False),
        (lambda: torch.zeros(9, 3, 3), False),
        (lambda: EMBEDDING(torch.randint(0, 2, (30, 8))), False),
        (lambda: (torch.randn(40, 8, 3) - 1).relu(), False),
    ],
)
def test_padding_is_named_for_a_bidirectional_layer_alone(make, is_padded):
    one_way, both = refrain.torch.GRU(3, 4), refrain.torch.GRU(3, 4, bidirectional=True)
    with told() as found:
        one_way(make())
        both(pack_padded_sequence(make()[:, :3], [9, 6, 4]))
    assert found == []
    with told() as found:
        for _ in range(_faults._BATCHES):
            both(make())
    assert [line for _, line in found] == ["both(make())"] * is_padded
