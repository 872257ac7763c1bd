//! Cross-validation by pair.

use refrain_recipes_core::folds::{Folds, deal, json_of};
use refrain_recipes_core::{Result, Start};
use refrain_report::words::counted;
use refrain_train::{Inventory, Quiet, Ranks, Scores};

use crate::description::Description;
use crate::training::{Divided, learn};
use crate::{Corpus, Matcher, Settings};

/// The pairs before any is held out, and the fold of each training one.
pub(crate) struct Plan {
    corpus: Corpus,
    fold_of: Vec<usize>,
    pub inventory: Inventory,
}

impl Plan {
    /// Pairs with the same entry in `copies` stay together.
    pub fn new(
        corpus: &Corpus,
        copies: &[usize],
        settings: &Settings,
        inventory: &Inventory,
    ) -> Result<Self> {
        let copies = &copies[..corpus.train.len()];
        Ok(Self {
            fold_of: deal(copies, "pair", settings.split.folds, settings.train.seed)?,
            corpus: corpus.clone(),
            inventory: inventory.clone(),
        })
    }

    pub fn validate(
        &self,
        folds: &Folds<Settings>,
        start: &Start<Description>,
    ) -> Result<Vec<(String, Scores)>> {
        let headline = ["accuracy", "auc", "f1", "macro_f1", "pearson", "spearman"];
        folds.validate("pair", &headline, |fold, run, progress| {
            let (mut corpus, mut places) = (self.corpus.clone(), self.fold_of.iter());
            let mut tested = Vec::from_iter(
                corpus
                    .train
                    .extract_if(.., |_| places.next() == Some(&fold)),
            );
            let (copies, folder) = (corpus.originals(), run.path().to_owned());
            let divided = Divided::new(corpus, &copies, folds.settings, start, &Quiet)?;
            learn(divided, folds.settings, start.clone(), run, progress)?;
            if !Ranks::current().is_first() {
                return Ok(Default::default());
            }
            let matcher = Matcher::open(&folder)?;
            if self.corpus.has_only_duplicates() {
                tested.extend(self.corpus.look_alikes(&tested));
            }
            let scores = match matcher.labels().are_duplicates() {
                true => json_of(&matcher.evaluate_pairs(&tested, progress)?)?,
                false => json_of(&matcher.grade_pairs(&tested, progress)?)?,
            };
            Ok((counted(tested.len(), "pair"), scores))
        })
    }
}
