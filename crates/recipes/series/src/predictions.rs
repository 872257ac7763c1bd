//! Predictions as rows of a table, or as an array.

use std::borrow::Cow;

use refrain_dataset::{Dataset, Site};
use refrain_recipes_core::Result;
use refrain_train::Progress;

use crate::forecast::Forecast;
use crate::predictor::SITES;
use crate::{Data, Predictor};

/// What a model predicts from every row of some data, in the targets' units.
pub struct Predictions {
    dataset: Dataset,
    forecast: Option<Forecast>,
    /// For each site, the outputs of each step.
    values: Vec<Vec<f64>>,
    outputs: usize,
}

/// What a model predicts for one site and time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction<'a> {
    /// The site, which is empty for a lone series.
    pub site: &'a str,
    /// The time as the data writes it, or the number of the row.
    pub time: Cow<'a, str>,
    /// For a forecast, the time of the row that it was made from, and the steps since.
    pub origin: Option<(Cow<'a, str>, usize)>,
    /// A value for each of the [targets](Predictions::targets).
    pub values: &'a [f64],
}

impl Predictor {
    /// Predicts from every row. Only a forecast needs the targets.
    pub fn predict(&self, data: &Data, progress: &dyn Progress) -> Result<Predictions> {
        let (dataset, encoder) = (self.read(data, false, progress)?, &self.description.encoder);
        let whole = Vec::from_iter(dataset.sites.iter().map(Site::len).enumerate());
        let mut values = vec![Vec::new(); whole.len()];
        progress.begin("predicting", whole.len());
        for sites in whole.chunks(SITES) {
            self.run_sites(&dataset, sites, |site, seen| {
                values[site].extend(encoder.all_predicted(seen.outputs));
            })?;
            progress.advance(sites.len(), "");
        }
        progress.end();
        Ok(Predictions {
            dataset,
            forecast: encoder.forecast.clone(),
            values,
            outputs: encoder.outputs(),
        })
    }
}

/// Nine significant digits, which is more than the network has.
fn format_value(value: f64) -> String {
    let rounded = format!("{value:.8e}").parse::<f64>();
    rounded.unwrap_or(value).to_string()
}

impl Predictions {
    /// `site`, `time` and a column for each target. A forecast has `site`, `origin`, `time` and `step`.
    pub fn header(&self) -> Vec<String> {
        let mut header: Vec<String> = match self.forecast {
            Some(_) => ["site", "origin", "time", "step"].map(String::from).into(),
            None => ["site", "time"].map(String::from).into(),
        };
        for name in self.targets() {
            header.push(format!("{name}_predicted"));
        }
        header
    }

    /// The sites and steps of an array's rows, in its order.
    fn array_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let sites = &self.dataset.sites;
        (0..sites[0].len()).flat_map(|step| (0..sites.len()).map(move |site| (site, step)))
    }

    fn of(&self, site: usize, step: usize) -> &[f64] {
        &self.values[site][step * self.outputs..][..self.outputs]
    }

    /// Every prediction, in the order of the input. A forecast has one for each step ahead of each row.
    pub fn rows(&self) -> impl Iterator<Item = Prediction<'_>> {
        let times = self.dataset.written_times.iter();
        let times = times.flat_map(|times| (0..).map(|row| Cow::from(times.get(row))));
        let written = self.dataset.written.iter().zip(times);
        let written = written.map(|(row, time)| (row.place().0, row.place().1, time));
        let counted = self
            .array_rows()
            .take_while(|_| self.dataset.written.is_empty())
            .map(|(site, step)| (site, step, step.to_string().into()));
        let rows = written.chain(counted);
        rows.flat_map(move |(index, step, written)| {
            let site = &self.dataset.sites[index];
            let each = self.of(index, step).chunks(self.targets().len());
            (1..).zip(each).map(move |(ahead, values)| {
                let forecast = self.forecast.as_ref();
                let later = forecast.map(|own| Cow::from(own.date(site, step, ahead, &written)));
                Prediction {
                    site: &site.name,
                    origin: later.is_some().then(|| (written.clone(), ahead)),
                    time: later.unwrap_or_else(|| written.clone()),
                    values,
                }
            })
        })
    }

    /// The names of what is predicted, in the order of a prediction's values.
    pub fn targets(&self) -> &[String] {
        &self.dataset.layout.targets
    }

    /// Hands `take` the cells of each row under [`header`](Self::header), in the order of the input.
    pub fn each_row(
        &self,
        mut take: impl FnMut(&[&str]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.rows().try_for_each(|row| {
            let ahead = row.origin.iter().map(|(_, ahead)| ahead.to_string());
            let made = Vec::from_iter(ahead.chain(row.values.iter().copied().map(format_value)));
            let mut cells = vec![row.site];
            cells.extend(row.origin.iter().map(|(origin, _)| &**origin));
            cells.push(&row.time);
            cells.extend(made.iter().map(String::as_str));
            take(&cells)
        })
    }

    /// If the input was an array: the shape `[time, site, target]`, or `[time, site, step, target]`
    /// for a forecast, and the values in C order.
    pub fn array(&self) -> Option<(Vec<usize>, impl Iterator<Item = f32>)> {
        let sites = &self.dataset.sites;
        let mut shape = vec![sites[0].len(), sites.len()];
        shape.extend(self.forecast.iter().map(|forecast| forecast.horizon));
        shape.push(self.targets().len());
        let rows = self.array_rows().map(|(site, step)| self.of(site, step));
        let values = rows.flatten().map(|&value| value as f32);
        self.dataset.written.is_empty().then_some((shape, values))
    }
}
