//! A forecaster of segments in ONNX. It forecasts from each sequence's last row.

use std::f64::consts::TAU;

use refrain_dataset::graph::{bounded, carried, scaled};
use refrain_models::{ForecastShape, Regressor};
use refrain_store::onnx::{Axis, Batch, Cell, Kind, Value};

use crate::cycles::HARMONICS;
use crate::description::Description;
use crate::segments::Gatherer;

/// The sine and the cosine of each harmonic of some `shares` of cycles.
pub(super) fn calendar<'g>(shares: impl Iterator<Item = Value<'g>>) -> Vec<Value<'g>> {
    let angle = |share: Value<'g>, count| share * share.graph.float(TAU * count as f64);
    let angles = shares.flat_map(|own| (1..=HARMONICS).map(move |count| angle(own, count)));
    Vec::from_iter(angles.flat_map(|angle| [angle.map("Sin"), angle.map("Cos")]))
}

/// The scaled outputs and any logarithms of their scales, side by side, as `[batch, 1, values]`.
/// The `raw` rows have `width` columns.
pub(super) fn draw<'g>(
    description: &Description,
    gatherer: &Gatherer,
    (raw, width): (Batch<'g>, usize),
    encoded: Value<'g>,
) -> Value<'g> {
    let (layout, encoder) = (&description.layout, &description.encoder);
    let (graph, shape) = (encoded.graph, gatherer.shape);
    let [look_back, horizon] = [shape.look_back, shape.horizon].map(|size| size as i64);
    let [targets, segment, steps] =
        [shape.targets, shape.segment, shape.steps()].map(|size| size as i64);
    let back =
        |steps: i64| raw.lengths.unsqueeze(1) - graph.integer(steps) + graph.integer(steps).range();
    let [past, origin] = [look_back, 1].map(|steps| raw.with(encoded).at(back(steps)));
    let columns = layout.width()..layout.width() + shape.targets;
    let levels = raw.at(back(look_back)).pick(columns.clone());
    let levels = scaled(levels, &encoder.targets);
    let has_begun = back(look_back).with("GreaterOrEqual", graph.integer(0));
    let levels = levels.only(has_begun.unsqueeze(2), f64::NAN);
    let latest = origin.pick(encoder.bases(layout).into_iter().flatten());
    let bases = encoder.bases(layout).into_iter().flatten();
    let changes = bases.flat_map(|base| base + 1..=base + shape.context);
    let context = origin.pick(changes).reshape(&[0, targets, -1]);
    let units = super::units(description, origin);

    // The steps ahead, as encoded rows in which all that is not known in advance is zero.
    let (all, mut known) = (description.width(), gatherer.known.clone());
    known.extend(all - (shape.known - known.len())..all);
    let mut future = origin.pad(&[0, 0, 0, 0, horizon - 1, 0], graph.float(0.0));
    if shape.known > 0 {
        let axes = [Axis::BATCH, Axis::Fixed(shape.horizon), Axis::Fixed(width)];
        let ahead = graph.input("ahead", Kind::Float, &axes);
        let last = raw.with(carried(raw.steps)).at(back(1));
        let rows = last.along("Concat", 1, &[ahead]);
        let mut parts = encoder.features.draw(layout, rows);
        let of_targets = all - shape.inputs - (known.len() - gatherer.known.len());
        parts.push(rows.pick(vec![0; of_targets]));
        let shares = (columns.end..width).map(|column| rows.pick([column]));
        parts.extend(calendar(shares));
        future = bounded(Value::join(&parts)).slice(1, 1..i64::MAX);
    }
    let future = future * graph.floats((0..all).map(|place| f64::from(known.contains(&place))));
    let rows = past.along("Concat", 1, &[future]);
    let pads = [0, 0, 0, 0, steps - look_back - horizon, 0];
    let rows = rows.pad(&pads, graph.float(0.0));

    graph.members(description.network.members, |_| {
        let effect = (shape.known > 0).then(|| {
            let hidden = rows.pick(known.clone()).linear("effect1").map("Relu");
            hidden.linear("effect2") * units
        });
        let less = |values: Value<'g>, first: i64| {
            effect.map_or(values, |own| values - own.slice(1, first..look_back))
        };
        let rest = carried(less(levels, 0));
        let last = rest.slice(1, look_back - 1..look_back);
        let last = last.is_known().select(last, less(latest, look_back - 1));
        let rest = (rest - last).only(rest.is_known(), 0.0);
        let mean = |values: Value<'g>| values.sum(1) / graph.float(look_back as f64);
        let centred = rest - mean(rest);
        let least = units * graph.float(ForecastShape::LEAST_DEVIATION);
        let deviation = (mean(centred * centred) + least * least).map("Sqrt");
        let rest = (rest / deviation).transpose(&[0, 2, 1]);

        // These are [batch, targets, segments, units].
        let read = rest.reshape(&[0, 0, -1, segment]).linear("segments");
        let later = graph.weight("positions.weight") + graph.weight("targets.weight").unsqueeze(1);
        let later = later + read.slice(2, 0..1) * graph.float(0.0);
        let size = (deviation / units).map("Log").transpose(&[0, 2, 1]);
        let context = Value::join(&[context, size]);
        let mut tokens = read.along("Concat", 2, &[later]) + context.linear("context").unsqueeze(2);
        if shape.inputs > 0 {
            let reduced = rows.pick(0..shape.inputs).linear("inputs1");
            let by_segment = reduced.reshape(&[0, steps / segment, -1]);
            tokens = tokens + by_segment.linear("inputs2").unsqueeze(1);
        }
        let sequences = [-1, steps / segment, description.network.hidden as i64];
        let tokens = tokens.map("Relu").reshape(&sequences);
        let length = graph.integer(steps / segment);
        let batch = Batch {
            lengths: length.with("Expand", tokens.map("Shape").slice(0, 0..1)),
            steps: tokens,
        };
        let hidden = batch.recurrent("gru", Cell::Gru).0.steps;
        let head = |layer, pace| {
            let ahead = hidden.slice(1, look_back / segment..i64::MAX) * graph.float(pace);
            let by_step = ahead
                .linear(layer)
                .reshape(&[-1, targets, steps - look_back]);
            by_step.slice(2, 0..horizon).transpose(&[0, 2, 1])
        };
        let straight = rest.linear("skip").transpose(&[0, 2, 1]) * graph.float(shape.skip_factor());
        let mut values = (head("out", 1.0) + straight) * deviation + last;
        values = effect.map_or(values, |own| {
            values + own.slice(1, look_back..look_back + horizon)
        });
        if let trust @ [_, ..] = &description.calibration.trust[..] {
            values = latest + (values - latest) * graph.floats(trust.iter().copied());
        }
        let scales = shape.has_scales.then(|| {
            let before = rest.pick((0..shape.look_back).map(|step| step.saturating_sub(1)));
            let moves = (rest - before).map("Abs").reshape(&[0, 0, -1, segment]);
            let sizes = (moves.sum(3) / graph.float(segment as f64)).reshape(&[0, 0, -1]);
            let roughness = sizes + graph.float(ForecastShape::LEAST_DEVIATION);
            let usual = (roughness.sum(2) / graph.float((look_back / segment) as f64)).map("Log");
            let mut read = vec![roughness.map("Log") - usual];
            read.extend(
                (shape.inputs > 0).then(|| origin.pick(0..shape.inputs) + usual * graph.float(0.0)),
            );
            let pace = ForecastShape::SCALE_PACE;
            let factor =
                pace * Regressor::scale_factor(shape.look_back / shape.segment + shape.inputs);
            let own = (Value::join(&read) * graph.float(factor)).linear("roughness")
                + usual / graph.float(2.0);
            head("scale", pace) + own.transpose(&[0, 2, 1]) + deviation.map("Log")
        });
        let parts = [values].into_iter().chain(scales);
        Value::join(&Vec::from_iter(parts.map(|own| own.reshape(&[0, 1, -1]))))
    })
}
