//! Mean and variance normalisation.

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};

use super::Features;
use crate::Error;

/// A column that varies less than this is constant but for rounding, which must not be magnified.
const LEAST_DEVIATION: f64 = 1e-4;

/// Where the mean and variance of each column come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Normalization {
    /// Features are left as they are.
    #[default]
    None,
    /// The utterance's own mean is subtracted.
    UtteranceMean,
    /// The utterance is brought to mean 0 and variance 1.
    Utterance,
    /// The training set's [`Statistics`] are used. This needs no look ahead.
    Corpus,
}

/// The mean and standard deviation of each column of a set of features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Statistics {
    mean: Vec<f32>,
    /// 1 for a constant column.
    deviation: Vec<f32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    mean: Vec<f32>,
    deviation: Vec<f32>,
}

impl TryFrom<Unchecked> for Statistics {
    type Error = Error;

    fn try_from(Unchecked { mean, deviation }: Unchecked) -> Result<Self, Error> {
        let sound = |(mean, deviation): (&f32, &f32)| {
            mean.is_finite() && deviation.is_normal() && *deviation > 0.0
        };
        if mean.len() != deviation.len() || !mean.iter().zip(&deviation).all(sound) {
            let message =
                "feature statistics need a finite mean and a positive deviation for each column";
            return Err(Error::Features(message.into()));
        }
        Ok(Self { mean, deviation })
    }
}

impl Statistics {
    /// Weighs every frame equally. The features must share one width and have at least one frame.
    pub fn fit(corpus: impl IntoIterator<Item = impl Borrow<Features>>) -> Result<Self, Error> {
        let mut corpus = corpus.into_iter().peekable();
        let width = corpus.peek().map_or(0, |features| features.borrow().width);
        let mut sums = vec![(0.0, 0.0); width];
        let mut frames = 0;
        for features in corpus {
            let features = features.borrow();
            check_width(width, features)?;
            frames += features.frames();
            for row in features.rows() {
                for ((sum, squares), &value) in sums.iter_mut().zip(row) {
                    *sum += f64::from(value);
                    *squares += f64::from(value).powi(2);
                }
            }
        }
        if frames == 0 {
            let message = "no recording is long enough to give a frame of features";
            return Err(Error::Features(message.into()));
        }
        let column = |(sum, squares): (f64, f64)| {
            let mean = sum / frames as f64;
            let deviation = (squares / frames as f64 - mean * mean).max(0.0).sqrt();
            let is_constant = deviation < LEAST_DEVIATION;
            let deviation = if is_constant { 1.0 } else { deviation };
            (mean as f32, deviation as f32)
        };
        let (mean, deviation) = sums.into_iter().map(column).unzip();
        Self::given(mean, deviation)
    }

    /// Known ones: a finite mean and a positive deviation for each column.
    pub fn given(mean: Vec<f32>, deviation: Vec<f32>) -> Result<Self, Error> {
        Unchecked { mean, deviation }.try_into()
    }

    /// Each column's mean.
    pub fn mean(&self) -> &[f32] {
        &self.mean
    }

    /// Each column's deviation.
    pub fn deviation(&self) -> &[f32] {
        &self.deviation
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.mean.len()
    }

    /// Subtracts each column's mean and divides by its deviation.
    pub fn apply(&self, features: &mut Features) -> Result<(), Error> {
        check_width(self.width(), features)?;
        for row in features.rows_mut() {
            for ((value, mean), deviation) in row.iter_mut().zip(&self.mean).zip(&self.deviation) {
                *value = (*value - mean) / deviation;
            }
        }
        Ok(())
    }
}

impl Features {
    /// Normalises each column in place. Only [`Normalization::Corpus`] uses `corpus`, and needs it.
    pub fn normalize(
        &mut self,
        method: Normalization,
        corpus: Option<&Statistics>,
    ) -> Result<(), Error> {
        match method {
            Normalization::None => Ok(()),
            Normalization::Corpus => {
                let missing = || Error::Features("corpus normalisation has no statistics".into());
                corpus.ok_or_else(missing)?.apply(self)
            }
            _ if self.values.is_empty() => Ok(()),
            Normalization::Utterance => Statistics::fit([&*self])?.apply(self),
            Normalization::UtteranceMean => {
                let mut statistics = Statistics::fit([&*self])?;
                statistics.deviation.fill(1.0);
                statistics.apply(self)
            }
        }
    }
}

fn check_width(width: usize, features: &Features) -> Result<(), Error> {
    match features.width {
        own if own == width => Ok(()),
        own => Err(Error::Features(format!(
            "the statistics have {width} columns, but these features have {own}"
        ))),
    }
}
