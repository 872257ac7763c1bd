//! Baselines that forecast a target from its own past: by its season, and by a ridge on its lags.

use refrain_data::Moments;
use refrain_dataset::Site;
use serde::{Deserialize, Serialize};

use crate::forecast::Forecast;
use crate::ridge;
use crate::split::{Role, Split};
use crate::spreads::Spreads;

/// The longest season that is looked for: a year of days.
const LONGEST_SEASON: usize = 400;
/// It is looked for in this many series, by their last steps.
const SEARCHED: [usize; 2] = [16, 4000];
/// Lags whose errors differ by less than this share are equally good.
const ALIKE: f64 = 0.03;
/// The seasons in a seasonal mean.
const SEASONS: usize = 14;
/// The fewest and the most lags, where the data allows.
const LAGS: [usize; 2] = [32, 400];
/// The most lags × steps ahead, each of which has a weight in the model file.
const MOST_WEIGHTS: usize = 1 << 16;
/// The most rows that the ridge is fitted to, and the most lags² × missing targets among them.
const MOST_ROWS: usize = 16_000;
const MOST_WORK: usize = 1 << 33;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct History {
    /// The steps after which the targets are most like themselves again, if there are such.
    season: Option<usize>,
    /// For each step ahead, the weight of each earlier value's distance from the latest. All
    /// targets and sites share them.
    lags: Vec<Vec<f64>>,
}

/// One target of a site at every step, with the latest value where it has none.
pub(crate) struct Grid {
    values: Vec<f64>,
    /// The place of each row.
    places: Vec<usize>,
}

impl Grid {
    /// `unknown` stands before the first value. Rows that are mostly gaps count as one step each.
    pub fn new(site: &Site, target: usize, forecast: &Forecast, unknown: f64) -> Self {
        let step = |row: usize| forecast.whole_steps(site, row);
        let is_regular = (0..site.len()).map(step).fold(0, usize::saturating_add) <= 4 * site.len();
        let (mut values, mut places) = (Vec::new(), Vec::new());
        for (row, value) in site.target(target, 0..site.len()).enumerate() {
            let latest = values.last().copied().unwrap_or(unknown);
            let skipped = if is_regular { step(row) - 1 } else { 0 };
            values.extend(std::iter::repeat_n(latest, skipped));
            places.push(values.len());
            values.push(if value.is_nan() { latest } else { value });
        }
        Self { values, places }
    }

    /// The values up to a row.
    pub fn until(&self, row: usize) -> &[f64] {
        &self.values[..=self.places[row]]
    }
}

/// Each earlier value's distance from the latest. The first value stands for those before it.
fn distances(past: &[f64]) -> impl Iterator<Item = f64> {
    let earlier = past.iter().rev().skip(1).chain(std::iter::repeat(&past[0]));
    earlier.map(|value| value - past[past.len() - 1])
}

/// The shortest lag at which the error of repeating the past has one of its deepest dips.
fn season<'a>(series: impl Iterator<Item = (&'a [f64], f64)> + Clone) -> Option<usize> {
    let longest = (series.clone().map(|(values, _)| values.len()).max()? / 3).min(LONGEST_SEASON);
    let error = |lag: usize| {
        let (mut sum, mut count) = (0.0, 0.0);
        for (values, spread) in series.clone() {
            for (a, b) in values.iter().zip(values.iter().skip(lag)) {
                (sum, count) = (sum + (a - b).abs() / spread, count + 1.0);
            }
        }
        sum / count
    };
    let errors = Vec::from_iter((0..=longest + 1).map(error));
    let is_dip = |&lag: &usize| {
        let is_higher = |earlier: &f64| *earlier > (1.0 + ALIKE) * errors[lag];
        errors[lag] <= errors[lag - 1].min(errors[lag + 1]) && errors[..lag].iter().any(is_higher)
    };
    let mut dips = (2..=longest).filter(is_dip);
    let least = dips.clone().map(|lag| errors[lag]).reduce(f64::min)?;
    dips.find(|&lag| errors[lag] <= (1.0 + ALIKE) * least)
}

/// Each target of each training site, with the end of its rows.
fn trained_series(split: &Split) -> Vec<(usize, usize, usize)> {
    let targets = 0..split.dataset.layout.targets.len();
    let of_site = |(site, end)| targets.clone().map(move |target| (site, target, end));
    Vec::from_iter(split.reach(Role::Train).into_iter().flat_map(of_site))
}

/// The season of the training rows, counted in rows and so without regard to gaps.
pub(crate) fn usual_season(split: &Split) -> Option<usize> {
    let (all, mut searched) = (trained_series(split), Vec::new());
    for &(site, target, end) in all.iter().step_by(all.len().div_ceil(SEARCHED[0])) {
        let (steps, mut values) = (end.saturating_sub(SEARCHED[1])..end, Vec::new());
        for value in split.dataset.sites[site].target(target, steps) {
            let known = Some(value).filter(|value| !value.is_nan());
            values.extend(known.or(values.last().copied()));
        }
        let spread = Moments::from_iter(values.iter().copied()).deviation();
        searched.extend((spread > 0.0).then_some((values, spread)));
    }
    season(searched.iter().map(|(last, spread)| (&last[..], *spread)))
}

impl History {
    /// Each series counts in units of its own spread.
    pub fn fit(split: &Split, forecast: &Forecast, spreads: &Spreads) -> Self {
        let (dataset, all, horizon) = (&split.dataset, trained_series(split), forecast.horizon);
        let grid = |index: usize, target: usize| {
            let site = &dataset.sites[index];
            let mut values = site.target(target, 0..site.len());
            let first = values.find(|value| !value.is_nan());
            Grid::new(site, target, forecast, first.unwrap_or(0.0))
        };
        let mut searched = Vec::new();
        for &(site, target, end) in all.iter().step_by(all.len().div_ceil(SEARCHED[0])) {
            let grid = grid(site, target);
            let last = grid.until(end - 1).rchunks(SEARCHED[1]).next();
            searched.push((last.unwrap_or_default().to_vec(), spreads.of(site, target)));
        }
        let season = season(searched.iter().map(|(last, spread)| (&last[..], *spread)));

        let total: usize = all.iter().map(|&(_, _, end)| end).sum();
        let two_seasons = 2 * season.unwrap_or(0);
        let wanted = two_seasons.max(4 * horizon).clamp(LAGS[0], LAGS[1]);
        let size = wanted.min(total / 10).min(MOST_WEIGHTS / horizon).max(1);
        let (mut rows, mut changes, mut passed, mut missing) = (Vec::new(), Vec::new(), 0, 0);
        // An even stride could keep to one phase of the season.
        let varies_phase = |&stride: &usize| {
            stride % 2 == 1 && season.is_none_or(|season| stride == 1 || season % stride != 0)
        };
        let stride = (total.div_ceil(MOST_ROWS)..).find(varies_phase);
        let stride = stride.unwrap_or(1);
        for &(index, target, end) in &all {
            let site = &dataset.sites[index];
            let grid = grid(index, target);
            let spread = spreads.of(index, target);
            let is_trained = |row| split.is(Role::Train, index, row);
            for row in (0..end).filter(|&row| (passed + row) % stride == 0 && is_trained(row)) {
                let (past, mut own) = (grid.until(row), vec![f64::NAN; horizon]);
                let rows_ahead = forecast.rows_ahead(site, row);
                for (ahead, later) in rows_ahead.filter(|&(_, later)| is_trained(later)) {
                    own[ahead] = (site.targets(later)[target] - past[past.len() - 1]) / spread;
                }
                let unknown = own.iter().filter(|change| change.is_nan()).count();
                if unknown == 0
                    || unknown < horizon && (missing + unknown) * size * size <= MOST_WORK
                {
                    rows.extend(distances(past).take(size).map(|distance| distance / spread));
                    changes.extend(own);
                    missing += unknown;
                }
            }
            passed += end;
        }
        let squares: f64 = rows.iter().map(|value| value * value).sum();
        let penalty = squares / rows.len().max(1) as f64 * size as f64 / 10.0;
        let lags = ridge::fit(&rows, &changes, horizon, &vec![penalty; size]);
        Self { season, lags }
    }

    /// Whether one that was read from a file fits its forecast.
    pub fn fits(&self, horizon: usize) -> bool {
        self.lags.len() == horizon && self.season != Some(0)
    }

    /// The forecasts of the step `ahead` of `past`, counted from 0: by the ridge, by the latest
    /// season, and by the mean of several seasons.
    pub fn forecasts(&self, past: &[f64], ahead: usize) -> [Option<f64>; 3] {
        let latest = past[past.len() - 1];
        let terms = self.lags[ahead].iter().zip(distances(past));
        let change: f64 = terms.map(|(weight, distance)| weight * distance).sum();
        let seasonal = |seasons: usize| {
            let season = self.season?;
            let earlier = past.iter().rev().skip(season - 1 - ahead % season);
            let same = earlier.step_by(season).take(seasons);
            match same.len() {
                0 => Some(latest),
                count => Some(same.sum::<f64>() / count as f64),
            }
        };
        [Some(latest + change), seasonal(1), seasonal(SEASONS)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_is_found_and_repeated_and_a_trend_has_no_season() {
        let calendar = Vec::from_iter(
            (0..100).map(|day| f64::from(day % 7 * (day % 7)) + f64::from(day) / 100.0),
        );
        let history = History {
            season: season([(&calendar[..], 1.0)].into_iter()),
            lags: vec![vec![]; 9],
        };
        assert_eq!(history.season, Some(7));
        for (ahead, source) in [(0, 93), (6, 99), (8, 94)] {
            assert_eq!(
                history.forecasts(&calendar, ahead)[1],
                Some(calendar[source])
            );
        }
        assert_eq!(
            season([(&Vec::from_iter((0..100).map(f64::from))[..], 1.0)].into_iter()),
            None
        );
    }
}
