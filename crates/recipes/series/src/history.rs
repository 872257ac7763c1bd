//! Baselines that forecast a target from its own past: by its season, and by a ridge on its lags.

use serde::{Deserialize, Serialize};

use crate::forecast::Forecast;
use crate::ridge;
use crate::split::{Role, Split};
use crate::spreads::Spreads;
use refrain_dataset::{Dataset, Site};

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
        let step = |row: usize| {
            (((site.times[row] - site.times[row.saturating_sub(1)]) / forecast.interval.length())
                .round() as usize)
                .max(1)
        };
        let is_regular = (0..site.len()).map(step).fold(0, usize::saturating_add) <= 4 * site.len();
        let (mut values, mut places) = (Vec::new(), Vec::new());
        for (row, value) in site.target(target, 0..site.len()).enumerate() {
            let latest = values.last().copied().unwrap_or(unknown);
            values.extend(std::iter::repeat_n(
                latest,
                if is_regular { step(row) - 1 } else { 0 },
            ));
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
        let pairs = series.clone().flat_map(|(values, spread)| {
            values
                .iter()
                .zip(values.iter().skip(lag))
                .map(move |(a, b)| (a - b).abs() / spread)
        });
        let (sum, count) = pairs.fold((0.0, 0.0), |(sum, count), error| (sum + error, count + 1.0));
        sum / count
    };
    let errors = Vec::from_iter((0..=longest + 1).map(error));
    let is_dip = |&lag: &usize| {
        errors[lag] <= errors[lag - 1].min(errors[lag + 1])
            && errors[..lag]
                .iter()
                .any(|earlier| *earlier > (1.0 + ALIKE) * errors[lag])
    };
    let mut dips = (2..=longest).filter(is_dip);
    let least = dips.clone().map(|lag| errors[lag]).reduce(f64::min)?;
    dips.find(|&lag| errors[lag] <= (1.0 + ALIKE) * least)
}

impl History {
    /// Each series counts in units of its own spread.
    pub fn fit(dataset: &Dataset, split: &Split, forecast: &Forecast, spreads: &Spreads) -> Self {
        let (targets, horizon) = (dataset.layout.targets.len(), forecast.horizon);
        let all = Vec::from_iter(
            split
                .reach(dataset, Role::Train)
                .into_iter()
                .flat_map(|(site, end)| (0..targets).map(move |target| (site, target, end))),
        );
        let grid = |site: usize, target: usize| {
            let first = dataset.sites[site]
                .target(target, 0..dataset.sites[site].len())
                .find(|value| !value.is_nan());
            Grid::new(&dataset.sites[site], target, forecast, first.unwrap_or(0.0))
        };
        let searched =
            all.iter()
                .step_by(all.len().div_ceil(SEARCHED[0]))
                .map(|&(site, target, end)| {
                    let grid = grid(site, target);
                    (
                        grid.until(end - 1)
                            .rchunks(SEARCHED[1])
                            .next()
                            .unwrap_or_default()
                            .to_vec(),
                        spreads.of(site, target),
                    )
                });
        let season = season(
            Vec::from_iter(searched)
                .iter()
                .map(|(values, spread)| (&values[..], *spread)),
        );

        let total: usize = all.iter().map(|&(_, _, end)| end).sum();
        let wanted = (2 * season.unwrap_or(0))
            .max(4 * horizon)
            .clamp(LAGS[0], LAGS[1]);
        let size = wanted.min(total / 10).min(MOST_WEIGHTS / horizon).max(1);
        let (mut rows, mut changes, mut passed, mut missing) = (Vec::new(), Vec::new(), 0, 0);
        // An even stride could keep to one phase of the season.
        let stride = (total.div_ceil(MOST_ROWS)..)
            .find(|stride| {
                stride % 2 == 1 && season.is_none_or(|season| *stride == 1 || season % stride != 0)
            })
            .unwrap_or(1);
        for &(index, target, end) in &all {
            let site = &dataset.sites[index];
            let grid = grid(index, target);
            let spread = spreads.of(index, target);
            for row in (0..end)
                .filter(|row| (passed + row) % stride == 0 && split.is(Role::Train, index, *row))
            {
                let (past, mut own) = (grid.until(row), vec![f64::NAN; horizon]);
                for (ahead, later) in forecast
                    .rows_ahead(site, row)
                    .filter(|&(_, later)| split.is(Role::Train, index, later))
                {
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
        let penalty = rows.iter().map(|value| value * value).sum::<f64>()
            / rows.len().max(1) as f64
            * size as f64
            / 10.0;
        Self {
            season,
            lags: ridge::fit(&rows, &changes, horizon, &vec![penalty; size]),
        }
    }

    /// Whether one that was read from a file fits its forecast.
    pub fn fits(&self, horizon: usize) -> bool {
        self.lags.len() == horizon && self.season != Some(0)
    }

    /// The forecasts of the step `ahead` of `past`, counted from 0: by the ridge, by the latest
    /// season, and by the mean of several seasons.
    pub fn forecasts(&self, past: &[f64], ahead: usize) -> [Option<f64>; 3] {
        let latest = past[past.len() - 1];
        let change: f64 = self.lags[ahead]
            .iter()
            .zip(distances(past))
            .map(|(weight, distance)| weight * distance)
            .sum();
        let seasonal = |seasons: usize| {
            let season = self.season?;
            let same = past
                .iter()
                .rev()
                .skip(season - 1 - ahead % season)
                .step_by(season)
                .take(seasons);
            Some(if same.len() == 0 {
                latest
            } else {
                same.clone().sum::<f64>() / same.len() as f64
            })
        };
        [Some(latest + change), seasonal(1), seasonal(SEASONS)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_is_found_and_repeated_and_a_trend_has_no_season() {
        let week = Vec::from_iter(
            (0..100).map(|day| f64::from(day % 7 * (day % 7)) + f64::from(day) / 100.0),
        );
        let history = History {
            season: season([(&week[..], 1.0)].into_iter()),
            lags: vec![vec![]; 9],
        };
        assert_eq!(history.season, Some(7));
        for (ahead, source) in [(0, 93), (6, 99), (8, 94)] {
            assert_eq!(history.forecasts(&week, ahead)[1], Some(week[source]));
        }
        assert_eq!(
            season([(&Vec::from_iter((0..100).map(f64::from))[..], 1.0)].into_iter()),
            None
        );
    }
}
