//! What a forecast and the filling of gaps read of the targets, in ONNX.

use refrain_data::Scaler;
use refrain_dataset::graph::{carried, scaled};
use refrain_store::onnx::{Attribute, Batch, Kind, Value};

use crate::fill::FURTHEST;
use crate::forecast::{Past, SPANS};

/// What a model that fills gaps reads of one target.
pub(super) fn nearby<'g>(target: Batch<'g>, scaler: Scaler) -> Vec<Value<'g>> {
    let graph = target.steps.graph;
    let values = target.steps.only(target.mask(), f64::NAN);
    let (known, rows) = (values.is_known(), values.size(1).range());
    let backwards = values.size(1) - graph.integer(1) - rows;
    let reversed = |all: Value<'g>| all.along("Gather", 1, &[backwards]);
    let rows = rows.cast(Kind::Float).unsqueeze(1);
    let [[before, after], [from, to]] = [values, rows.only(known, f64::NAN)]
        .map(|all| [carried(all), reversed(carried(reversed(all)))]);
    let line = before + (after - before) * (rows - from) / (to - from);
    let has_line = line.is_known();
    let level = has_line.select(line, before.is_known().select(before, after));
    let [back, on] = [rows - from, to - rows].map(|distance| {
        let distance = distance.only(distance.is_known(), FURTHEST as f64);
        let distance = distance.with("Min", graph.float(FURTHEST as f64));
        (distance + graph.float(1.0)).map("Log") / graph.float(2.0)
    });
    let level = scaled(level, &[scaler]);
    vec![level, known.map("Not").cast(Kind::Float), back, on]
}

/// What a forecast reads of one target.
pub(super) fn past<'g>(values: Value<'g>, past: &Past, scaler: Scaler) -> Vec<Value<'g>> {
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
