//! From a recording to the rows that the network reads.

use anyhow::{Result, ensure};
use refrain_data::{Moments, Scaler};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use super::Normalize;
use crate::dataset::{Dataset, FAR, Features, Layout, Site, bounded};

/// The time since a recording's first row, as an input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Elapsed {
    pub scaler: Scaler,
    /// Whether it is in seconds between dates, rather than in the user's unit.
    from_dates: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Encoder {
    pub normalize: Normalize,
    pub features: Features,
    pub elapsed: Option<Elapsed>,
}

fn elapsed(site: &Site) -> impl Iterator<Item = f64> {
    site.times.iter().map(|time| time - site.times[0])
}

impl Encoder {
    /// Looks at the `training` recordings alone.
    pub fn fit(
        dataset: &Dataset,
        training: &[usize],
        normalize: Normalize,
        reads_time: bool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let whole: Vec<_> = training
            .iter()
            .map(|&index| (index, dataset.sites[index].len()))
            .collect();
        let mut features = Features::fit(dataset, &whole, |_, _| true, progress)?;
        if normalize != Normalize::Recording {
            features.draw_in_tails(dataset, training)?;
        }
        let times = training
            .iter()
            .flat_map(|&index| elapsed(&dataset.sites[index]));
        Ok(Self {
            normalize,
            features,
            elapsed: reads_time.then(|| Elapsed {
                scaler: Scaler::new(times.collect()),
                from_dates: dataset.are_dates,
            }),
        })
    }

    /// The values in an encoded row.
    pub fn width(&self) -> usize {
        let copies = if self.normalize == Normalize::Both {
            self.features.measurements()
        } else {
            0
        };
        self.features.channels().sum::<usize>() + usize::from(self.elapsed.is_some()) + copies
    }

    /// The places in an encoded row of all that was measured.
    pub fn measured(&self, layout: &Layout) -> Vec<usize> {
        let mut places = self.features.measured(layout);
        if self.normalize == Normalize::Both {
            places.extend(self.width() - places.len()..self.width());
        }
        places
    }

    /// Says where `dataset` is unlike the training data.
    pub fn check(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<()> {
        if let Some(Elapsed { scaler, from_dates }) = self.elapsed {
            ensure!(
                from_dates == dataset.are_dates,
                "{}: the model reads times that are {}, and these are not",
                dataset.name,
                if from_dates {
                    "dates or times of day"
                } else {
                    "plain numbers"
                }
            );
            let times: Moments = dataset.sites.iter().flat_map(elapsed).collect();
            if scaler.apply(times.mean()) > FAR {
                progress.warn(&format!("{}: these recordings last far longer than those of training, so check the unit of their times", dataset.name));
            }
        }
        self.features.check_categories(dataset, progress)?;
        match self.normalize {
            Normalize::Training | Normalize::Both => self.features.check_scales(dataset, progress),
            Normalize::Recording => Ok(()),
        }
    }

    /// A recording's rows, which depend on no other recording.
    pub fn encode(&self, dataset: &Dataset, recording: usize) -> Result<Vec<f32>> {
        let (site, width) = (&dataset.sites[recording], self.width());
        let mut rows = Vec::with_capacity(site.len() * width);
        site.each_row(0..site.len(), |step, row, latest| {
            self.features
                .encode(dataset, row, latest, |value| rows.push(value));
            rows.extend(
                self.elapsed
                    .map(|elapsed| elapsed.scaler.apply(site.times[step] - site.times[0])),
            );
            rows.resize((step + 1) * width, 0.0);
        })?;
        if self.normalize != Normalize::Training {
            let places = self.measured(&dataset.layout);
            for (&place, &target) in places
                .iter()
                .zip(&places[places.len() - self.features.measurements()..])
            {
                let own = Scaler::new(rows[place..].iter().step_by(width).copied().collect());
                rows.chunks_exact_mut(width)
                    .for_each(|row| row[target] = own.apply(row[place]));
            }
        }
        Ok(rows.into_iter().map(bounded).collect())
    }
}
