import contextlib
import copy
import gc
import io
import pickle
import random
import threading
import warnings

import pytest
import refrain.torch
import torch
from compare import assert_all_close, assert_close
from refrain.torch import FallbackWarning, _layer, accelerate
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils.checkpoint import checkpoint

CELLS = ["RNN", "LSTM", "GRU"]


def twins(cell, *arguments, **options):
    theirs = getattr(nn, cell)(*arguments, **options)
    ours = getattr(refrain.torch, cell)(*arguments, **options)
    ours.load_state_dict(theirs.state_dict(), strict=True)
    return ours, theirs


def flat(result):
    output, state = result
    return [
        output.data if isinstance(output, PackedSequence) else output,
        *(state if isinstance(state, tuple) else [state]),
    ]


@pytest.mark.parametrize("seed", range(300))
def test_outputs_and_gradients_are_pytorchs(seed):
    pick = random.Random(seed).choice
    torch.manual_seed(seed)
    torch.set_num_threads(pick([1, 2, 3, 7]))
    cell, features, hidden = pick(CELLS), pick([1, 3, 16, 41]), pick([1, 5, 16, 37, 64, 200])
    layers, directions, steps, batch = (
        pick([1, 2, 3]),
        pick([1, 2]),
        pick([1, 2, 9, 40]),
        pick([1, 2, 13]),
    )
    options = dict(
        num_layers=layers,
        bidirectional=directions == 2,
        bias=pick([True, True, False]),
        batch_first=pick([True, False]),
        dropout=pick([0.0, 0.3]) * (layers > 1),
    )
    if cell == "RNN":
        options["nonlinearity"] = pick(["tanh", "relu"])
    ours, theirs = twins(cell, features, hidden, **options)
    form, training = (
        pick(["padded", "strided", "unbatched", "sorted", "unsorted"]),
        pick([True, True, False]),
    )
    lengths = [pick(range(1, steps + 1)) for _ in range(batch)]
    lengths.sort(reverse=True) if form == "sorted" else None
    size = (
        (steps,) if form == "unbatched" else (batch, steps) if ours.batch_first else (steps, batch)
    )
    source = (
        torch.randn(*size, 2 * features)[..., ::2]
        if form == "strided"
        else torch.randn(*size, features)
    )
    shape = (layers * directions, *(() if form == "unbatched" else (batch,)), hidden)
    initial = [torch.randn(shape) for _ in range(pick([0, 1]) * (1 + (cell == "LSTM")))]
    leaves = [each.requires_grad_(pick([True, True, False])) for each in (source, *initial)]
    frozen, used = (
        pick([None, "weight_hh_l0", "weight_ih_l0"]),
        pick([slice(None), slice(1), slice(-1, None)]),
    )

    def run(module):
        torch.manual_seed(seed)
        module.train(training)
        for name, parameter in module.named_parameters():
            parameter.requires_grad_(name != frozen)
        given = source
        if form.endswith("sorted"):
            given = pack_padded_sequence(source, lengths, ours.batch_first, form == "sorted")
        result = module(
            given, (tuple(initial) if cell == "LSTM" else initial[0]) if initial else None
        )
        outputs = flat(result)
        loss = sum((each * torch.randn(each.shape)).sum() for each in outputs[used])
        wanted = [each for each in (*leaves, *module.parameters()) if each.requires_grad]
        gradients = torch.autograd.grad(loss, wanted, materialize_grads=True)
        return [*outputs, *gradients, *(result[0][1:] if form.endswith("sorted") else [])]

    assert_all_close(run(ours), run(theirs))


def holders():
    gc.collect()
    return sum(type(each) is _layer._Holder for each in gc.get_objects())


def test_the_graph_is_retained_and_freed_as_pytorchs_is():
    ours, theirs = twins("LSTM", 3, 4, 2)
    source = torch.randn(5, 2, 3)
    losses = [module(source)[0].relu().sum() for module in (ours, theirs)]
    for retain in (True, False):
        assert holders() == 2
        for loss in losses:
            loss.backward(retain_graph=retain)
    assert holders() == 0
    assert_close(ours.weight_hh_l0.grad, theirs.weight_hh_l0.grad)
    with pytest.raises(RuntimeError, match="second time"):
        losses[0].backward()
    loss = ours(source)[0].sum()
    with torch.no_grad():
        ours.weight_hh_l1.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_records_nothing(mode):
    (ours, theirs), source = twins("GRU", 3, 4), torch.randn(5, 2, 3)
    with mode():
        found = flat(ours(source))
        assert_all_close(found, flat(theirs(source)))
    assert not any(each.requires_grad for each in found)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_gives_the_same_gradients(reentrant):
    (ours, theirs), source = twins("GRU", 3, 4, 2), torch.randn(5, 2, 3, requires_grad=True)
    for module in (ours, theirs):
        checkpoint(module, source, use_reentrant=reentrant)[0].sum().backward()
    assert_close(ours.weight_ih_l0.grad, theirs.weight_ih_l0.grad)


@pytest.mark.parametrize("cell", CELLS)
def test_second_derivatives_are_right(cell):
    (ours, theirs), source = twins(cell, 4, 4, 2), torch.randn(5, 2, 4, requires_grad=True)

    def penalty(module):
        # The second call's input and state depend on the same weights.
        output = module(*module(source))[0]
        slopes = torch.autograd.grad(
            output.square().sum(), [source, module.weight_hh_l0], create_graph=True
        )
        return torch.autograd.grad(
            sum(each.square().sum() for each in slopes), [source, *module.parameters()]
        )

    with pytest.warns(FallbackWarning, match="second derivatives"):
        assert_all_close(penalty(ours), penalty(theirs))


def test_a_vectorised_jacobian_is_right():
    (ours, theirs), source = twins("GRU", 2, 3), torch.randn(4, 2)
    with pytest.warns(FallbackWarning, match="batched"):
        found, expected = (
            torch.autograd.functional.jacobian(lambda x, m=m: m(x)[0], source, vectorize=True)
            for m in (ours, theirs)
        )
    assert_close(found, expected)


@pytest.mark.parametrize(
    "options", [dict(proj_size=2), dict(dtype=torch.float64), dict(device="meta")]
)
def test_what_the_kernels_lack_goes_to_pytorch_with_one_warning(options):
    ours, theirs = twins("LSTM", 3, 4, **options)
    source = torch.randn(5, 2, 3).to(ours.weight_ih_l0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found, _ = ours(source)[0], ours(source)
    assert [each.category for each in caught].count(FallbackWarning) == 1
    assert found.shape == theirs(source)[0].shape
    assert found.is_meta or torch.equal(found, theirs(source)[0])


@pytest.mark.skipif(torch.__version__ < "2.6", reason="there, export comes before accelerate")
@pytest.mark.parametrize("strict", [False, True])
def test_an_export_follows_new_input(strict):
    ours, theirs = twins("LSTM", 3, 4)
    with contextlib.nullcontext() if strict else pytest.warns(FallbackWarning, match="export"):
        exported = torch.export.export(ours, (torch.randn(5, 2, 3),), strict=strict).module()
    source = torch.randn(5, 2, 3)
    assert_all_close(flat(exported(source)), flat(theirs(source)))


def test_a_compiled_model_keeps_the_kernels():
    (ours, theirs), source = twins("LSTM", 3, 4), torch.randn(5, 2, 3)
    found = flat(torch.compile(lambda x: ours(2 * x), backend="aot_eager")(source))
    assert_all_close(found, flat(theirs(2 * source)))
    assert all("Refrain" in each.grad_fn.name() for each in found)


def test_results_can_be_detached_in_place():
    found = flat(refrain.torch.LSTM(3, 4)(torch.randn(5, 2, 3)))
    assert not any(each.detach_().requires_grad for each in found)


def test_function_transforms_are_pytorchs():
    (ours, theirs), source = twins("GRU", 3, 4), torch.randn(5, 2, 3)
    with pytest.warns(FallbackWarning, match="torch.func"):
        found = torch.func.grad(lambda x: ours(x)[0].sum())(source)
    assert_close(found, torch.func.grad(lambda x: theirs(x)[0].sum())(source))


@pytest.mark.parametrize(
    "arguments",
    [
        (torch.ones(5, 2, 9),),
        (torch.ones(3),),
        (torch.ones(0, 2, 3),),
        (torch.ones(5, 2, 3), torch.ones(1, 3, 4)),
        (torch.ones(5, 3), torch.ones(1, 1, 4)),
    ],
)
def test_wrong_shapes_get_pytorchs_errors(arguments):
    errors = []
    for module in twins("GRU", 3, 4):
        with pytest.raises((RuntimeError, ValueError)) as caught:
            module(*arguments)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_batch_sizes_that_do_not_fit_are_an_error():
    for sizes in ([2, 1], [1, 3], [5, -1]):
        with pytest.raises(ValueError, match="batch_sizes"):
            refrain.torch.GRU(3, 4)(PackedSequence(torch.ones(4, 3), torch.tensor(sizes)))


def test_accelerate_keeps_the_optimiser_and_copies_keep_the_kernels():
    theirs = nn.ModuleDict({"inner": nn.ModuleList([nn.GRU(3, 4, batch_first=True)])})
    ours, source = copy.deepcopy(theirs), torch.randn(2, 5, 3)
    optimisers = [torch.optim.SGD(model.parameters(), 0.1) for model in (ours, theirs)]
    assert accelerate(ours) is ours
    for model, optimiser in zip((ours, theirs), optimisers, strict=True):
        for _ in range(3):
            optimiser.zero_grad()
            model.inner[0](source)[0].sum().backward()
            optimiser.step()
    torch.save(ours, saved := io.BytesIO())
    loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    for model in (ours, copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), loaded):
        output, state = model.inner[0](source)
        assert (
            "Refrain" in state.grad_fn.name()
            and model.state_dict().keys() == theirs.state_dict().keys()
        )
        assert_close(output, theirs.inner[0](source)[0])

    class Own(nn.LSTM):
        pass

    with pytest.warns(FallbackWarning, match="Own"):
        assert type(accelerate(Own(1, 1))) is Own


class Running(torch.utils.data.Dataset):
    def __init__(self, module, source, threads):
        self.module, self.source, self.threads = module, source, threads

    def __len__(self):
        return 4

    def __getitem__(self, _):
        torch.set_num_threads(self.threads)
        with torch.no_grad():
            output = self.module(self.source)[1].numpy()
        torch.set_num_threads(1)
        return output


@pytest.mark.parametrize("threads", [1, 2])
def test_forked_workers_run_while_another_thread_computes(threads):
    module, source, stop = refrain.torch.GRU(16, 64), torch.randn(100, 8, 16), threading.Event()
    expected, agreed = module(source)[1], []

    def compute():
        while not stop.is_set():
            agreed.append(torch.equal(module(source)[1], expected))

    (busy := threading.Thread(target=compute)).start()
    try:
        data = Running(module, source, threads)
        found = list(
            torch.utils.data.DataLoader(
                data, None, num_workers=2, timeout=120, multiprocessing_context="fork"
            )
        )
    finally:
        stop.set()
        busy.join()
    assert agreed and all(agreed)
    assert_all_close(found, [expected] * 4)
