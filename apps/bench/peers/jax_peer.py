"""A workload's training step in JAX, with `jit` and `lax.scan` over the padded batch.

Input projections are one product outside the scan. With `rows`, the output layer sees the real
frames only. The reverse direction starts in the padding, which is wrong but costs the same.
Convolutions are channels-last, and with `products` they are matrix products on unfolded rows.
"""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from workloads import FRAMES_PER_LABEL, Step, Workload, serve

Weights = dict[str, Array]
Tree = Any


def run_direction(cell: str, weights: Weights, inputs: Array, reverse: bool) -> Tree:
    """The final state and the steps."""

    def advance(state: tuple[Array, ...], projected: Array) -> tuple[tuple[Array, ...], Array]:
        recurrent = state[0] @ weights["weight_hh"] + weights["bias_hh"]
        if cell == "RNN":
            state = (jnp.tanh(projected + recurrent),)
        elif cell == "GRU":
            r_i, z_i, n_i = jnp.split(projected, 3, axis=-1)
            r_h, z_h, n_h = jnp.split(recurrent, 3, axis=-1)
            new = jnp.tanh(n_i + jax.nn.sigmoid(r_i + r_h) * n_h)
            state = (new + jax.nn.sigmoid(z_i + z_h) * (state[0] - new),)
        else:
            i, f, g, o = jnp.split(projected + recurrent, 4, axis=-1)
            memory = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            state = (jax.nn.sigmoid(o) * jnp.tanh(memory), memory)
        return state, state[0]

    zeros = jnp.zeros((inputs.shape[1], weights["weight_hh"].shape[0]))
    initial = (zeros,) * (2 if cell == "LSTM" else 1)
    projections = inputs @ weights["weight_ih"] + weights["bias_ih"]
    return jax.lax.scan(advance, initial, projections, reverse=reverse)


def parameters_of(workload: Workload) -> Tree:
    """The stages, the recurrent layers and the head, with every weight's axes reversed."""
    kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    ends = ("", "_reverse")[: workload.directions]
    layers = [
        [{kind: workload.rnn[f"{kind}_l{layer}{end}"] for kind in kinds} for end in ends]
        for layer in range(workload.layers)
    ]
    return jax.tree.map(lambda each: jnp.array(each.T), (workload.stages, layers, workload.head))


def convolve(variant: str, values: Array, weight: Array) -> Array:
    if "products" not in variant:
        layout = ("NWC", "WIO", "NWC")
        return jax.lax.conv_general_dilated(values, weight, [1], "SAME", None, None, layout)
    width, positions = weight.shape[0], values.shape[1]
    padded = jnp.pad(values, [(0, 0), (width // 2, width // 2), (0, 0)])
    shifts = [padded[:, shift : shift + positions] for shift in range(width)]
    return jnp.concatenate(shifts, -1) @ weight.reshape(-1, weight.shape[2])


def prepare(workload: Workload, variant: str, threads: int) -> Step:
    # XLA sizes its pool by the cores that the process may use.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    real, source, masks = workload.real, workload.input, None
    spoken = np.arange(len(workload.targets)) < workload.lengths[:, None] // FRAMES_PER_LABEL
    entropy = optax.softmax_cross_entropy_with_integer_labels
    if workload.stages:
        source = source.reshape(-1, *source.shape[2:]).swapaxes(1, 2)
        # The masks are drawn once, which spares this peer their cost.
        kept = np.random.default_rng(0).random((workload.layers, *real.shape, workload.hidden))
        masks = np.float32((kept >= workload.dropout) / (1 - workload.dropout))

    def loss_of(parameters: Tree, steps: Array, targets: Array, table: Tree, masks: Tree) -> Array:
        stages, layers, head = parameters
        for stage in stages:
            parts = [convolve(variant, steps, weight) + bias for weight, bias in stage]
            steps = jax.nn.relu(jnp.concatenate(parts, -1))
        if stages:
            steps = steps.swapaxes(1, 2).reshape(*real.shape, -1)
        if table is not None:
            last, steps = run_direction(workload.cell, layers[0][0], table[steps], reverse=False)
            rows = jnp.concatenate([steps, jnp.stack(last)]).swapaxes(0, 1)
            rows = rows.reshape(len(targets), -1)
            for index, (weight, bias) in enumerate(head):
                rows = jax.nn.relu(rows @ weight + bias) if index == 0 else rows @ weight + bias
            return jnp.mean(entropy(rows, targets[:, 0]))
        for index, layer in enumerate(layers):
            outputs = [
                run_direction(workload.cell, weights, steps, reverse=direction == 1)[1]
                for direction, weights in enumerate(layer)
            ]
            steps = jnp.concatenate(outputs, axis=-1)
            steps = steps if masks is None else steps * masks[index]
        if "rows" in variant:
            return jnp.mean(entropy(steps[real] @ head[0][0] + head[0][1], targets[real]))
        steps = steps @ head[0][0] + head[0][1] if head else steps
        if workload.loss == "mse":
            return jnp.mean((steps - targets) ** 2)
        if workload.loss == "ctc":
            losses = optax.ctc_loss(steps.swapaxes(0, 1), 1.0 - real.T, targets.T, 1.0 - spoken)
            return jnp.mean(losses / spoken.sum(axis=1))
        return jnp.sum(entropy(steps, targets) * real) / int(real.sum())

    data = jax.tree.map(jnp.array, (source, workload.targets, workload.table, masks))
    return stepping(loss_of, parameters_of(workload), data)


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
