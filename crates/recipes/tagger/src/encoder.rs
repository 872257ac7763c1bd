//! From a recording to the rows that the network reads.

use refrain_data::{Moments, Scaler};
use refrain_dataset::{Dataset, FAR, Features, Layout, Site, bounded};
use refrain_recipes_core::{Result, ensure_data};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use crate::{Normalize, TaggingSettings};

/// The time since a recording's first row, as an input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Elapsed {
    pub scaler: Scaler,
    /// Whether it is in seconds between dates, rather than in the user's unit.
    from_dates: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Encoder {
    pub normalize: Normalize,
    pub features: Features,
    pub elapsed: Option<Elapsed>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Changes>,
}

/// How far each scaled measurement has moved in some steps, as further inputs. A network is slow
/// to find the shape of a smooth curve in its values alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Changes {
    /// The first row stands for those before it.
    pub steps: usize,
    pub scalers: Vec<Scaler>,
}

/// The change at each of `rows` of the value at `place`.
fn changes(rows: &[f32], width: usize, place: usize, steps: usize) -> impl Iterator<Item = f64> {
    let value = move |row: usize| f64::from(rows[row * width + place]);
    (0..rows.len() / width).map(move |row| value(row) - value(row.saturating_sub(steps)))
}

fn elapsed(site: &Site) -> impl Iterator<Item = f64> {
    site.times.iter().map(|time| time - site.times[0])
}

impl Encoder {
    /// Looks at the `training` recordings alone.
    pub fn fit(
        dataset: &Dataset,
        training: &[usize],
        settings: &TaggingSettings,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (normalize, sites) = (settings.normalize, &dataset.sites);
        let whole = Vec::from_iter(training.iter().map(|&index| (index, sites[index].len())));
        let mut features = Features::fit(dataset, &whole, |_, _| true, progress)?;
        if normalize != Normalize::Recording {
            features.draw_in_tails(dataset, training)?;
        }
        let times = training.iter().flat_map(|&index| elapsed(&sites[index]));
        let mut encoder = Self {
            changes: Vec::new(),
            normalize,
            features,
            elapsed: dataset.layout.reads_time.then(|| Elapsed {
                scaler: Scaler::new(times.collect()),
                from_dates: dataset.are_dates,
            }),
        };
        let (places, width) = (encoder.features.measured(&dataset.layout), encoder.width());
        let mut moments = vec![vec![Moments::default(); places.len()]; settings.changes.len()];
        for &recording in training.iter().filter(|_| !settings.changes.is_empty()) {
            let rows = encoder.encode(dataset, recording)?;
            for (&steps, moments) in settings.changes.iter().zip(&mut moments) {
                for (&place, moments) in places.iter().zip(moments) {
                    changes(&rows, width, place, steps).for_each(|change| moments.add(change));
                }
            }
        }
        let fitted = |(&steps, moments): (&usize, Vec<Moments>)| Changes {
            steps,
            scalers: moments.into_iter().map(Scaler::new).collect(),
        };
        encoder.changes = settings.changes.iter().zip(moments).map(fitted).collect();
        Ok(encoder)
    }

    /// Whether one that was read from a file fits its layout.
    pub fn fits(&self, layout: &Layout) -> bool {
        let fits = |own: &Changes| own.scalers.len() == self.features.measured(layout).len();
        self.features.fit_layout(layout) && self.changes.iter().all(fits)
    }

    /// The values in an encoded row.
    pub fn width(&self) -> usize {
        let changes = self.changes.iter().map(|changes| changes.scalers.len());
        self.before_changes() + changes.sum::<usize>()
    }

    /// Those before the changes.
    pub fn before_changes(&self) -> usize {
        match self.normalize {
            Normalize::Both => self.before_copies() + self.features.measurements(),
            _ => self.before_copies(),
        }
    }

    /// Those before the copies that are scaled by their own recording.
    fn before_copies(&self) -> usize {
        self.features.channels().sum::<usize>() + usize::from(self.elapsed.is_some())
    }

    /// The places in an encoded row of all that was measured.
    pub fn measured(&self, layout: &Layout) -> Vec<usize> {
        let mut places = self.features.measured(layout);
        places.extend(self.before_copies()..self.width());
        places
    }

    /// Says where `dataset` is unlike the training data.
    pub fn check(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        if let Some(Elapsed { scaler, from_dates }) = self.elapsed {
            let kind = match from_dates {
                true => "dates or times of day",
                false => "plain numbers",
            };
            ensure_data!(
                from_dates == dataset.are_dates,
                "{}: the model reads times that are {kind}, and these are not",
                dataset.name
            );
            let times: Moments = dataset.sites.iter().flat_map(elapsed).collect();
            if scaler.apply(times.mean()) > FAR {
                progress.warn(&format!("{}: these recordings last far longer than those of training, so check the unit of their times", dataset.name));
            }
        }
        self.features.check_categories(dataset, progress)?;
        if self.normalize != Normalize::Recording {
            self.features.check_scales(dataset, progress)?;
        }
        Ok(())
    }

    /// A recording's rows, which depend on no other recording.
    pub fn encode(&self, dataset: &Dataset, recording: usize) -> Result<Vec<f32>> {
        let (site, width) = (&dataset.sites[recording], self.width());
        let mut rows = Vec::with_capacity(site.len() * width);
        site.each_row(0..site.len(), |step, row, latest| {
            self.features
                .encode(dataset, row, latest, |value| rows.push(value));
            if let Some(elapsed) = self.elapsed {
                rows.push(elapsed.scaler.apply(site.times[step] - site.times[0]));
            }
            rows.resize((step + 1) * width, 0.0);
        })?;
        let places = self.features.measured(&dataset.layout);
        if self.normalize != Normalize::Training {
            for (copy, &place) in (self.before_changes() - places.len()..).zip(&places) {
                let is_copied = self.normalize == Normalize::Both;
                let target = if is_copied { copy } else { place };
                let own = Scaler::new(rows[place..].iter().step_by(width).copied().collect());
                rows.chunks_exact_mut(width)
                    .for_each(|row| row[target] = own.apply(row[place]));
            }
        }
        let mut rows = Vec::from_iter(rows.into_iter().map(bounded));
        let mut target = self.before_changes();
        for own in &self.changes {
            for (&place, scaler) in places.iter().zip(&own.scalers) {
                let moved = changes(&rows, width, place, own.steps);
                let scaled = Vec::from_iter(moved.map(|change| bounded(scaler.apply(change))));
                for (row, change) in rows.chunks_exact_mut(width).zip(scaled) {
                    row[target] = change;
                }
                target += 1;
            }
        }
        Ok(rows)
    }
}
