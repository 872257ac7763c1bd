//! The day, the week and the year, as inputs.

use std::f64::consts::TAU;

use refrain_dataset::Interval;
use serde::{Deserialize, Serialize};

const DAY: f64 = 86_400.0;
/// Three of them tell the seven days of a week apart.
pub(crate) const HARMONICS: usize = 3;
/// Of fewer cycles, a model would learn the training data's own history.
const FEWEST: f64 = 3.0;
const SEVERAL: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cycle {
    Day,
    Week,
    Year,
}

impl Cycle {
    /// Those that have several steps, and that a `span` of seconds has often enough. One that the
    /// steps of a `look_back` hold several times is left out, since it is better read from those.
    pub fn within(interval: Interval, span: f64, look_back: usize) -> Vec<Self> {
        let shortest = (look_back as f64 / SEVERAL).max(1.5);
        let is_dated = !matches!(interval, Interval::Units(_));
        let fits =
            |own: &Self| (shortest * interval.length()..span / FEWEST).contains(&own.length());
        let all = [Self::Day, Self::Week, Self::Year].into_iter();
        all.filter(|own| is_dated && fits(own)).collect()
    }

    fn length(self) -> f64 {
        match self {
            Self::Day => DAY,
            Self::Week => 7.0 * DAY,
            Self::Year => 365.2425 * DAY,
        }
    }

    /// The name of its column in an ONNX graph.
    pub fn column(self) -> String {
        format!("time of {self:?}").to_lowercase()
    }

    /// The sine and the cosine of each harmonic at a local `time`.
    pub fn encode(self, time: f64, push: &mut impl FnMut(f64)) {
        let (sin, cos) = (TAU * (time / self.length()).rem_euclid(1.0)).sin_cos();
        let (mut sine, mut cosine) = (sin, cos);
        for _ in 0..HARMONICS {
            push(sine);
            push(cosine);
            (sine, cosine) = (sine * cos + cosine * sin, cosine * cos - sine * sin);
        }
    }
}
