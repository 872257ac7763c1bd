//! Where a run stands, and what it has decided from its scores.

use serde::{Deserialize, Serialize};

use crate::records::nan_for_null;
use crate::{Error, Goal, Schedule, Scores, TrainSettings};

/// The epoch whose model a run keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Best {
    /// Its number, from 1.
    pub epoch: usize,
    /// The steps of the run at its end.
    pub step: u64,
    /// Its validation scores.
    #[serde(deserialize_with = "nan_for_null::scores")]
    pub valid: Scores,
}

/// All of a run's state that is not a tensor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Standing {
    /// The epochs that are over.
    pub epochs: usize,
    /// The batches of the next one that are over.
    pub batches: usize,
    /// The steps so far, skipped ones included.
    pub step: u64,
    /// The sum and the weight of this epoch's losses.
    pub loss: (f64, f64),
    pub skipped_in_a_row: usize,
    pub best: Option<Best>,
    /// The epochs since the best one, the warm-up or the last plateau, whichever came last.
    pub waited: usize,
    pub plateaus: usize,
}

impl Standing {
    /// Whether the counts agree with each other, and leave room to count on.
    pub fn is_possible(&self) -> bool {
        let counts = [
            self.epochs,
            self.skipped_in_a_row,
            self.waited,
            self.plateaus,
        ];
        let best_fits = match &self.best {
            Some(best) => (1..=self.epochs).contains(&best.epoch),
            None => self.epochs == 0,
        };
        best_fits
            && self.step < u64::MAX / 2
            && counts.iter().all(|&count| count as u64 <= self.step)
    }

    /// Whether `patience` has run out.
    pub fn has_stalled(&self, settings: &TrainSettings) -> bool {
        let best = self.best.as_ref().map_or(0, |best| best.epoch);
        let stale = self
            .epochs
            .saturating_sub(best.max(settings.warmup_epochs() as usize));
        self.batches == 0 && (1..=stale).contains(&settings.patience)
    }

    /// Whether the best model is as good as `stop_at` asks.
    pub fn has_reached(&self, settings: &TrainSettings, goals: &[Goal]) -> bool {
        let (Ok(Some((goal, wanted))), Some(best)) = (settings.stop(goals), &self.best) else {
            return false;
        };
        let (name, sign) = goal.direction();
        self.batches == 0
            && best
                .valid
                .get(name)
                .is_some_and(|score| sign * score <= sign * wanted)
    }

    pub fn is_over(&self, settings: &TrainSettings, goals: &[Goal]) -> bool {
        self.epochs >= settings.epochs
            || self.has_stalled(settings)
            || self.has_reached(settings, goals)
    }

    /// Ends an epoch with its scores. Returns whether they are the best so far.
    pub fn end_epoch(
        &mut self,
        valid: &Scores,
        goals: &[Goal],
        settings: &TrainSettings,
    ) -> Result<bool, Error> {
        let least = self
            .best
            .as_ref()
            .map(|best| badness(goals, &best.valid))
            .transpose()?;
        let own = badness(goals, valid)?;
        let is_best = least.is_none_or(|least| own < least);
        (self.epochs, self.batches, self.loss) = (self.epochs + 1, 0, (0.0, 0.0));
        if is_best {
            self.best = Some(Best {
                epoch: self.epochs,
                step: self.step,
                valid: valid.clone(),
            });
            self.waited = 0;
        } else if settings.schedule == Schedule::Plateau
            && self.epochs as f64 > settings.warmup_epochs()
        {
            self.waited += 1;
            if self.waited >= settings.decay_epochs {
                (self.waited, self.plateaus) = (0, self.plateaus + 1);
            }
        }
        Ok(is_best)
    }
}

/// The scores of the goals, turned so that lower is better. One that is not finite is worst.
fn badness(goals: &[Goal], scores: &Scores) -> Result<Vec<f64>, Error> {
    let one = |goal: &Goal| {
        let (name, sign) = goal.direction();
        let score = scores
            .get(name)
            .ok_or_else(|| Error::Contract(format!("validation gave no score called {name}")))?;
        Ok(if score.is_finite() {
            sign * score
        } else {
            f64::INFINITY
        })
    };
    goals.iter().map(one).collect()
}
