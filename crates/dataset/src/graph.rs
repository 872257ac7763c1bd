//! The encoding of rows, in ONNX.

use std::collections::BTreeMap;

use refrain_data::Scaler;
use refrain_store::onnx::{Graph, Kind, Value};

use crate::features::FURTHEST;
use crate::{Features, Layout};

/// Each value, or where it is NaN the latest before it. A sequence's known values are moved to the
/// front, so that their running count is the place of the latest.
pub fn carried(values: Value) -> Value {
    let (graph, known) = (values.graph, values.is_known());
    let counts = known.cast(Kind::Int64).with("CumSum", graph.integer(1));
    // The first place stays NaN, and the last takes all that is missing.
    let places = values.pad(&[0, 1, 0, 0, 1, 0], graph.float(f64::NAN));
    let indices = known.select(counts, graph.integer(-1));
    let moved = places.along("ScatterElements", 1, &[indices, values]);
    moved.along("GatherElements", 1, &[counts])
}

/// Replaces the values whose scalers have an asinh transform by `change` of them and its unit.
fn with_asinh<'g>(
    values: Value<'g>,
    scalers: &[Scaler],
    change: impl Fn(Value<'g>) -> Value<'g>,
) -> Value<'g> {
    let (graph, units) = (values.graph, scalers.iter().map(Scaler::asinh_unit));
    if units.clone().all(|unit| unit.is_none()) {
        return values;
    }
    let units = graph.floats(units.map(|unit| unit.unwrap_or(f64::NAN)));
    units.is_known().select(change(units), values)
}

/// [`Scaler::apply`], with a scaler for each place of the last axis.
pub fn scaled<'g>(values: Value<'g>, scalers: &[Scaler]) -> Value<'g> {
    let graph = values.graph;
    let values = with_asinh(values, scalers, |units| (values / units).map("Asinh"));
    let factors = scalers.iter().map(|scaler| match scaler.is_constant() {
        true => 0.0,
        false => 1.0 / scaler.deviation(),
    });
    (values - graph.floats(scalers.iter().map(Scaler::mean))) * graph.floats(factors)
}

/// [`Scaler::invert`] likewise.
pub fn unscaled<'g>(values: Value<'g>, scalers: &[Scaler]) -> Value<'g> {
    let [means, deviations] =
        [Scaler::mean, Scaler::deviation].map(|part| values.graph.floats(scalers.iter().map(part)));
    let values = values * deviations + means;
    with_asinh(values, scalers, |units| units * values.map("Sinh"))
}

/// [`bounded`](crate::bounded)
pub fn bounded(values: Value) -> Value {
    let known = values.only(values.is_known(), 0.0);
    let limits = [-FURTHEST, FURTHEST].map(|limit| values.graph.float(limit));
    known.through("Clip", &limits, &[])
}

impl Features {
    /// Adds the metadata `columns`, which are the layout's and then `more`, and `categories`.
    /// Returns the number of columns.
    pub fn note_columns(&self, graph: &Graph, layout: &Layout, more: &[String]) -> usize {
        let own = layout.inputs.iter().flat_map(|input| &input.columns);
        let columns = Vec::from_iter(own.chain(more));
        let mut categories = BTreeMap::new();
        for (input, feature) in layout.inputs.iter().zip(&self.0) {
            if input.is_categorical {
                categories.insert(&input.columns[0], &feature.categories);
            }
        }
        graph.note("columns", &columns);
        graph.note("categories", categories);
        columns.len()
    }

    /// What [`encode`](Self::encode) makes of each input, from rows that begin with the layout's
    /// columns. A category is its index.
    pub fn draw<'g>(&self, layout: &Layout, rows: Value<'g>) -> Vec<Value<'g>> {
        let (mut parts, mut latest) = (Vec::new(), None);
        for (feature, (_, place)) in self.0.iter().zip(layout.placed()) {
            let latest = latest.get_or_insert_with(|| carried(rows));
            let own = latest.pick(place.clone());
            if !feature.scalers.is_empty() {
                parts.push(scaled(own, &feature.scalers));
            }
            if !feature.categories.is_empty() {
                let indices = (0..feature.categories.len()).map(|index| index as f64);
                let is_own = own.with("Equal", rows.graph.floats(indices));
                parts.push(is_own.cast(Kind::Float));
            }
            if feature.is_flagged {
                parts.push(rows.pick(place).map("IsNaN").cast(Kind::Float));
            }
        }
        parts
    }
}
