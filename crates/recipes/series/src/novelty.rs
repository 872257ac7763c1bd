//! Where data is unlike that which a model was fitted to.

use refrain_dataset::{Dataset, Interval};
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, number};
use refrain_train::Progress;

use crate::encoder::Encoder;
use crate::forecast::Forecast;

impl Encoder {
    /// Warns of new categories, of inputs on another scale, and of rows at another pace.
    pub fn check(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        if let Some(forecast) = &self.forecast {
            check_pace(forecast, dataset, progress)?;
        }
        self.features.check_categories(dataset, progress)?;
        Ok(self.features.check_scales(dataset, progress)?)
    }
}

fn check_pace(forecast: &Forecast, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
    let has_dates = !matches!(forecast.interval, Interval::Units(_));
    ensure_data!(
        has_dates == dataset.are_dates,
        "{}: the model forecasts by times that are {}, and these are not",
        dataset.name,
        if has_dates { "dates" } else { "plain numbers" }
    );
    let others = dataset.sites.iter().filter_map(|site| {
        let ratio =
            Interval::usual(site.differences(), has_dates)?.length() / forecast.interval.length();
        (!(0.75..1.5).contains(&ratio))
            .then(|| format!("{} steps in {}", number(ratio), site.label()))
    });
    let others: Vec<String> = others.collect();
    if !others.is_empty() {
        let (name, others) = (&dataset.name, a_few(&others));
        progress.warn(&format!(
            "{name}: the model takes rows to be one step apart, but they usually are {others}"
        ));
    }
    Ok(())
}
