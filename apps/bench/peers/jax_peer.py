"""A workload's training step in JAX, with `jit` and `lax.scan` over the padded batch.

Input projections are one product outside the scan. With `-rows`, the output layer sees the real
frames only. The reverse direction starts in the padding, which is wrong but costs the same.
Convolutions are channels-last, and with `-products` they are matrix products on unfolded rows.
"""

import itertools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from workloads import DROPOUT, FRAMES_PER_LABEL, PROFILE, STAGES, WORDS, Step, Workload, serve

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}

Weights = dict[str, Array]
Tree = Any


def run_direction(cell: str, weights: Weights, inputs: Array, reverse: bool) -> Tree:
    """The final state and the steps."""

    def advance(state: tuple[Array, ...], projected: Array) -> tuple[tuple[Array, ...], Array]:
        recurrent = state[0] @ weights["hh"] + weights["bias_hh"]
        if cell == "RNN":
            state = (jnp.tanh(projected + recurrent),)
        elif cell == "GRU":
            (r_i, z_i, n_i), (r_h, z_h, n_h) = (
                jnp.split(part, 3, axis=-1) for part in (projected, recurrent)
            )
            new = jnp.tanh(n_i + jax.nn.sigmoid(r_i + r_h) * n_h)
            state = (new + jax.nn.sigmoid(z_i + z_h) * (state[0] - new),)
        else:
            i, f, g, o = jnp.split(projected + recurrent, 4, axis=-1)
            memory = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            state = (jax.nn.sigmoid(o) * jnp.tanh(memory), memory)
        return state, state[0]

    zeros = jnp.zeros((inputs.shape[1], weights["hh"].shape[0]))
    initial = (zeros,) * (2 if cell == "LSTM" else 1)
    projections = inputs @ weights["ih"] + weights["bias_ih"]
    return jax.lax.scan(advance, initial, projections, reverse=reverse)


def initial_parameters(workload: Workload, rng: np.random.Generator) -> Tree:
    def draw(*shape: int) -> Array:
        return jnp.asarray(rng.uniform(-1, 1, shape) / workload.hidden**0.5, jnp.float32)

    gates, output = GATES[workload.cell] * workload.hidden, workload.directions * workload.hidden
    layers = [
        [
            {
                "ih": draw(features, gates),
                "hh": draw(workload.hidden, gates),
                "bias_ih": draw(gates),
                "bias_hh": draw(gates),
            }
            for _ in range(workload.directions)
        ]
        for features in [workload.features] + [output] * (workload.layers - 1)
    ]
    return layers, draw(output, workload.classes), draw(workload.classes)


def prepare(workload: Workload, variant: str, threads: int) -> Step:
    # XLA sizes its pool by the cores that the process may use.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    rng = np.random.default_rng(0)
    if workload.loss == "pair":
        return prepare_pairs(workload, rng)
    if workload.loss == "profile":
        return prepare_profiles(workload, variant, rng)
    size, lengths = (workload.longest, workload.batch), np.array(workload.lengths)
    real = np.arange(workload.longest)[:, None] < lengths
    spoken = np.arange(workload.longest // FRAMES_PER_LABEL) < lengths[:, None] // FRAMES_PER_LABEL
    data = (
        jnp.asarray(rng.normal(size=(*size, workload.features)), jnp.float32),
        jnp.asarray(rng.normal(size=(*size, workload.directions * workload.hidden)), jnp.float32),
        jnp.asarray(rng.integers(1, max(workload.classes, 2), size)),
    )

    def loss_of(parameters: Tree, steps: Array, values: Array, labels: Array) -> Array:
        layers, weight, bias = parameters
        for layer in layers:
            outputs = [
                run_direction(workload.cell, weights, steps, reverse=direction == 1)[1]
                for direction, weights in enumerate(layer)
            ]
            steps = jnp.concatenate(outputs, axis=-1)
        if workload.loss == "mse":
            return jnp.mean((steps - values) ** 2)
        if workload.loss == "ctc":
            logits, targets = (steps @ weight + bias).swapaxes(0, 1), labels.T[:, : spoken.shape[1]]
            losses = optax.ctc_loss(logits, 1.0 - real.T, targets, 1.0 - spoken)
            return jnp.mean(losses / spoken.sum(axis=1))
        entropy = optax.softmax_cross_entropy_with_integer_labels
        if variant.endswith("rows"):
            return jnp.mean(entropy(steps[real] @ weight + bias, labels[real]))
        return jnp.sum(entropy(steps @ weight + bias, labels) * real) / int(real.sum())

    return stepping(loss_of, initial_parameters(workload, rng), data)


def prepare_pairs(workload: Workload, rng: np.random.Generator) -> Step:
    hidden, pairs = workload.hidden, workload.batch // 2
    sizes = [2 * (workload.longest + 2) * hidden, 3 * hidden, hidden, workload.classes]
    head = [
        (jnp.asarray(rng.uniform(-1, 1, shape) / shape[0] ** 0.5, jnp.float32), jnp.zeros(shape[1]))
        for shape in itertools.pairwise(sizes)
    ]
    data = (
        jnp.asarray(rng.normal(size=(WORDS, workload.features)), jnp.float32),
        jnp.asarray(rng.integers(WORDS, size=(workload.longest, workload.batch))),
        jnp.asarray(rng.integers(workload.classes, size=pairs)),
    )

    def loss_of(parameters: Tree, table: Array, ids: Array, labels: Array) -> Array:
        last, steps = run_direction(workload.cell, parameters[0], table[ids], reverse=False)
        rows = jnp.concatenate([steps, jnp.stack(last)]).swapaxes(0, 1).reshape(pairs, -1)
        for index, (weight, bias) in enumerate(parameters[1]):
            rows = jax.nn.relu(rows @ weight + bias) if index == 0 else rows @ weight + bias
        return jnp.mean(optax.softmax_cross_entropy_with_integer_labels(rows, labels))

    return stepping(loss_of, (initial_parameters(workload, rng)[0][0][0], head), data)


def prepare_profiles(workload: Workload, variant: str, rng: np.random.Generator) -> Step:
    """The dropout masks are drawn once, which spares this peer their cost."""
    size, (channels, positions) = (workload.longest, workload.batch), PROFILE
    kept = rng.random((workload.layers, *size, workload.hidden)) >= DROPOUT
    data = (
        jnp.asarray(rng.normal(size=(size[0] * size[1], positions, channels)), jnp.float32),
        jnp.asarray(kept / (1 - DROPOUT), jnp.float32),
        jnp.asarray(rng.normal(size=(*size, workload.classes)), jnp.float32),
    )
    stages = []
    for outputs, widths in STAGES:
        weights = [rng.uniform(-1, 1, (width, channels, outputs)) / channels for width in widths]
        stages.append([(jnp.asarray(each, jnp.float32), jnp.zeros(outputs)) for each in weights])
        channels = outputs * len(widths)

    def convolve(values: Array, weight: Array) -> Array:
        if not variant.endswith("products"):
            layout = ("NWC", "WIO", "NWC")
            return jax.lax.conv_general_dilated(values, weight, [1], "SAME", None, None, layout)
        width = weight.shape[0]
        padded = jnp.pad(values, [(0, 0), (width // 2, width // 2), (0, 0)])
        shifts = [padded[:, shift : shift + positions] for shift in range(width)]
        return jnp.concatenate(shifts, -1) @ weight.reshape(-1, weight.shape[2])

    def loss_of(parameters: Tree, values: Array, masks: Array, targets: Array) -> Array:
        stages, (layers, head, head_bias) = parameters
        for stage in stages:
            parts = [convolve(values, weight) + bias for weight, bias in stage]
            values = jax.nn.relu(jnp.concatenate(parts, -1))
        steps = values.reshape(*size, workload.features)
        for [weights], mask in zip(layers, masks, strict=True):
            steps = run_direction(workload.cell, weights, steps, reverse=False)[1] * mask
        return jnp.mean((steps @ head + head_bias - targets) ** 2)

    return stepping(loss_of, (stages, initial_parameters(workload, rng)), data)


def stepping(loss_of: Callable[..., Array], parameters: Tree, data: Tree) -> Step:
    adam = optax.adam(1e-3)

    def update(state: Tree, data: Tree) -> tuple[Tree, Array]:
        parameters, moments = state
        loss, gradients = jax.value_and_grad(loss_of)(parameters, *data)
        changes, moments = adam.update(gradients, moments)
        return (optax.apply_updates(parameters, changes), moments), loss

    compiled = jax.jit(update, donate_argnums=0)
    state = (parameters, adam.init(parameters))

    def step() -> float:
        nonlocal state
        state, loss = compiled(state, data)
        return float(loss)

    return step


if __name__ == "__main__":
    serve(prepare)
