//! A tagger in ONNX, from a recording's columns to probabilities.

use refrain_dataset::graph::{bounded, scaled};
use refrain_models::{CellKind, Per};
use refrain_recipes_core::Result;
use refrain_store::onnx::{Axis, Batch, Graph, Kind, Value};

use crate::Normalize;
use crate::description::Description;

pub(crate) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let (columns, encoder) = (&description.columns, &description.encoder);
    let (features, network) = (&encoder.features, &description.network);
    let classes = &description.classes.names;
    let time = columns.time.clone().filter(|_| encoder.elapsed.is_some());
    graph.note("labels", classes);
    let width = features.note_columns(graph, columns, time.as_slice());
    let input = Batch::input(graph, "inputs", width);

    let mut parts = features.draw(columns, input.steps);
    parts.extend(encoder.elapsed.map(|elapsed| {
        let times = input.steps.pick([width - 1]);
        scaled(times - times.slice(1, 0..1), &[elapsed.scaler])
    }));
    let (mut rows, measured) = (Value::join(&parts), features.measured(columns));
    if encoder.normalize != Normalize::Training && !measured.is_empty() {
        rows = Value::join(&[rows, standardised(input.with(rows.pick(measured.clone())))]);
        if encoder.normalize == Normalize::Recording {
            let copy = |place| {
                let index = measured.iter().position(|&own| own == place);
                index.map_or(place, |index| encoder.before_changes() + index)
            };
            rows = rows.pick((0..encoder.before_changes()).map(copy));
        }
    }

    let (rows, times) = (bounded(rows), input.steps.size(1).range());
    let mut parts = vec![rows];
    for changes in encoder.changes.iter().filter(|_| !measured.is_empty()) {
        let own = rows.pick(measured.clone());
        let earlier = (times - graph.integer(changes.steps as i64)).with("Max", graph.integer(0));
        let change = own - own.along("Gather", 1, &[earlier]);
        parts.push(bounded(scaled(change, &changes.scalers)));
    }
    let rows = Value::join(&parts);

    let stack = match network.cell {
        CellKind::Gru => "gru",
        CellKind::Lstm => "lstm",
        _ => "rnn",
    };
    let cell = refrain_recipes_core::onnx_cell(network.cell);
    let logits = graph.members(network.members, |_| {
        let steps = input.with(rows).recurrent(stack, cell).0;
        match network.per {
            Per::Step => steps.steps.linear("out"),
            Per::Sequence => steps.pooled().linear("out"),
        }
    });
    let classes = Axis::Fixed(classes.len());
    let unweighted = match &description.log_weights[..] {
        [] => logits,
        weights => logits - graph.floats(weights.iter().map(|&weight| weight.into())),
    };
    graph.note("offsets", &description.offsets);
    let all = unweighted.map("Softmax");
    let (probabilities, time) = match network.per {
        Per::Step => (input.with(all).masked(), Some(Axis::TIME)),
        Per::Sequence => (all, None),
    };
    let axes = [&[Axis::BATCH], time.as_slice(), &[classes]].concat();
    graph.output("probabilities", probabilities, Kind::Float, &axes);
    Ok(())
}

/// Each column by the mean and the deviation of its known values in its own recording. A constant
/// one is taken from its largest value, so that it becomes exactly 0.
fn standardised<'g>(batch: Batch<'g>) -> Value<'g> {
    let known = batch.steps.is_known().with("And", batch.mask());
    let mean = |values: Value<'g>| values.only(known, 0.0).sum(1) / known.cast(Kind::Float).sum(1);
    let shifted = batch.steps - batch.steps.only(known, f32::MIN.into()).largest(1);
    let centred = shifted - mean(shifted);
    let deviation = mean(centred * centred).map("Sqrt");
    (centred / deviation).only(deviation.with("Greater", known.graph.float(0.0)), 0.0)
}
