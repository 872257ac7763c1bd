"""Three faults of training scripts that a recurrent layer can see in its first batches."""

import os
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from .._reporting import caller_level

# A layer is watched for this many batches, and in this many calls of each.
_BATCHES, _CALLS = 8, 4

_HISTORY = (
    "the state given to this {name} keeps the history of the last batch, so backward goes through "
    "that batch again. On this line, pass the state detached, as in {detached}, or pass none if "
    "the sequences are unrelated"
)
_GROWTH = (
    "retain_graph=True keeps the graph of each batch through this {name}, and something still "
    "refers to the old ones, so memory grows with every batch. Call loss.backward() without it, "
    "detach any state that you carry, and add up loss.item() and not loss"
)
_PADDING = (
    "this bidirectional {name} gets padded input and reads the padding, so a sequence's results "
    "depend on the lengths of the others. On this line, pass "
    "pack_padded_sequence(input, lengths, batch_first={batch_first}, enforce_sorted=False)"
)


class FaultWarning(UserWarning):
    """A script has a known fault. Each is named once in a process, at the line to change."""

    __module__ = "refrain.torch"


_told: set[str] = set()


def _tell(fault: str, **words: object) -> None:
    if fault not in _told:
        _told.add(fault)
        level = caller_level(os.path.dirname(torch.__file__))
        warnings.warn(fault.format(**words), FaultWarning, stacklevel=level)


class _Watch:
    """What a layer has seen. For it, a batch ends with a backward pass."""

    def __init__(self, name: str) -> None:
        self.name, self.batch, self.calls, self.inputs = name, 0, 0, 0
        self.is_batch_over = False
        # The calls whose graph is alive, and was retained by its last backward pass.
        self.retained: weakref.WeakSet[_Call] = weakref.WeakSet()


class _Call:
    """A mark on the nodes that one call has made. It lives as long as they do."""

    def __init__(self, watch: _Watch) -> None:
        self.watch, self.batch, self.is_spent = watch, watch.batch, False

    def before_backward(self, _: object) -> None:
        watch = self.watch
        self.is_spent = watch.is_batch_over = True
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            return watch.retained.discard(self)
        watch.retained.add(self)
        if len({own.batch for own in watch.retained}) >= 3:
            _tell(_GROWTH, name=watch.name)


_watches: weakref.WeakKeyDictionary[Any, _Watch] = weakref.WeakKeyDictionary()


def _nodes(value: Any) -> list[Any]:
    """Those that have made a tensor, a packed sequence or a tuple of them."""
    if isinstance(value, Tensor):
        return [value.grad_fn] if value.grad_fn else []
    parts = value[:1] if isinstance(value, PackedSequence) else value
    return (
        [node for own in parts for node in _nodes(own)] if isinstance(parts, tuple | list) else []
    )


def _has_history(state: Any, watch: _Watch) -> bool:
    """Whether it comes from a call of the same layer that backward has been through."""
    waiting, seen = _nodes(state), set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        call = node.metadata.get("refrain")
        if call and call.watch is watch and call.is_spent:
            return True
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
    return False


def _ends_padded(rows: Tensor) -> bool:
    """Whether `[time, batch, values]` has a row that fills unequal ends, and stands nowhere else."""
    repeated = rows[-1][(rows[-1] == rows[-2]).all(-1)]
    filler = repeated[0] if len(repeated) else 0
    is_filler = (rows == filler).all(-1)
    runs = is_filler.flip(0).cumprod(0).sum(0)
    return bool(runs.sum() == is_filler.sum() and runs.min() < runs.max())


def _is_padded(module: Any, input: Any) -> bool:
    if type(input) is not Tensor or input.dim() != 3 or input.is_meta or min(input.shape[:2]) < 2:
        return False
    rows = input.detach().transpose(0, 1) if module.batch_first else input.detach()
    return rows.numel() > 0 and (_ends_padded(rows) or _ends_padded(rows.flip(0)))


def watched(forward: Callable[[Any, Any, Any], Any], module: Any, input: Any, hx: Any) -> Any:
    """What `forward` gives. After the first batches, this adds one look-up to it."""
    watch = _watches.get(module) or _watches.setdefault(module, _Watch(type(module).__name__))
    if watch.batch >= _BATCHES or (watch.calls >= _CALLS and not watch.is_batch_over):
        return forward(module, input, hx)
    if watch.inputs >= _BATCHES and not torch.is_grad_enabled():
        return forward(module, input, hx)
    is_traced = torch.compiler.is_compiling() or torch._C._is_tracing()
    is_in_backward = torch._C._current_graph_task_id() != -1
    if is_traced or is_in_backward or torch._C._are_functorch_transforms_active():
        return forward(module, input, hx)

    watch.inputs += 1
    is_checked = watch.inputs <= _BATCHES and getattr(module, "bidirectional", False)
    if is_checked and _is_padded(module, input):
        _tell(_PADDING, name=watch.name, batch_first=module.batch_first)
    if not torch.is_grad_enabled():
        return forward(module, input, hx)
    if watch.is_batch_over:
        watch.batch, watch.calls, watch.is_batch_over = watch.batch + 1, 0, False
    watch.calls += 1
    if _has_history(hx, watch):
        detached = "h.detach()" if isinstance(hx, Tensor) else "(h.detach(), c.detach())"
        _tell(_HISTORY, name=watch.name, detached=detached)
    results, call = forward(module, input, hx), _Call(watch)
    for node in set(_nodes(results)):
        node.metadata["refrain"] = call
        node.register_prehook(call.before_backward)
    return results
