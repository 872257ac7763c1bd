//! Where data is unlike that which a model was fitted to.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use refrain_data::Moments;
use refrain_report::words::{a_few, number};
use refrain_train::Progress;

use super::data::{Dataset, Interval};
use super::encoder::Encoder;
use super::forecast::Forecast;

/// Values whose mean lies this many training deviations from the training mean are probably in
/// other units.
pub(super) const FAR: f64 = 10.0;
/// The rows of each site that this is judged by.
const SAMPLED_ROWS: usize = 16;

impl Encoder {
    /// Warns of new categories, of inputs on another scale, and of rows at another pace.
    pub fn check(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        if let Some(forecast) = &self.forecast {
            check_pace(forecast, dataset, progress)?;
        }
        self.check_categories(dataset, progress)?;
        self.check_scales(dataset, progress)
    }

    fn check_categories(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        for (feature, (input, place)) in self
            .features
            .iter()
            .zip(dataset.layout.placed())
            .filter(|(_, (input, _))| input.is_categorical)
        {
            let mut seen = BTreeSet::new();
            for site in &dataset.sites {
                site.each_row(
                    0..if input.is_static { 1 } else { site.len() },
                    |_, row, _| seen.extend(dataset.categories.name(row[place.start])),
                )?;
            }
            let unknown: Vec<String> = seen
                .into_iter()
                .filter(|name| !feature.categories.iter().any(|known| known == name))
                .map(|name| format!("{name:?}"))
                .collect();
            if !unknown.is_empty() {
                progress.warn(&format!("{}: column {:?} has categories that training did not have, so the model knows nothing of them: {}", dataset.name, input.name, a_few(&unknown)));
            }
        }
        Ok(())
    }

    fn check_scales(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        let mut moments = vec![Moments::default(); dataset.layout.width()];
        for site in &dataset.sites {
            for step in (0..site.len()).step_by(site.len().div_ceil(SAMPLED_ROWS)) {
                site.each_row(step..step + 1, |_, row, _| {
                    moments
                        .iter_mut()
                        .zip(row)
                        .for_each(|(moments, &value)| moments.add(value))
                })?;
            }
        }
        let far =
            self.features
                .iter()
                .zip(dataset.layout.placed())
                .filter(|(feature, (_, place))| {
                    feature
                        .scalers
                        .iter()
                        .zip(&moments[place.clone()])
                        .any(|(scaler, moments)| {
                            moments.count() > 0 && scaler.apply(moments.mean()).abs() > FAR
                        })
                });
        let far: Vec<String> = far.map(|(_, (input, _))| input.name.clone()).collect();
        if !far.is_empty() {
            progress.warn(&format!(
                "{}: these inputs lie far from their values in training, so check their units: {}",
                dataset.name,
                a_few(&far)
            ));
        }
        Ok(())
    }
}

fn check_pace(forecast: &Forecast, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
    let has_dates = !matches!(forecast.interval, Interval::Units(_));
    ensure!(
        has_dates == dataset.are_dates,
        "{}: the model forecasts by times that are {}, and these are not",
        dataset.name,
        if has_dates { "dates" } else { "plain numbers" }
    );
    let others = dataset.sites.iter().filter_map(|site| {
        let ratio = Interval::usual(
            site.times.windows(2).map(|pair| pair[1] - pair[0]),
            has_dates,
        )?
        .length()
            / forecast.interval.length();
        (!(0.75..1.5).contains(&ratio))
            .then(|| format!("{} steps in {}", number(ratio), site.label()))
    });
    let others: Vec<String> = others.collect();
    if !others.is_empty() {
        progress.warn(&format!(
            "{}: the model takes rows to be one step apart, but they usually are {}",
            dataset.name,
            a_few(&others)
        ));
    }
    Ok(())
}
