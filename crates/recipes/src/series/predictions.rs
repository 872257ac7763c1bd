//! Predictions as rows of a table, or as an array.

use anyhow::Result;
use refrain_train::Progress;

use super::forecast::Forecast;
use super::predictor::SITES;
use super::{Data, Predictor};
use crate::dataset::Dataset;

/// What a model predicts from every row of some data, in the targets' units.
pub struct Predictions {
    dataset: Dataset,
    forecast: Option<Forecast>,
    /// For each site, the outputs of each step.
    values: Vec<Vec<f64>>,
    outputs: usize,
}

impl Predictor {
    /// Predicts from every row. Only a forecast needs the targets.
    pub fn predict(&self, data: &Data, progress: &dyn Progress) -> Result<Predictions> {
        let (dataset, encoder) = (self.read(data, false, progress)?, &self.description.encoder);
        let whole: Vec<_> = dataset
            .sites
            .iter()
            .map(|site| site.len())
            .enumerate()
            .collect();
        let mut values = vec![Vec::new(); whole.len()];
        progress.begin("predicting", whole.len());
        for sites in whole.chunks(SITES) {
            self.run_sites(&dataset, sites, |site, seen| {
                values[site].extend(
                    seen.outputs
                        .iter()
                        .enumerate()
                        .map(|(output, &value)| encoder.predicted(output, value)),
                );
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
    format!("{value:.8e}")
        .parse::<f64>()
        .unwrap_or(value)
        .to_string()
}

impl Predictions {
    /// `site`, `time` and a column for each target. A forecast has `site`, `origin`, `time` and `step`.
    pub fn header(&self) -> Vec<String> {
        let leading: &[&str] = if self.forecast.is_some() {
            &["site", "origin", "time", "step"]
        } else {
            &["site", "time"]
        };
        let targets = self
            .dataset
            .layout
            .targets
            .iter()
            .map(|name| format!("{name}_predicted"));
        leading
            .iter()
            .map(|&name| name.to_owned())
            .chain(targets)
            .collect()
    }

    /// The sites and steps of an array's rows, in its order.
    fn array_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let sites = &self.dataset.sites;
        (0..sites[0].len()).flat_map(|step| (0..sites.len()).map(move |site| (site, step)))
    }

    fn of(&self, site: usize, step: usize) -> &[f64] {
        &self.values[site][step * self.outputs..][..self.outputs]
    }

    /// Hands `take` the cells of each row under [`header`](Self::header), in the order of the input.
    pub fn each_row(&self, mut take: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
        let mut from_row = |index: usize, step: usize, written: &str| {
            let site = &self.dataset.sites[index];
            // A time with an offset was read in UTC, and so are those after it.
            let has_offset = written
                .split_once(':')
                .is_some_and(|(_, rest)| rest.to_lowercase().contains(['+', '-', 'z', 't']));
            for (ahead, values) in (1..).zip(
                self.of(index, step)
                    .chunks(self.dataset.layout.targets.len()),
            ) {
                let later = self.forecast.iter().flat_map(|forecast| {
                    let time = forecast.interval.after(site.times[step], ahead);
                    [
                        if has_offset && time.contains(':') {
                            time + "Z"
                        } else {
                            time
                        },
                        ahead.to_string(),
                    ]
                });
                let made: Vec<String> = later
                    .chain(values.iter().map(|&value| format_value(value)))
                    .collect();
                take(
                    &[&*site.name, written]
                        .into_iter()
                        .chain(made.iter().map(String::as_str))
                        .collect::<Vec<_>>(),
                )?;
            }
            Ok(())
        };
        match &self.dataset.written[..] {
            [] => self
                .array_rows()
                .try_for_each(|(site, step)| from_row(site, step, &step.to_string())),
            rows => rows
                .iter()
                .try_for_each(|row| from_row(row.site, row.step, &row.time)),
        }
    }

    /// If the input was an array: the shape `[time, site, target]`, or `[time, site, step, target]`
    /// for a forecast, and the values in C order.
    pub fn array(&self) -> Option<(Vec<usize>, impl Iterator<Item = f32>)> {
        let Dataset {
            sites,
            layout,
            written,
            ..
        } = &self.dataset;
        let steps = self.forecast.iter().map(|forecast| forecast.horizon);
        let shape = [sites[0].len(), sites.len()]
            .into_iter()
            .chain(steps)
            .chain([layout.targets.len()])
            .collect();
        written.is_empty().then(|| {
            (
                shape,
                self.array_rows()
                    .flat_map(|(site, step)| self.of(site, step))
                    .map(|&value| value as f32),
            )
        })
    }
}
