//! The encoding of rows, in ONNX.

use std::collections::BTreeMap;

use refrain_data::Scaler;

use crate::features::FURTHEST;
use crate::{Features, Layout};
use refrain_store::onnx::{Graph, Kind, Value};

/// Each value, or where it is NaN the latest before it. A sequence's known values are moved to the
/// front, so that their running count is the place of the latest.
pub fn carried(values: Value) -> Value {
    let (graph, known) = (values.graph, values.is_known());
    let counts = known.cast(Kind::Int64).with("CumSum", graph.integer(1));
    // The first place stays NaN, and the last takes all that is missing.
    let places = values.pad(&[0, 1, 0, 0, 1, 0], graph.float(f64::NAN));
    places
        .along(
            "ScatterElements",
            1,
            &[known.select(counts, graph.integer(-1)), values],
        )
        .along("GatherElements", 1, &[counts])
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
    let factors = scalers.iter().map(|scaler| {
        if scaler.is_constant() {
            0.0
        } else {
            1.0 / scaler.deviation()
        }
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
    values.only(values.is_known(), 0.0).through(
        "Clip",
        &[-FURTHEST, FURTHEST].map(|limit| values.graph.float(limit)),
        &[],
    )
}

impl Features {
    /// Adds the metadata `columns`, which are the layout's and then `more`, and `categories`.
    /// Returns the number of columns.
    pub fn note_columns(&self, graph: &Graph, layout: &Layout, more: &[String]) -> usize {
        let columns = Vec::from_iter(
            layout
                .inputs
                .iter()
                .flat_map(|input| &input.columns)
                .chain(more),
        );
        let categorical = layout
            .inputs
            .iter()
            .zip(&self.0)
            .filter(|(input, _)| input.is_categorical);
        graph.note("columns", &columns);
        graph.note(
            "categories",
            BTreeMap::from_iter(
                categorical.map(|(input, feature)| (&input.columns[0], &feature.categories)),
            ),
        );
        columns.len()
    }

    /// What [`encode`](Self::encode) makes of each input, from rows that begin with the layout's
    /// columns. A category is its index.
    pub fn draw<'g>(&self, layout: &Layout, rows: Value<'g>) -> Vec<Value<'g>> {
        let (mut parts, mut latest) = (Vec::new(), None);
        for (feature, (_, place)) in self.0.iter().zip(layout.placed()) {
            let own = latest
                .get_or_insert_with(|| carried(rows))
                .pick(place.clone());
            if !feature.scalers.is_empty() {
                parts.push(scaled(own, &feature.scalers));
            }
            if !feature.categories.is_empty() {
                let indices = rows
                    .graph
                    .floats((0..feature.categories.len()).map(|index| index as f64));
                parts.push(own.with("Equal", indices).cast(Kind::Float));
            }
            parts.extend(
                feature
                    .is_flagged
                    .then(|| rows.pick(place).map("IsNaN").cast(Kind::Float)),
            );
        }
        parts
    }
}
