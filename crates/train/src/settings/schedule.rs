//! The learning rate over a run.

use std::f64::consts::PI;

use super::{Schedule, TrainSettings};

impl TrainSettings {
    /// The learning rate after `epochs`, whole and in part, in which `plateaus` were met.
    pub(crate) fn learning_rate(&self, epochs: f64, plateaus: usize) -> f64 {
        let warmup = self.warmup_epochs();
        if epochs < warmup {
            return self.lr * epochs / warmup;
        }
        let falling = self.validated_epochs() as f64 - warmup;
        let decays = (epochs / self.decay_epochs as f64).floor();
        let factor = match self.schedule {
            Schedule::Cosine => (1.0 + (PI * (epochs - warmup) / falling).cos()) / 2.0,
            Schedule::Step => self.decay_factor.powf(decays),
            Schedule::Plateau => self.decay_factor.powf(plateaus as f64),
            Schedule::Constant => 1.0,
        };
        self.lr * factor
    }

    /// The same in a refit that began after the epoch `since`.
    pub(crate) fn refit_rate(&self, epochs: f64, since: usize, plateaus: usize) -> f64 {
        if self.schedule != Schedule::Cosine {
            return self.learning_rate(epochs, plateaus);
        }
        let refit = Self {
            epochs: self.epochs - since,
            refit: 0.0,
            ..self.clone()
        };
        refit.learning_rate(epochs - since as f64, plateaus)
    }

    /// The epochs before the refit.
    pub(crate) fn validated_epochs(&self) -> usize {
        self.epochs - (self.refit * self.epochs as f64) as usize
    }

    pub(crate) fn warmup_epochs(&self) -> f64 {
        (self.warmup * self.validated_epochs() as f64).min(self.max_warmup_epochs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedule_warms_up_and_then_goes_its_own_way() {
        for (schedule, expected) in [
            (Schedule::Cosine, [1.0, 2.0, 1.0, 0.0]),
            (Schedule::Step, [1.0, 2.0, 0.5, 0.0625]),
            (Schedule::Plateau, [1.0, 1.0, 1.0, 1.0]),
            (Schedule::Constant, [1.0, 2.0, 2.0, 2.0]),
        ] {
            let settings = TrainSettings {
                epochs: 25,
                lr: 2.0,
                warmup: 0.12,
                schedule,
                ..TrainSettings::default()
            };
            for (epochs, expected) in [1.5, 3.0, 14.0, 25.0].into_iter().zip(expected) {
                let rate = settings.learning_rate(epochs, 1);
                assert!(
                    (rate - expected).abs() < 1e-12,
                    "{schedule:?} at {epochs}: {rate}"
                );
            }
        }
    }
}
