//! The rows that predictions are made from, and whether the data has what those need.

use std::ops::Range;

use refrain_dataset::{Dataset, Site};
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;

use crate::forecast::Forecast;

/// The rows that a forecast which carries a state should have seen.
const WARMING_ROWS: usize = 32;

/// The rows that predictions are made from. Those before them are still read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origins {
    /// Every row.
    #[default]
    All,
    /// Each site's last row, or for a forecast the last that has a target.
    Last,
    /// The rows from this time on.
    After(String),
}

impl Origins {
    /// Those of each site.
    pub(crate) fn steps(
        &self,
        dataset: &Dataset,
        forecast: Option<&Forecast>,
    ) -> Result<Vec<Range<usize>>> {
        let after = match self {
            Origins::After(time) => dataset.rows_before("`origins.after`", Some(time), true)?,
            _ => None,
        };
        let steps = Vec::from_iter(dataset.sites.iter().enumerate().map(|(index, site)| {
            let is_last = *self == Origins::Last;
            let end = match forecast.is_some_and(|own| is_last || own.has_known()) {
                true => observed(site),
                false => site.len(),
            };
            match is_last {
                true => end.saturating_sub(1)..end,
                false => after.as_ref().map_or(0, |own| own[index]).min(end)..end,
            }
        }));
        ensure_data!(
            steps.iter().any(|own| !own.is_empty()),
            "{}: there is no row to predict from; the times run from {}, and a forecast needs a target",
            dataset.name,
            dataset.span()
        );
        Ok(steps)
    }
}

/// The end of a site's last row that has a target.
fn observed(site: &Site) -> usize {
    let last = (0..site.len()).rfind(|&step| site.has_target(step));
    last.map_or(0, |last| last + 1)
}

/// The steps ahead of `origin` that the site's rows reach.
pub(crate) fn reached(forecast: &Forecast, site: &Site, origin: usize) -> usize {
    (forecast.steps(site, origin, site.len() - 1).round() as usize).min(forecast.horizon)
}

/// Names the sites that have too little history, or too few rows of known inputs.
pub(crate) fn check_rows(
    forecast: &Forecast,
    dataset: &Dataset,
    steps: &[Range<usize>],
    origins: &Origins,
    progress: &dyn Progress,
) -> Result<()> {
    let segments = forecast.segments.as_ref();
    let needed = segments.map_or(WARMING_ROWS, |own| own.look_back);
    let (name, mut has_any) = (&dataset.name, false);
    let (mut short, mut ended, mut empty) = (Vec::new(), Vec::new(), Vec::new());
    for (site, steps) in dataset.sites.iter().zip(steps) {
        // Of all rows the first have no history, so that only the last says anything.
        let origin = match origins {
            Origins::All => steps.end,
            _ => (steps.start + 1).min(site.len()),
        };
        let first = (0..origin).find(|&step| site.has_target(step));
        let had = first.map_or(0, |first| {
            forecast.steps(site, first, origin - 1).round() as usize + 1
        });
        if steps.is_empty() && had == 0 {
            short.push(format!("{} has 0, and so no forecast", site.label()));
        } else if !steps.is_empty() && had < needed {
            short.push(format!("{} has {had}", site.label()));
        }
        if forecast.has_known() && !steps.is_empty() {
            let count = reached(forecast, site, steps.end - 1);
            ended.extend(
                (count < forecast.horizon).then(|| format!("{} has {count}", site.label())),
            );
            empty.extend(lacking(forecast, dataset, site, steps.end - 1, count)?);
            has_any |= reached(forecast, site, steps.start) > 0;
        }
    }
    if !short.is_empty() {
        let (needed, short) = (counted(needed, "step"), a_few(&short));
        progress.warn(&format!("{name}: too little history: the model reads the {needed} up to a forecast, and does worse with fewer, but {short}"));
    }
    if !empty.is_empty() {
        let empty = a_few(&empty);
        progress.warn(&format!("{name}: known inputs are empty after the last target, so their latest values stand in, and the forecast is less sure than it says: {empty}"));
    }
    if !ended.is_empty() {
        let (known, rows) = (a_few(forecast.known()), counted(forecast.horizon, "row"));
        let need = format!(
            "a forecast needs {rows} after the last target, with {known} and an empty target, but {}",
            a_few(&ended)
        );
        ensure_data!(has_any, "{name}: {need}");
        progress.warn(&format!("{name}: {need}; the steps beyond are left out"));
    }
    Ok(())
}

/// The known inputs that a site lacks in the `rows` after an `origin`, though it mostly has them.
fn lacking(
    forecast: &Forecast,
    dataset: &Dataset,
    site: &Site,
    origin: usize,
    rows: usize,
) -> Result<Vec<String>> {
    let mut missing = vec![[0; 2]; dataset.layout.width()];
    site.each_row(0..site.len().min(origin + 1 + rows), |step, row, _| {
        for (counts, value) in missing.iter_mut().zip(row) {
            counts[usize::from(step > origin)] += usize::from(value.is_nan());
        }
    })?;
    let is_lacking = |&[before, after]: &[usize; 2]| after > 0 && 2 * before <= origin;
    let lacking = dataset.layout.placed().filter(|(input, columns)| {
        forecast.known().contains(&input.name) && missing[columns.clone()].iter().any(is_lacking)
    });
    let named = lacking.map(|(input, _)| format!("{} in {}", input.name, site.label()));
    Ok(named.collect())
}
