//! A model of time series in ONNX, from a site's columns to predictions in the targets' units.

use refrain_data::Scaler;
use refrain_dataset::graph::{bounded, carried, scaled, unscaled};
use refrain_models::RegressorKind;
use refrain_recipes_core::Result;
use refrain_store::onnx::{Attribute, Axis, Batch, Cell, Graph, Kind, Value};

use crate::forecast::{Past, SPANS};
use crate::predictor::Description;

/// The column that has the share of the day that has passed.
const TIME_OF_DAY: &str = "time of day";

pub(crate) fn draw(description: &Description, graph: &Graph) -> Result<()> {
    let (layout, encoder) = (&description.layout, &description.encoder);
    let (forecast, kind) = (encoder.forecast.as_ref(), description.network.kind);
    let has_clock = forecast.is_some_and(|forecast| forecast.clock_channels() > 0);
    let mut more = forecast.map_or(Vec::new(), |_| layout.targets.clone());
    more.extend(has_clock.then(|| TIME_OF_DAY.into()));
    graph.note("labels", &layout.targets);
    let width = encoder.features.note_columns(graph, layout, &more);
    let input = Batch::input(graph, "inputs", width);

    let mut parts = encoder.features.draw(layout, input.steps);
    let pasts = encoder.forecast.iter().flat_map(|forecast| &forecast.past);
    for (column, (past, scaler)) in (layout.width()..).zip(pasts.zip(&encoder.targets)) {
        parts.extend(past_inputs(input.steps.pick([column]), past, *scaler));
    }
    if has_clock {
        let angle = input.steps.pick([width - 1]) * graph.float(std::f64::consts::TAU);
        parts.extend([angle.map("Sin"), angle.map("Cos")]);
    }
    let (encoded, (places, shape)) = (bounded(Value::join(&parts)), description.step());
    let mut steps = input.with(encoded.pick(places));
    if kind == RegressorKind::CnnGru {
        steps = steps.each_step(shape, |items| {
            let [first, others @ ..] =
                ["conv1_1", "conv1_2", "conv1_3"].map(|layer| items.convolve(layer));
            ["conv2", "conv3", "fc1", "fc2"]
                .into_iter()
                .fold(first.along("Concat", 1, &others), Value::convolve)
        });
    }
    let (stack, cell) = match kind {
        RegressorKind::Lstm => ("lstm", Cell::Lstm),
        _ => ("gru", Cell::Gru),
    };
    let mut outputs = steps.recurrent(stack, cell).0.steps.linear("out");
    let units = encoder.units(layout);
    if units.iter().any(Option::is_some) {
        let each = units.iter().cycle().take(encoder.outputs());
        let marks = graph.floats(each.clone().map(|unit| unit.map_or(f64::NAN, |_| 0.0)));
        let is_used = marks.is_known();
        let units = encoded.pick(each.map(|unit| unit.unwrap_or(0)));
        outputs = outputs * units.only(is_used, 1.0);
    }
    if let Some(bases) = Option::<Vec<_>>::from_iter(encoder.bases(layout)) {
        outputs = outputs + encoded.pick(bases.into_iter().cycle().take(encoder.outputs()));
    }
    let scalers = Vec::from_iter((0..encoder.outputs()).map(|output| *encoder.scaler_of(output)));
    let gains = (0..scalers.len()).map(|output| encoder.gain(output));
    let floors = (0..scalers.len()).map(|output| match encoder.is_never_negative(output) {
        true => 0.0,
        false => f32::MIN.into(),
    });
    let outputs = unscaled(outputs, &scalers) * graph.floats(gains);
    let predictions = input.with(outputs.with("Max", graph.floats(floors)));
    let axes = [Axis::BATCH, Axis::TIME, Axis::Fixed(scalers.len())];
    graph.output("predictions", predictions.masked(), Kind::Float, &axes);
    Ok(())
}

/// What a forecast reads of one target.
fn past_inputs<'g>(values: Value<'g>, past: &Past, scaler: Scaler) -> Vec<Value<'g>> {
    let graph = values.graph;
    let known = values.is_known();
    let level = scaled(carried(values), &[scaler]);
    // Each span is a filter that ends just before its step.
    let longest = SPANS[SPANS.len() - 1];
    let taps = SPANS.iter().flat_map(|&span| {
        let steps_back = (0..=longest).rev();
        steps_back.map(move |back| f64::from((1..=span).contains(&back)))
    });
    let filters = graph.floats(taps).reshape(&[SPANS.len() as i64, 1, -1]);
    let pads = [longest as i64, 0];
    let sums = |values: Value<'g>| {
        values
            .transpose(&[0, 2, 1])
            .through("Conv", &[filters], &[("pads", Attribute::Integers(&pads))])
            .transpose(&[0, 2, 1])
    };
    // Sums of values near zero lose less to rounding.
    let centre = graph.float(scaler.invert(0.0));
    let means = sums((values - centre).only(known, 0.0)) / sums(known.cast(Kind::Float)) + centre;
    let unit = past.size.map(|size| {
        let [total, count] = [values.map("Abs").only(known, 0.0), known.cast(Kind::Float)]
            .map(|own| sums(own).pick([SPANS.len() - 1]) + own);
        (total / count.with("Max", graph.float(1.0))).with("Max", graph.float(size.least))
            * graph.float(size.factor)
    });
    let changes = level - scaled(means, &[scaler]);
    let changes = unit.map_or(changes, |unit| changes / unit);
    let mut parts = vec![level, scaled(changes, &past.changes)];
    parts.extend(past.is_flagged.then(|| known.map("Not").cast(Kind::Float)));
    parts.extend(unit);
    parts
}
