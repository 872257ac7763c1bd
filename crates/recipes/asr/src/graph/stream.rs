//! A unidirectional model in ONNX, which takes one stream of samples in parts of any length.
//!
//! Its state is one vector that starts empty: the steps taken so far, the recurrent states, and
//! the samples that a later step still needs.

use refrain_models::CellKind;
use refrain_recipes_core::{Result, ensure_settings, onnx_cell};
use refrain_store::onnx::{Axis, Batch, Graph, Kind, Value};

use super::layers::{convolved, finished};
use crate::recognizer::Description;

pub(super) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let (front_end, network) = (&description.front_end, &description.network);
    let features = &front_end.features;
    ensure_settings!(
        description.can_stream() && features.shift_ms <= features.window_ms,
        "this model hears a whole utterance at once, so its graph has no state; train a unidirectional one, without an encoder"
    );
    let samples = graph.input("samples", Kind::Float, &[Axis::TIME]);
    let state = graph.input("state", Kind::Float, &[Axis::Free("state")]);
    let is_last = graph.input("is_last", Kind::Bool, &[]);
    let integer = |value: usize| graph.integer(value as i64);
    let (zero, stack) = (integer(0), integer(front_end.stack));
    let late = integer(network.look_ahead);
    let context = integer(2 * features.deltas);
    let vectors = network.layers * (1 + usize::from(network.cell == CellKind::Lstm));
    let fixed = (1 + network.members * vectors * network.hidden) as i64;
    let head = state.pad(&[0, fixed], graph.float(0.0)).slice(0, 0..fixed);
    let taken = head.along("Gather", 0, &[zero]).cast(Kind::Int64);
    let samples = Value::join(&[state.slice(0, fixed..i64::MAX), samples]);

    let padded = Batch {
        steps: samples.pad(&[0, 1], graph.float(0.0)).reshape(&[1, -1, 1]),
        lengths: samples.map("Shape"),
    };
    let frames = finished(super::samples::features(padded, features)?, front_end)?;
    // The first frames have been heard, and are kept for the deltas.
    let heard = (taken * stack).with("Min", context);
    let waiting = frames.lengths.reshape(&[]) - heard;
    let ready = is_last.select(waiting + stack - integer(1), waiting - context);
    let ready = ready.with("Max", zero) / stack;
    // One step more than those, since no operator takes an empty sequence.
    let steps = frames.at(heard + ((ready + integer(1)) * stack).range());
    let steps = Batch {
        steps: steps.reshape(&[1, -1, front_end.width() as i64]),
        lengths: ready.unsqueeze(0),
    };
    let run = ready + is_last.select(late, zero);
    let padding = [0, 0, 0, 0, network.look_ahead as i64, 0];
    let input = Batch {
        steps: steps.masked().pad(&padding, graph.float(0.0)),
        lengths: run.unsqueeze(0),
    };
    let before = head.slice(0, 1..fixed);
    let (all, mut after) = (before.reshape(&[-1, 1, network.hidden as i64]), Vec::new());
    let logits = graph.members(network.members, |member| {
        let input = convolved(input, description);
        let own = member * vectors..(member + 1) * vectors;
        let own = Vec::from_iter(own.map(|at| all.slice(0, at as i64..at as i64 + 1)));
        let (hidden, last) = input.recurrent_from("rnn", onnx_cell(network.cell), &own);
        after.extend(last.iter().map(|own| own.reshape(&[-1])));
        hidden.steps.linear("fc1")
    });
    let bounds = [(late - taken).with("Max", zero), run, integer(1)].map(|own| own.unsqueeze(0));
    let scores = logits.map("LogSoftmax").through("Slice", &bounds, &[]);
    let scores = scores.along("Gather", 0, &[zero]);
    let classes = description.output.classes();
    let axes = [Axis::Free("steps"), Axis::Fixed(classes)];
    graph.output("log_probabilities", scores, Kind::Float, &axes);

    let used = (heard + ready * stack - context).with("Max", zero) * integer(features.shift());
    let taken = (taken + ready).with("Min", late + context);
    let taken = taken.cast(Kind::Float).unsqueeze(0);
    let has_run = run.with("Greater", zero);
    let states = has_run.select(Value::join(&after), before);
    let kept = samples.through("Slice", &[used.unsqueeze(0), padded.lengths], &[]);
    let next = Value::join(&[taken, states, kept]);
    graph.output("next_state", next, Kind::Float, &[Axis::Free("next_state")]);
    Ok(())
}
