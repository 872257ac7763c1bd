//! A label's logits as a linear function of a few likenesses. A few hundred pairs settle that.

use serde::{Deserialize, Serialize};

/// The most pairs that are fitted, the steps of the descent, and their momentum.
const MOST_PAIRS: usize = 10_000;
const STEPS: usize = 300;
const MOMENTUM: f32 = 0.9;
/// How many pairs' worth of belief there is that only the first likeness counts.
const BELIEF: f32 = 10.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prior {
    /// The mean and the deviation of each likeness that it reads.
    scales: Vec<[f32; 2]>,
    /// For each output, a weight for each of those, and a bias.
    weights: Vec<Vec<f32>>,
}

pub(crate) fn softmax(logits: &[f32]) -> Vec<f64> {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    let share = |&own: &f32| (f64::from(own) - f64::from(top)).exp();
    let shares = Vec::from_iter(logits.iter().map(share));
    let total: f64 = shares.iter().sum();
    shares.iter().map(|own| own / total).collect()
}

impl Prior {
    /// A softmax regression on the `first` likenesses of pairs with these `targets`.
    pub fn fit(likenesses: &[impl AsRef<[f32]>], first: usize, targets: &[Vec<f32>]) -> Self {
        let pairs = likenesses.iter().map(AsRef::as_ref).zip(targets);
        let pairs = Vec::from_iter(pairs.step_by(targets.len().div_ceil(MOST_PAIRS)));
        let count = pairs.len() as f32;
        let scale = |at: usize| {
            let mean = pairs.iter().map(|own| own.0[at]).sum::<f32>() / count;
            let squares: f32 = pairs.iter().map(|own| (own.0[at] - mean).powi(2)).sum();
            [mean, (squares / count).sqrt().max(1e-3)]
        };
        let weights = vec![vec![0.0; first + 1]; targets[0].len()];
        let (mut pace, scales) = (weights.clone(), (0..first).map(scale).collect());
        let mut own = Self { scales, weights };
        for _ in 0..STEPS {
            for (pace, weights) in pace.iter_mut().zip(&own.weights) {
                for (at, (pace, weight)) in pace.iter_mut().zip(weights).enumerate() {
                    let is_doubted = (1..first).contains(&at);
                    let belief = if is_doubted { BELIEF } else { 0.1 };
                    *pace = MOMENTUM * *pace + weight * (belief / count).min(1.0);
                }
            }
            for (likenesses, target) in &pairs {
                let shares = softmax(&own.logits(likenesses));
                for ((pace, share), target) in pace.iter_mut().zip(shares).zip(*target) {
                    for (pace, input) in pace.iter_mut().zip(own.scaled(likenesses).chain([1.0])) {
                        *pace += (share as f32 - target) * input / count;
                    }
                }
            }
            for (weight, pace) in own.weights.iter_mut().flatten().zip(pace.iter().flatten()) {
                *weight -= pace / 2.0;
            }
        }
        own
    }

    pub fn outputs(&self) -> usize {
        self.weights.len()
    }

    pub fn scaled(&self, likenesses: &[f32]) -> impl Iterator<Item = f32> {
        let all = likenesses.iter().zip(&self.scales);
        all.map(|(own, [mean, deviation])| (own - mean) / deviation)
    }

    pub fn logits(&self, likenesses: &[f32]) -> Vec<f32> {
        let logit = |weights: &Vec<f32>| {
            let inputs = self.scaled(likenesses).chain([1.0]).zip(weights);
            inputs.map(|(input, weight)| input * weight).sum()
        };
        self.weights.iter().map(logit).collect()
    }
}
