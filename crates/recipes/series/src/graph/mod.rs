//! A model of time series in ONNX, from a site's columns to predictions in the targets' units.

mod inputs;
mod segments;

use refrain_dataset::graph::{bounded, carried, unscaled};
use refrain_models::{Regressor, RegressorKind};
use refrain_recipes_core::Result;
use refrain_store::onnx::{Axis, Batch, Cell, Graph, Kind, Value};

use crate::cycles::Cycle;
use crate::description::Description;
use crate::forecast::SPANS;
use crate::running::LARGEST_LOG_SCALE;

pub(crate) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let (layout, encoder) = (&description.layout, &description.encoder);
    let forecast = encoder.forecast.as_ref();
    let clock_channels = forecast.map_or(0, |own| own.clock_channels());
    let cycles = match encoder.segments() {
        Some(segments) => segments.cycles.clone(),
        None => Vec::from_iter((clock_channels > 0).then_some(Cycle::Day)),
    };
    let read = usize::from(encoder.reads_targets()) * layout.targets.len();
    let mut more = layout.targets[..read].to_vec();
    more.extend(cycles.iter().map(|cycle| cycle.column()));
    graph.note("labels", &layout.targets);
    let width = encoder.features.note_columns(graph, layout, &more);
    let input = Batch::input(graph, "inputs", width);

    let carries = graph.wants_state && description.carries_state();
    // A forecast's longest mean, and a row before it for each column's latest value.
    let kept = forecast.map_or(1, |_| SPANS[SPANS.len() - 1] + 1);
    let history = carries.then(|| with_history(input, kept, width));
    let rows = history.unwrap_or(input);
    let mut parts = encoder.features.draw(layout, rows.steps);
    for (target, &scaler) in encoder.targets[..read].iter().enumerate() {
        let values = rows.steps.pick([layout.width() + target]);
        parts.extend(match forecast {
            Some(forecast) => inputs::past(values, &forecast.past[target], scaler),
            None => inputs::nearby(rows.with(values), scaler),
        });
    }
    let shares = (width - cycles.len()..width).map(|column| rows.steps.pick([column]));
    parts.extend(segments::calendar(shares).into_iter().take(clock_channels));
    let mut encoded = bounded(Value::join(&parts));
    if carries {
        encoded = encoded.slice(1, kept as i64..i64::MAX);
    }

    let (outputs, time) = match &description.gatherer() {
        Some(own) => (
            segments::draw(description, own, (input, width), encoded),
            Axis::Fixed(1),
        ),
        None => (steps(description, input.with(encoded), carries), Axis::TIME),
    };
    finish(description, input, outputs, time);
    Ok(())
}

/// The `kept` rows of the input `history`, followed by the `new` ones. The last go out again.
fn with_history(new: Batch, kept: usize, width: usize) -> Batch {
    let graph = new.steps.graph;
    let axes = [Axis::BATCH, Axis::Fixed(kept), Axis::Fixed(width)];
    let history = graph.input("history", Kind::Float, &axes);
    let all = Batch {
        steps: history.along("Concat", 1, &[new.steps]),
        lengths: new.lengths + graph.integer(kept as i64),
    };
    let times = new.lengths.unsqueeze(1) + graph.integer(kept as i64).range();
    let latest = all.with(carried(all.steps)).at(times).slice(1, 0..1);
    let next = latest.along("Concat", 1, &[all.at(times).slice(1, 1..i64::MAX)]);
    graph.output("next_history", next, Kind::Float, &axes);
    all
}

/// What each target's outputs are multiplied by, in some `encoded` rows.
fn units<'g>(description: &Description, encoded: Value<'g>) -> Value<'g> {
    let units = description.encoder.units(&description.layout);
    let marks = units.iter().map(|unit| unit.map_or(f64::NAN, |_| 0.0));
    let marks = encoded.graph.floats(marks);
    let picked = encoded.pick(units.iter().map(|unit| unit.unwrap_or(0)));
    picked.only(marks.is_known(), 1.0)
}

/// The scaled outputs of a network that reads a row at a time, and any logarithms of their scales.
fn steps<'g>(description: &Description, encoded: Batch<'g>, carries: bool) -> Value<'g> {
    let (network, encoder) = (&description.network, &description.encoder);
    let graph = encoded.steps.graph;
    let (stack, cell, vectors) = match network.kind {
        RegressorKind::Lstm => ("lstm", Cell::Lstm, 2 * network.layers),
        _ => ("gru", Cell::Gru, network.layers),
    };
    let [layers, hidden] = [vectors * network.members, network.hidden].map(Axis::Fixed);
    let axes = [layers, Axis::BATCH, hidden];
    let state = carries.then(|| graph.input("state", Kind::Float, &axes));
    let mut finals = Vec::new();
    let (places, shape) = description.step();
    let targets = (0..encoder.outputs()).map(|output| output % encoder.targets.len());
    let units = units(description, encoded.steps).pick(targets.clone());
    let bases = Option::<Vec<_>>::from_iter(encoder.bases(&description.layout));
    let outputs = graph.members(network.members, |member| {
        let mut steps = encoded.with(encoded.steps.pick(places.clone()));
        if network.kind == RegressorKind::CnnGru {
            steps = steps.each_step(shape, |items| {
                let [first, others @ ..] =
                    ["conv1_1", "conv1_2", "conv1_3"].map(|layer| items.convolve(layer));
                ["conv2", "conv3", "fc1", "fc2"]
                    .into_iter()
                    .fold(first.along("Concat", 1, &others), Value::convolve)
            });
        }
        let own = (member * vectors) as i64..((member + 1) * vectors) as i64;
        let initial =
            Vec::from_iter(own.filter_map(|index| Some(state?.slice(0, index..index + 1))));
        let (hidden, last) = steps.recurrent_from(stack, cell, &initial);
        finals.extend(last);
        let mut parts = vec![hidden.steps.linear("out") * units];
        if let Some(bases) = &bases {
            let places = targets.clone().map(|target| bases[target]);
            parts[0] = parts[0] + encoded.steps.pick(places);
        }
        if description.interval.is_some() {
            let scales = Value::join(&[hidden.steps, steps.steps]).linear("scale");
            let factor = Regressor::scale_factor(graph.array("scale.weight").shape[1]);
            parts.push(scales * graph.float(factor) + units.map("Log"));
        }
        Value::join(&parts)
    });
    if let Some(state) = state {
        // A runtime gives zeros for a sequence without rows.
        let has_rows = encoded.lengths.with("Greater", graph.integer(0));
        let has_rows = has_rows.unsqueeze(1);
        let next = has_rows.select(finals[0].along("Concat", 0, &finals[1..]), state);
        graph.output("next_state", next, Kind::Float, &axes);
    }
    outputs
}

/// Brings the `outputs` to the targets' units, with the ends of any intervals.
fn finish<'g>(description: &Description, input: Batch<'g>, outputs: Value<'g>, time: Axis) {
    let (graph, encoder) = (outputs.graph, &description.encoder);
    let count = encoder.outputs();
    let scalers = Vec::from_iter((0..count).map(|output| *encoder.scaler_of(output)));
    let gains = graph.floats((0..count).map(|output| encoder.gain(output)));
    let floor = |output| match encoder.is_never_negative(output) {
        true => 0.0,
        false => f32::MIN.into(),
    };
    let floors = graph.floats((0..count).map(floor));
    let values = outputs.pick(0..count);
    let mut named = vec![("predictions", values)];
    if let ends @ [_, ..] = &description.calibration.ends[..] {
        let limits = [-LARGEST_LOG_SCALE, LARGEST_LOG_SCALE].map(|limit| graph.float(limit));
        let logarithms = outputs.pick(count..2 * count);
        let scales = logarithms.through("Clip", &limits, &[]).map("Exp");
        let end = |end: usize| values + scales * graph.floats(ends.iter().map(|own| own[end]));
        named.extend([("lower", end(0)), ("upper", end(1))]);
    }
    for (name, scaled) in named {
        let mut values = (unscaled(scaled, &scalers) * gains).with("Max", floors);
        if encoder.fill.is_some() {
            let given = input.steps.slice(2, -(count as i64)..i64::MAX);
            values = given.is_known().select(given, values);
        }
        let axes = [Axis::BATCH, time, Axis::Fixed(count)];
        graph.output(name, input.with(values).masked(), Kind::Float, &axes);
    }
}
