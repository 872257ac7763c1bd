//! Where a run stands, and what it has decided from its scores.

use serde::{Deserialize, Serialize};

use crate::records::nan_for_null;
use crate::{Error, Goal, Keep, Schedule, Scores, TrainSettings};

/// The validated epoch whose model a run keeps, or goes on to refit.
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
pub(crate) struct RunState {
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
    /// The epoch with the best scores, where a later one is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak: Option<Best>,
    /// The epochs after which the held-out examples joined the others, once they have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refit_since: Option<usize>,
}

impl RunState {
    /// Whether the counts agree with each other, and leave room to count on.
    pub fn is_possible(&self) -> bool {
        let (skipped, waited) = (self.skipped_in_a_row, self.waited);
        let counts = [self.epochs, skipped, waited, self.plateaus];
        let is_past = |epoch| (1..=self.epochs).contains(&epoch);
        let best_fits = match &self.best {
            Some(best) => is_past(best.epoch),
            None => self.epochs == 0,
        };
        best_fits
            && self.refit_since.is_none_or(is_past)
            && self.step < u64::MAX / 2
            && counts.iter().all(|&count| count as u64 <= self.step)
    }

    /// The epoch with the best scores.
    pub fn peak(&self) -> Option<&Best> {
        self.peak.as_ref().or(self.best.as_ref())
    }

    /// Begins the refit, if the epoch that comes next is one of its own.
    pub fn begin_epoch(&mut self, settings: &TrainSettings) {
        if self.batches == 0 && self.epochs >= settings.validated_epochs() {
            self.refit_since.get_or_insert(self.epochs);
        }
    }

    /// Whether `patience` has run out.
    pub fn has_stalled(&self, settings: &TrainSettings) -> bool {
        let best = self.peak().map_or(0, |best| best.epoch);
        let since = best.max(settings.warmup_epochs() as usize);
        let stale = self.epochs.saturating_sub(since);
        self.batches == 0 && (1..=stale).contains(&settings.patience)
    }

    /// Whether the best model is as good as `stop_at` asks.
    pub fn has_reached(&self, settings: &TrainSettings, goals: &[Goal]) -> bool {
        let (Ok(Some((goal, wanted))), Some(best)) = (settings.stop(goals), &self.best) else {
            return false;
        };
        let (name, sign) = goal.direction();
        let suffices = |score: &f64| sign * score <= sign * wanted;
        self.batches == 0 && best.valid.get(name).is_some_and(suffices)
    }

    pub fn is_over(&self, settings: &TrainSettings, goals: &[Goal]) -> bool {
        self.epochs >= settings.epochs
            || self.refit_since.is_none()
                && (self.has_stalled(settings) || self.has_reached(settings, goals))
    }

    /// Whether the weights are the end of a refit, and so the run's model.
    pub fn is_refitted(&self, settings: &TrainSettings) -> bool {
        self.refit_since.is_some() && self.epochs >= settings.epochs
    }

    /// Ends an epoch with its scores. Returns whether its model is now the `best`.
    pub fn end_epoch(
        &mut self,
        valid: &Scores,
        goals: &[Goal],
        settings: &TrainSettings,
    ) -> Result<bool, Error> {
        (self.epochs, self.batches, self.loss) = (self.epochs + 1, 0, (0.0, 0.0));
        if self.refit_since.is_some() {
            return Ok(false);
        }
        let mut names = goals.iter().map(|goal| goal.direction().0);
        if let Some(name) = names.find(|name| !valid.contains_key(*name)) {
            let message = format!("validation gave no score called {name}");
            return Err(Error::Contract(message));
        }
        let beats = |peak: &Best| is_better(goals, valid, &peak.valid);
        let is_peak = self.peak().is_none_or(beats);
        let is_kept = is_peak || settings.keep == Keep::Last;
        if is_kept {
            self.peak = self.peak().filter(|_| !is_peak).cloned();
            self.best = Some(Best {
                epoch: self.epochs,
                step: self.step,
                valid: valid.clone(),
            });
        }
        if is_peak {
            self.waited = 0;
        } else if settings.schedule == Schedule::Plateau
            && self.epochs as f64 > settings.warmup_epochs()
        {
            self.waited += 1;
            if self.waited >= settings.decay_epochs {
                (self.waited, self.plateaus) = (0, self.plateaus + 1);
            }
        }
        Ok(is_kept)
    }
}

/// Whether `own` beats `other` on the first goal where they differ. A score that is not finite is
/// worst, and one that `other` was saved without is passed over.
fn is_better(goals: &[Goal], own: &Scores, other: &Scores) -> bool {
    let pairs = goals.iter().filter_map(|goal| {
        let (name, sign) = goal.direction();
        let badness = |score: &f64| match score.is_finite() {
            true => sign * score,
            false => f64::INFINITY,
        };
        Some((badness(own.get(name)?), badness(other.get(name)?)))
    });
    let (own, other): (Vec<_>, Vec<_>) = pairs.unzip();
    own < other
}
