//! Cross-validation by pair.

use refrain_recipes_core::folds::{Folds, deal, json_of};
use refrain_recipes_core::{Result, Start};
use refrain_report::words::counted;
use refrain_train::{Quiet, Ranks, Scores};

use crate::description::Description;
use crate::study::Study;
use crate::training::{Divided, learn};
use crate::{Matcher, Settings};

/// The pairs before any is held out, and the fold of each training one.
pub(crate) struct Plan {
    study: Study,
    fold_of: Vec<usize>,
}

impl Plan {
    /// Pairs with the same entry in `copies` stay together.
    pub fn new(study: Study, copies: &[usize], settings: &Settings) -> Result<Self> {
        let copies = &copies[..study.train.len()];
        let fold_of = deal(copies, "pair", settings.split.folds, settings.train.seed)?;
        Ok(Self { study, fold_of })
    }

    pub fn validate(
        &self,
        folds: &Folds<Settings>,
        start: &Start<Description>,
    ) -> Result<Vec<(String, Scores)>> {
        let headline = ["accuracy", "auc", "f1", "macro_f1", "pearson", "spearman"];
        folds.validate("pair", &headline, |fold, run, progress| {
            let (mut study, mut places) = (self.study.clone(), self.fold_of.iter());
            let tested = study.train.extract_if(.., |_| places.next() == Some(&fold));
            let mut tested = Vec::from_iter(tested);
            let (copies, folder) = (study.originals(), run.path().to_owned());
            let divided = Divided::new(study, &copies, folds.settings, start, &Quiet)?;
            learn(divided, folds.settings, start, run, progress)?;
            if !Ranks::current().is_first() {
                return Ok(Default::default());
            }
            let matcher = Matcher::open(&folder)?;
            if self.study.has_only_duplicates() {
                tested.extend(self.study.look_alikes(&tested));
            }
            let scores = match matcher.labels().are_duplicates() {
                true => json_of(&matcher.evaluate_pairs(&tested, progress)?)?,
                false => json_of(&matcher.grade_pairs(&tested, progress)?)?,
            };
            Ok((counted(tested.len(), "pair"), scores))
        })
    }
}
