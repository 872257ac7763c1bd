//! The model of a run, with the rows that it learns from.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use refrain_data::Windows;
use refrain_dataset::Dataset;
use refrain_models::Regressor;
use refrain_recipes_core::Result;
use refrain_tensor::Parameters;

use crate::Predictor;
use crate::split::{Role, Split};
use crate::spreads::Spreads;
use crate::totals::{Pass, Totals};

pub(crate) struct SeriesTask {
    pub parameters: Parameters,
    pub model: Regressor,
    /// The same model on the same memory, without a graph.
    pub predictor: Predictor,
    pub dataset: Dataset,
    pub split: Split,
    /// What each site's errors are divided by, in the targets' units. Without them, the loss is that
    /// of the scaled targets.
    pub spreads: Option<Spreads>,
    /// The training rows, and then those of a refit, if that is possible.
    pub courses: Vec<Course>,
    pub totals: Totals,
    pub drift: f32,
    /// The sites with validation rows, and the steps from the first of those to the last.
    pub valid: Vec<(usize, Range<usize>)>,
}

/// Some sites in windows.
pub(crate) struct Course {
    /// The sequences of `windows`.
    pub sites: Vec<usize>,
    pub windows: Windows,
}

impl Course {
    /// Each site up to its end in `reach`.
    pub fn new(reach: &[(usize, usize)], window: usize) -> Self {
        let (sites, ends) = reach.iter().copied().unzip();
        Self {
            sites,
            windows: Windows::new(ends, window),
        }
    }
}

impl SeriesTask {
    /// Whether the loss goes through asinh's curve.
    pub fn is_curved(&self) -> bool {
        let scalers = &self.predictor.description.encoder.targets;
        self.spreads.is_some() && scalers[0].asinh_unit().is_some()
    }

    /// The model as it would be saved now.
    pub fn finished(&self, is_refitted: bool) -> Result<Cow<'_, Predictor>> {
        if !self.is_curved() {
            return Ok(Cow::Borrowed(&self.predictor));
        }
        let mut kept = self.predictor.clone();
        kept.description.encoder.gains = self.pass(is_refitted)?.gains.clone();
        Ok(Cow::Owned(kept))
    }

    /// A curved model's run through the rows that it learns from.
    pub fn pass(&self, is_refitted: bool) -> Result<Arc<Pass>> {
        let chosen = |site, row| self.is_trained(is_refitted, site, row);
        self.totals.pass(&self.parameters, is_refitted, || {
            Pass::new(
                &self.predictor,
                &self.dataset,
                chosen,
                (&self.split, &self.valid),
            )
        })
    }

    pub fn is_trained(&self, is_refit: bool, site: usize, row: usize) -> bool {
        self.split.is(Role::Train, site, row) || is_refit && self.split.is(Role::Valid, site, row)
    }

    /// Whether each site counts alike, in the loss and in the score that is reported.
    pub fn is_by_site(&self) -> bool {
        matches!(&self.spreads, Some(spreads) if spreads.is_by_site)
    }
}
