//! Predictions as rows of a table, or as an array.

use std::borrow::Cow;
use std::ops::Range;

use refrain_dataset::{Dataset, Site};
use refrain_recipes_core::Result;
use refrain_train::Progress;

use crate::forecast::Forecast;
use crate::origins::{Origins, check_rows, reached};
use crate::running::{SITES, Seen, Way};
use crate::{Data, Predictor};

/// What a model predicts from some rows of some data, in the targets' units.
pub struct Predictions {
    dataset: Dataset,
    forecast: Option<Forecast>,
    /// For each site, the steps that were predicted from.
    steps: Vec<Range<usize>>,
    /// And for each of those and each step ahead: the targets' predictions, and with intervals then
    /// their lower and their upper ends. They are NaN where the known inputs have no row.
    values: Vec<Vec<f64>>,
    /// 3 with intervals, and else 1.
    parts: usize,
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
    /// The lower and the upper ends of their intervals, if the model has any.
    pub bounds: Option<[&'a [f64]; 2]>,
}

impl Predictor {
    /// Predicts from every row. Only a forecast and a model that fills gaps need the targets.
    pub fn predict(&self, data: &Data, progress: &dyn Progress) -> Result<Predictions> {
        self.predict_from(data, &Origins::All, progress)
    }

    /// Predicts from some rows.
    pub fn predict_from(
        &self,
        data: &Data,
        origins: &Origins,
        progress: &dyn Progress,
    ) -> Result<Predictions> {
        let (dataset, encoder) = (self.read(data, false, progress)?, &self.description.encoder);
        let steps = origins.steps(&dataset, encoder.forecast.as_ref())?;
        if let Some(forecast) = &encoder.forecast {
            check_rows(forecast, &dataset, &steps, origins, progress)?;
        }
        let spans = Vec::from_iter(dataset.sites.iter().map(|site| 0..site.len()).enumerate());
        let wanted = |site: usize, step: usize| steps[site].contains(&step);
        let has_intervals = !self.description.calibration.ends.is_empty();
        let parts = if has_intervals { 3 } else { 1 };
        let mut values = vec![Vec::new(); spans.len()];
        progress.begin("predicting", spans.len());
        for spans in spans.chunks(SITES) {
            self.run(&dataset, spans, Way::of(&wanted, 0), |site, seen| {
                self.append(&dataset.sites[site], &seen, parts, &mut values[site]);
            })?;
            progress.advance(spans.len(), "");
        }
        progress.end();
        Ok(Predictions {
            dataset,
            forecast: encoder.forecast.clone(),
            steps,
            values,
            parts,
        })
    }

    /// Appends the values of one step.
    fn append(&self, site: &Site, seen: &Seen, parts: usize, values: &mut Vec<f64>) {
        let (encoder, start) = (&self.description.encoder, values.len());
        let targets = encoder.targets.len();
        let known = encoder.forecast.as_ref().filter(|own| own.has_known());
        values.resize(start + parts * seen.outputs.len(), f64::NAN);
        let count = known.map_or(usize::MAX, |own| targets * reached(own, site, seen.step));
        for (output, &scaled) in seen.outputs.iter().enumerate().take(count) {
            let bounds = self.description.bounds(output, scaled, seen.scales);
            let fill = encoder.fill.as_ref();
            let given = fill.map(|_| site.targets(seen.step)[output]);
            let predicted = [encoder.predicted(output, scaled)].into_iter();
            for (part, value) in predicted.chain(bounds.into_iter().flatten()).enumerate() {
                let place = (output / targets * parts + part) * targets + output % targets;
                values[start + place] = given.filter(|own| !own.is_nan()).unwrap_or(value);
            }
        }
    }
}

/// Nine significant digits, which is more than the network has.
fn format_value(value: f64) -> String {
    let rounded = format!("{value:.8e}").parse::<f64>();
    rounded.unwrap_or(value).to_string()
}

impl Predictions {
    /// `site`, `time` and the columns of each target. A forecast has `site`, `origin`, `time` and `step`.
    pub fn header(&self) -> Vec<String> {
        let mut header: Vec<String> = match self.forecast {
            Some(_) => ["site", "origin", "time", "step"].map(String::from).into(),
            None => ["site", "time"].map(String::from).into(),
        };
        for name in self.targets() {
            let parts = ["predicted", "lower", "upper"].into_iter().take(self.parts);
            header.extend(parts.map(|part| format!("{name}_{part}")));
        }
        header
    }

    /// The sites and steps of an array's rows, in its order.
    fn array_rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let sites = &self.dataset.sites;
        (0..sites[0].len()).flat_map(|step| (0..sites.len()).map(move |site| (site, step)))
    }

    /// The values of a step, which has none unless it was predicted from.
    fn of(&self, site: usize, step: usize) -> &[f64] {
        let (steps, values) = (&self.steps[site], &self.values[site]);
        if !steps.contains(&step) {
            return &[];
        }
        let width = values.len() / steps.len();
        &values[(step - steps.start) * width..][..width]
    }

    /// Every prediction, in the order of the input. A forecast has one for each step ahead of each row.
    pub fn rows(&self) -> impl Iterator<Item = Prediction<'_>> {
        let times = self.dataset.written_times.iter();
        let times = times.flat_map(|times| (0..).map(|row| Cow::from(times.get(row))));
        let written = self.dataset.written.iter().zip(times);
        let written = written.map(|(row, time)| (row.place().0, row.place().1, time));
        let is_array = self.dataset.written.is_empty();
        let counted = self.array_rows().take_while(move |_| is_array);
        let rows = written.chain(counted.map(|(site, step)| (site, step, step.to_string().into())));
        let (forecast, targets) = (self.forecast.as_ref(), self.targets().len());
        rows.flat_map(move |(index, step, written)| {
            let site = &self.dataset.sites[index];
            let each = (1..).zip(self.of(index, step).chunks(targets * self.parts));
            let made = each.filter(|own| !own.1[0].is_nan());
            made.map(move |(ahead, all)| {
                let (values, bounds) = all.split_at(targets);
                let later = forecast.map(|own| Cow::from(own.date(site, step, ahead, &written)));
                Prediction {
                    site: &site.name,
                    origin: later.is_some().then(|| (written.clone(), ahead)),
                    time: later.unwrap_or_else(|| written.clone()),
                    values,
                    bounds: bounds.split_at_checked(targets).map(Into::into),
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
            let mut parts = vec![row.values];
            parts.extend(row.bounds.into_iter().flatten());
            let values =
                (0..row.values.len()).flat_map(|target| parts.iter().map(move |part| part[target]));
            let made = Vec::from_iter(ahead.chain(values.map(format_value)));
            let mut cells = vec![row.site];
            cells.extend(row.origin.iter().map(|(origin, _)| &**origin));
            cells.push(&row.time);
            cells.extend(made.iter().map(String::as_str));
            take(&cells)
        })
    }

    /// If the input was an array: the shape `[time, site, target]`, or `[time, site, step, target]`
    /// for a forecast, and the values in C order. With intervals, an axis before the targets has the
    /// prediction, the lower end and the upper end.
    pub fn array(&self) -> Option<(Vec<usize>, impl Iterator<Item = f32>)> {
        let times = self.steps.iter().map(Range::len).fold(0, usize::max);
        let mut shape = vec![times, self.steps.len()];
        shape.extend(self.forecast.iter().map(|forecast| forecast.horizon));
        shape.extend((self.parts > 1).then_some(self.parts));
        shape.push(self.targets().len());
        let width: usize = shape[2..].iter().product();
        let rows = (0..times)
            .flat_map(move |time| self.values.iter().map(move |site| (site, time * width)));
        let values = rows.flat_map(move |(site, start)| {
            (start..start + width)
                .map(|place| site.get(place).map_or(f32::NAN, |&value| value as f32))
        });
        self.dataset.written.is_empty().then_some((shape, values))
    }
}
