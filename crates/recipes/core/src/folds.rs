//! Cross-validation: further runs within a run's folder, each tested on a part that it never saw.

use std::collections::BTreeSet;
use std::path::Path;

use rand::seq::SliceRandom;
use refrain_data::Moments;
use refrain_report::words::counted;
use refrain_store::write_atomically;
use refrain_tensor::Seed;
use refrain_train::Error::Interrupted;
use refrain_train::{Inventory, Progress, Ranks, Run, Scores};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Error, Result, ensure_data, fault};

/// The file of the folds' scores, in the run folder.
pub const FOLDS_FILE: &str = "folds.json";

/// The fold of each example, by its group in `groups`. A group is a `noun`, and is never divided.
pub fn deal<T: Ord>(groups: &[T], noun: &str, count: usize, seed: u64) -> Result<Vec<usize>> {
    let mut all = Vec::from_iter(BTreeSet::from_iter(groups));
    ensure_data!(
        count <= all.len(),
        "the data has {}, which is too few for `split.folds = {count}`",
        counted(all.len(), noun)
    );
    all.shuffle(&mut Seed::new(seed).named("folds").rng());
    let places = std::collections::BTreeMap::from_iter(all.into_iter().zip(0..));
    Ok(groups.iter().map(|own| places[own] % count).collect())
}

/// The mean and the sample deviation of the `scores` that are numbers.
pub fn mean_and_deviation(scores: impl Iterator<Item = f64>) -> [f64; 2] {
    let moments = Moments::from_iter(scores);
    let count = moments.count() as f64;
    let deviation = moments.deviation() * (count / (count - 1.0)).sqrt();
    match moments.count() {
        0 => [f64::NAN; 2],
        _ => [moments.mean(), deviation],
    }
}

/// Passes on all but the notes, which the fold's own log has.
struct Terse<'a>(&'a dyn Progress, &'a str);

impl Progress for Terse<'_> {
    fn begin(&self, stage: &str, total: usize) {
        self.0.begin(&format!("{}, {stage}", self.1), total);
    }

    fn advance(&self, items: usize, detail: &str) {
        self.0.advance(items, detail);
    }

    fn end(&self) {
        self.0.end();
    }

    fn warn(&self, line: &str) {
        self.0.warn(&format!("{}: {line}", self.1));
    }

    fn should_stop(&self) -> bool {
        self.0.should_stop()
    }
}

/// What the folds of a run share.
pub struct Folds<'a, S> {
    pub count: usize,
    /// That of the whole run.
    pub folder: &'a Path,
    pub application: &'a str,
    pub settings: &'a S,
    pub inventory: &'a Inventory,
    pub progress: &'a dyn Progress,
}

impl<S: Serialize + DeserializeOwned> Folds<'_, S> {
    /// Hands `train` the run of the fold `index`, which is resumed if it was begun.
    pub fn train<T>(
        &self,
        index: usize,
        train: impl FnOnce(Run, &dyn Progress) -> Result<T>,
    ) -> Result<T> {
        let name = format!("fold {}/{}", index + 1, self.count);
        let folder = self.folder.join(format!("fold-{}", index + 1));
        let mut run = match Run::exists(&folder) {
            true => Run::resume(&folder, self.application)?,
            false => Run::create(&folder, self.application)?,
        };
        run.declare(self.settings, self.inventory)?;
        train(run, &Terse(self.progress, &name)).map_err(|mut error| {
            // It is the whole run that the user resumes.
            if let Error::Run(Interrupted { folder, .. }) = &mut error {
                *folder = self.folder.to_owned();
            }
            error.at(name)
        })
    }

    /// Trains each fold, and writes their scores. `train` gives what its fold was tested on, and
    /// its scores as JSON. Those that `headline` names, such as `median/nse`, are summed up and
    /// returned: for each fold, and then their mean and their deviation.
    pub fn validate(
        &self,
        divided_by: &str,
        headline: &[&str],
        mut train: impl FnMut(usize, Run, &dyn Progress) -> Result<(String, Value)>,
    ) -> Result<Vec<(String, Scores)>> {
        let (mut rows, mut folds) = (Vec::new(), Vec::new());
        for index in 0..self.count {
            let (tested, mut all) = self.train(index, |run, own| train(index, run, own))?;
            let score = |key: &&str| {
                let value = all.pointer(&format!("/{key}"))?.as_f64();
                Some((key.replace('/', "_"), value.unwrap_or(f64::NAN)))
            };
            let scores = Scores::from_iter(headline.iter().filter_map(score));
            let line = format!("fold {}/{} was tested on {tested}", index + 1, self.count);
            self.progress.note(&line);
            rows.push((format!("fold {}", index + 1), scores));
            all["tested"] = tested.into();
            folds.push(all);
        }
        if folds.is_empty() || !Ranks::current().is_first() {
            return Ok(Vec::new());
        }
        let [mean, deviation] = [0, 1].map(|statistic| {
            let of = |key: &String| {
                let scores = rows.iter().filter_map(|row| row.1.get(key).copied());
                (key.clone(), mean_and_deviation(scores)[statistic])
            };
            Scores::from_iter(rows[0].1.keys().map(of))
        });
        let whole =
            json!({"divided_by": divided_by, "folds": folds, "mean": mean, "deviation": deviation});
        let text = format!("{whole}\n");
        write_atomically(&self.folder.join(FOLDS_FILE), text.as_bytes())?;
        rows.extend([("mean".into(), mean), ("deviation".into(), deviation)]);
        Ok(rows)
    }
}

/// Some scores as JSON.
pub fn json_of(scores: &impl Serialize) -> Result<Value> {
    serde_json::to_value(scores).map_err(|cause| fault!(Data, "{cause}"))
}
