//! Where data is unlike that which a model was fitted to.

use refrain_dataset::{Dataset, Interval};
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, number};
use refrain_train::Progress;

use crate::encoder::{Encoder, Pace};
use crate::forecast::Forecast;

impl Encoder {
    /// Warns of new categories, of inputs on another scale, and of rows at another pace or too few.
    pub fn check(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        let is_alike = |interval| dataset.are_dates != matches!(interval, Interval::Units(_));
        if let Some(Forecast { interval, .. }) = self.forecast {
            let (name, times) = (
                &dataset.name,
                if dataset.are_dates {
                    "plain numbers"
                } else {
                    "dates"
                },
            );
            ensure_data!(
                is_alike(interval),
                "{name}: the model forecasts by times that are {times}, and these are not"
            );
            check_pace(interval, dataset, progress);
        }
        if let Some(Pace { interval, history }) = self.pace {
            if is_alike(interval) {
                check_pace(interval, dataset, progress);
            }
            check_history(history, dataset, progress);
        }
        self.features.check_categories(dataset, progress)?;
        Ok(self.features.check_scales(dataset, progress)?)
    }
}

fn check_history(rows: usize, dataset: &Dataset, progress: &dyn Progress) {
    let short = dataset.sites.iter().filter(|site| site.len() < rows);
    let short = Vec::from_iter(short.map(|site| format!("{} has {}", site.label(), site.len())));
    if !short.is_empty() {
        let (name, short) = (&dataset.name, a_few(&short));
        progress.warn(&format!("{name}: too little history: the model was usually trained with {rows} earlier rows or more, and may do much worse with fewer, but {short}. Give the earlier rows too, and choose rows with `selection.after`"));
    }
}

fn check_pace(interval: Interval, dataset: &Dataset, progress: &dyn Progress) {
    let others = dataset.sites.iter().filter_map(|site| {
        let ratio =
            Interval::usual(site.differences(), dataset.are_dates)?.length() / interval.length();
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
}
