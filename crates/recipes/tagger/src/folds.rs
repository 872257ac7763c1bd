//! Cross-validation: each recording is labelled by a model that never saw it or its subject.

use std::path::Path;

use refrain_recipes_core::folds::{Folds, mean_and_deviation};
use refrain_recipes_core::{Result, fault, teach};
use refrain_report::words::counted;
use refrain_tensor::Seed;
use refrain_train::{Evidence, Progress, Quiet, Run};
use serde::Serialize;

use crate::corpus::Division;
use crate::figures::figure;
use crate::split::Groups;
use crate::study::Study;
use crate::tables::{TextTable, headline, headline_header, score_row, table};
use crate::{APPLICATION, Evaluation, Metrics, Predictions};

/// One statistic of the folds' scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// Of the accuracy.
    pub accuracy: f64,
    /// Of Cohen's kappa, in the folds that have one.
    pub kappa: f64,
    /// Of macro-F1.
    pub macro_f1: f64,
}

/// The results of a cross-validation. It serialises as `folds.json` has it.
#[derive(Clone, Serialize)]
pub struct CrossValidation {
    /// The scores of each fold's own recordings.
    pub folds: Vec<Metrics>,
    /// Their means.
    pub mean: Spread,
    /// Their sample standard deviations.
    pub deviation: Spread,
    /// The scores of all out-of-fold predictions together.
    pub pooled: Evaluation,
    /// What no fold divides: `subject`, or `recording` where subjects are not known.
    pub divided_by: &'static str,
    #[serde(skip)]
    predictions: Predictions,
    /// Each recording's fold, from 1.
    #[serde(skip)]
    fold_of: Vec<usize>,
}

impl CrossValidation {
    /// The columns of a model's predictions, and then `scored` and `fold`.
    pub fn header(&self) -> Vec<String> {
        let mut header = self.predictions.header();
        header.extend(["scored".into(), "fold".into()]);
        header
    }

    /// Hands `take` each out-of-fold prediction under [`header`](Self::header).
    pub fn each_row(
        &self,
        mut take: impl FnMut(&[&str]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for (recording, item, row) in self.predictions.items() {
            let scored = self.predictions.scored(recording, item);
            let scored = scored.map_or("", |class| &self.pooled.labels[class]);
            row.cells(&[scored, &self.fold_of[recording].to_string()], &mut take)?;
        }
        Ok(())
    }

    pub(crate) fn evidence(&self, groups: &Groups) -> Evidence {
        let mut evidence = self.predictions.evidence(groups, "out-of-fold recording");
        evidence.examples += &format!(", divided by {}", self.divided_by);
        evidence
    }

    /// Each fold's scores, their mean and their deviation.
    pub fn table(&self) -> TextTable {
        let row = |(fold, metrics)| headline(&format!("fold {fold}"), metrics);
        let folds = (1..).zip(&self.folds).map(row);
        let spread = [("mean", self.mean), ("deviation", self.deviation)]
            .map(|(name, own)| score_row(name, [own.accuracy, own.kappa, own.macro_f1], ""));
        table("Folds", headline_header(), folds.chain(spread))
    }

    /// An HTML page of the scores and the out-of-fold predictions.
    pub fn report(&self) -> String {
        self.predictions
            .page("Cross-validation", Some(figure(self.table())))
    }
}

pub(crate) struct Fold {
    division: Division,
    tested: Groups,
}

/// The folds of a study, so that too many are refused before any training. Each is validated
/// on a part of its own training data.
pub(crate) fn plan(study: &Study) -> Result<Vec<Fold>> {
    let corpus = &study.corpus;
    let parts = study.settings.tagging.folds;
    let seed = Seed::new(study.settings.train.seed);
    let (groups, file) = (&corpus.groups, &corpus.recordings.dataset.name);
    let count = counted(groups.all.len(), groups.noun);
    let too_few = || {
        fault!(
            Data,
            "{file}: it has labels for {count}, which are too few for `tagging.folds = {parts}`"
        )
    };
    if parts > groups.all.len() {
        return Err(too_few());
    }
    let fold = |part| {
        let [rest, tested] = groups.without(part, parts, seed.named("folds"));
        let division = corpus.divide(&rest, &study.settings.train, seed.at(part as u64), &Quiet);
        let division = division.map_err(|_| too_few())?;
        Ok(Fold { division, tested })
    };
    (0..parts).map(fold).collect()
}

fn train_fold(
    study: &Study,
    fold: &Fold,
    run: Run,
    progress: &dyn Progress,
) -> Result<Predictions> {
    let task = study.prepare(&fold.division, run.path(), &Quiet)?;
    let (_, tested) = teach(&task, &study.settings.train, run, progress, |load_saved| {
        load_saved()?;
        let tested = task.predictions(&fold.tested.recordings(), progress)?;
        let evidence = tested.evidence(&fold.tested, "out-of-fold recording");
        Ok((evidence, tested))
    })?;
    Ok(tested)
}

/// Trains each fold in its own folder within `run`, or goes on with it.
pub(crate) fn cross_validate(
    study: &Study,
    folds: &[Fold],
    run: &Path,
    progress: &dyn Progress,
) -> Result<Option<CrossValidation>> {
    let (mut all, mut scores) = (None::<Predictions>, Vec::new());
    if !folds.is_empty() && study.corpus.columns.subject.is_none() {
        progress.warn("the folds are divided by recording, since no column names the subjects. If a subject has several recordings, the scores flatter the model: name that column with `columns.subject`");
    }
    let mut fold_of = vec![0; study.corpus.recordings.labels.len()];
    let runs = Folds {
        count: folds.len(),
        folder: run,
        application: APPLICATION,
        settings: &study.settings,
        inventory: &study.corpus.inventory,
        progress,
    };
    for (number, fold) in (1..).zip(folds) {
        let name = format!("fold {number}/{}", folds.len());
        let predictions = runs.train(number - 1, |run, own| train_fold(study, fold, run, own))?;
        let (tested, listed) = (fold.tested.recordings(), fold.tested.listed());
        let (metrics, _) = predictions.metrics(&tested);
        progress.note(&format!("{name}  kappa {:.3} on {listed}", metrics.kappa));
        scores.push(metrics);
        for recording in tested {
            fold_of[recording] = number;
        }
        match &mut all {
            Some(all) => all.by_recording.extend(predictions.by_recording),
            None => all = Some(predictions),
        }
    }
    let [mean, deviation] = [0, 1].map(|statistic| {
        let of =
            |score: fn(&Metrics) -> f64| mean_and_deviation(scores.iter().map(score))[statistic];
        Spread {
            accuracy: of(|metrics| metrics.accuracy),
            kappa: of(|metrics| metrics.kappa),
            macro_f1: of(|metrics| metrics.macro_f1),
        }
    });
    Ok(all.map(|predictions| CrossValidation {
        divided_by: study.corpus.groups.noun,
        folds: scores,
        mean,
        deviation,
        pooled: predictions.evaluation(),
        predictions,
        fold_of,
    }))
}
