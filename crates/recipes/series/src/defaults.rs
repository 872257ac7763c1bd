//! Defaults that fit the data.

use refrain_models::RegressorKind;
use refrain_recipes_core::limits::epochs_for;

use crate::metrics::{mean, median};
use crate::{Settings, Transform};

/// More data gets longer windows and then larger batches, while an epoch still has this many steps.
const STEPS_PER_EPOCH: usize = 32;
/// Less data gets more epochs, until the run has about this many.
const STEPS: usize = 1000;
/// The least and the most of each default.
const WINDOWS: [usize; 2] = [32, 256];
const BATCHES: [usize; 2] = [8, 32];
const LEAST_EPOCHS: usize = 20;
/// From this many rows on, the model is one wide layer.
const MANY_ROWS: usize = 20_000;

const LEARNING_RATE: f64 = 5e-3;
const FORECAST_RATE: f64 = 2e-3;
/// A forecast is used on later times, whose levels have often moved.
const FORECAST_DRIFT: f64 = 0.5;

/// Rare shocks then teach less, and the forecast is near the median.
const HUBER: f64 = 0.05;
const MANY_SURPRISES: usize = 200_000;
/// A look-back has about this many segments.
const SEGMENTS: usize = 15;
/// The least and the most steps of a look-back, where the data and the horizon allow.
const LOOK_BACKS: [usize; 2] = [48, 720];
/// A longer season is left to the calendar.
const LONGEST_SEASON: usize = 200;
/// A batch of origins has about this many look-backs, one for each target.
const LOOK_BACKS_IN_BATCH: usize = 96;
/// The least and the most steps of a forecaster of segments, which takes one for every 30 values.
const SEGMENT_STEPS: [usize; 2] = [1000, 4000];

/// Whether the median of a forecast would lie well below its mean: a fifth of the `values` are the
/// least of them, as are the zeros of rain or slow sales, or they surprise mostly upwards.
pub(crate) fn is_lopsided(values: &[f64]) -> bool {
    let least = values.iter().copied().fold(f64::MAX, f64::min);
    let surprise = |run: &[f64]| run[5] - median(run[..5].iter().copied());
    let surprises = Vec::from_iter(values.windows(6).take(MANY_SURPRISES).map(surprise));
    let each = || surprises.iter().copied();
    mean(each()) - median(each()) > 0.15 * mean(each().map(f64::abs))
        || 5 * values.iter().filter(|&&value| value == least).count() > values.len()
}

/// What defaults are fitted to.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    /// The rows that an epoch goes through.
    pub rows: usize,
    pub is_layered: bool,
    /// The steps for which an input bears on the targets, or that a model which fills gaps must span.
    pub memory: usize,
    pub is_skewed: bool,
    /// Whether the typical value of the targets lies well below their mean.
    pub is_lopsided: bool,
    pub horizon: usize,
    pub targets: usize,
    /// Those of the median site.
    pub site_rows: usize,
    /// That of a forecast's targets, in rows.
    pub season: Option<usize>,
    /// Whether the model is meant for sites that it has not seen.
    pub is_for_new_sites: bool,
}

impl Settings {
    /// Sets the defaults for this data.
    pub(crate) fn fit(&mut self, extent: Extent) {
        let is_forecast = extent.horizon > 0;
        self.model.kind = match extent.is_layered {
            true => RegressorKind::CnnGru,
            false => RegressorKind::Gru,
        };
        if extent.is_skewed && !is_forecast {
            self.series.transform = Transform::Asinh;
        }
        (self.series.unbiased, self.series.keep_sign) = (true, true);
        self.series.drift = if is_forecast { FORECAST_DRIFT } else { 0.0 };
        let rows_per_step = 1 << (extent.rows / STEPS_PER_EPOCH).max(1).ilog2();
        let needed = (2 * extent.memory).min(1 << (extent.rows / BATCHES[0]).max(1).ilog2());
        let wanted = (rows_per_step / BATCHES[0]).max(needed);
        let window = wanted.clamp(WINDOWS[0], WINDOWS[1]);
        let batch_size = (rows_per_step / window).clamp(BATCHES[0], BATCHES[1]);
        let batches = extent.rows.div_ceil(window * batch_size);
        (self.series.window, self.train.batch_size) = (window, batch_size);
        self.train.epochs = epochs_for(STEPS, batches, LEAST_EPOCHS);
        self.train.lr = FORECAST_RATE;
        // A forecast starts from the latest value, and has less to learn. And what long training
        // adds is each site's own ways, which mislead at a new one.
        if !is_forecast && !extent.is_for_new_sites {
            let longer = epochs_for(3 * STEPS, batches, LEAST_EPOCHS).min(100);
            self.train.epochs = self.train.epochs.max(longer);
        }
        if !is_forecast {
            (self.train.lr, self.train.weight_decay, self.model.dropout) =
                (LEARNING_RATE, 0.1, 0.3);
            if !extent.is_layered && extent.rows >= MANY_ROWS {
                // Each unit holds one store, such as snow or soil water, and much data can teach many.
                (self.model.layers, self.model.hidden, self.model.dropout) = (1, 128, 0.4);
            }
        }
    }

    /// Sets those of a forecaster of segments. `given` has the look-back, if the user gave one.
    pub(crate) fn fit_segments(&mut self, extent: Extent, given: Option<usize>) {
        let (rows, horizon, targets) = (extent.rows, extent.horizon, extent.targets);
        let longest = LONGEST_SEASON.max(2 * SEGMENTS * horizon);
        let season = extent.season.filter(|&season| season <= longest);
        let seasons = season.map_or(0, |season| match season {
            ..=24 => 14 * season,
            25..=LONGEST_SEASON => 7 * season,
            _ => season,
        });
        let wanted = seasons.max(horizon * SEGMENTS / 2);
        let wanted = wanted.clamp(LOOK_BACKS[0], LOOK_BACKS[1].max(horizon));
        let fitted = wanted.min(extent.site_rows / 2).min(rows / 6);
        let look_back = given.unwrap_or(fitted).min(extent.site_rows).max(2);
        // A segment that divides the season, or is several, meets each phase at the same place.
        let usual = look_back.div_ceil(SEGMENTS);
        let near = (usual - usual / 3..=usual + usual / 2).filter(|&own| {
            season.is_some_and(|season| season.is_multiple_of(own) || own.is_multiple_of(season))
        });
        let segment = near.min_by_key(|own| own.abs_diff(usual)).unwrap_or(usual);
        let origins = LOOK_BACKS_IN_BATCH.div_ceil(targets);
        let batch_size = origins.min(rows / 4).clamp(4, 64);
        let steps = (rows * targets / 30).clamp(SEGMENT_STEPS[0], SEGMENT_STEPS[1]);
        let stride = (rows * LEAST_EPOCHS / (steps * batch_size)).max(1);
        let (series, train, model) = (&mut self.series, &mut self.train, &mut self.model);
        (series.window, series.segment, series.stride) =
            (look_back.next_multiple_of(segment), segment, stride);
        (series.unbiased, series.keep_sign, series.drift) = (true, true, FORECAST_DRIFT);
        series.huber = if extent.is_lopsided { 0.0 } else { HUBER };
        let batches = rows.div_ceil(stride * batch_size);
        (train.batch_size, train.epochs) = (batch_size, epochs_for(steps, batches, 1));
        (train.lr, train.weight_decay) = (FORECAST_RATE, 1.0);
        (model.layers, model.hidden, model.dropout) = match rows * targets {
            ..MANY_ROWS => (1, 64, 0.3),
            _ => (1, 128, 0.5),
        };
    }
}
