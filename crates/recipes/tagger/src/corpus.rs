//! The recordings of a training run.

use std::collections::HashSet;
use std::sync::Arc;

use refrain_dataset::{Layout, Site};
use refrain_models::Per;
use refrain_recipes_core::holdout::{ENOUGH, ONE_IN, one_in, originals, warn_of_overlap};
use refrain_recipes_core::inventory::{add_file, add_table};
use refrain_recipes_core::{Error, Result, ensure_settings};
use refrain_report::words::a_few;
use refrain_tensor::Seed;
use refrain_train::{Digest, Inventory, Progress, TrainSettings};

use crate::columns::{expected, id_in, infer, inherited};
use crate::labels::Classes;
use crate::recordings::Recordings;
use crate::source::sample;
use crate::split::Groups;
use crate::{Data, Settings};

/// Recordings with a label for each step say more, so this many can choose an epoch.
const ENOUGH_BY_STEP: usize = 10;

pub(crate) struct Corpus {
    pub columns: Layout,
    pub classes: Classes,
    /// The training data, and then any for validation.
    pub recordings: Arc<Recordings>,
    pub groups: Groups,
    /// The recordings that were given to validate on.
    pub valid: Vec<usize>,
    /// For each recording, the first with the same inputs.
    pub originals: Vec<usize>,
    pub inventory: Inventory,
}

/// The recordings that one model learns from, and those that it is validated on.
pub(crate) struct Division {
    pub train: Vec<usize>,
    pub valid: Vec<usize>,
}

impl Corpus {
    /// The data for training and for validation that is given, or else what the settings name, or else
    /// the sample. It is read by the `earlier` columns, if there are any.
    pub fn open(
        [data, validation]: [Option<&Data>; 2],
        settings: &Settings,
        earlier: Option<&Layout>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (run, per, mut inventory) = (&settings.run, settings.model.per, Inventory::default());
        ensure_settings!(
            data.is_none() || run.data.is_empty(),
            "the data is given, so leave out run.data"
        );
        let is_sample = data.is_none() && run.data.is_empty();
        let data = match data {
            Some(data) => data.clone(),
            None if is_sample => sample()?,
            None => Data::new(&run.data),
        };
        let mut given = settings.columns.clone();
        (given.id, given.dates) = (data.id.clone().or(given.id), data.dates.or(given.dates));
        let mut open = |noun, data: &Data, expected: &[&str], is_noted: bool| {
            let (tables, files) = data.open(expected, progress)?;
            for file in &files {
                add_file(&mut inventory, noun, file)?;
            }
            for table in tables.iter().filter(|_| files.is_empty() && is_noted) {
                add_table(&mut inventory, noun, table);
            }
            Ok::<_, Error>(tables)
        };
        // The sample is the same in every run.
        let tables = open("data file", &data, &given.expected(), !is_sample)?;
        let mut columns = match earlier {
            Some(earlier) => inherited(earlier, &tables, &given)?,
            None => infer(&tables, &given, progress)?,
        };
        let classes = Classes::of(&tables, &columns.targets[0], &settings.labels, progress)?;
        let mut recordings = Recordings::new(&columns, &classes, &tables[0]);
        let id = match &columns.site {
            Some(id) => id_in(&columns, &tables, Some(id))?,
            None => None,
        };
        let added = recordings.add(&tables, id, given.dates, progress)?;
        recordings.label(&added, &columns.targets[0], &classes, per, progress)?;
        let subjects = match &columns.subject {
            Some(column) => Some(recordings.subjects(&added, column, progress)?),
            None => None,
        };
        let groups = Groups::new(&recordings, subjects.as_deref(), per);
        columns.dates = recordings.dataset.layout.dates;

        let mut valid = Vec::new();
        let named = run.valid.as_ref().map(|path| Data::new([path]));
        if let Some(data) = validation.or(named.as_ref()) {
            let tables = open("validation file", data, &expected(&columns), true)?;
            let id = id_in(&columns, &tables, data.id.as_deref())?;
            let added = recordings.add(&tables, id, data.dates.or(given.dates), progress)?;
            recordings.label(&added, &columns.targets[0], &classes, per, progress)?;
            valid.extend(added.recordings.clone());
            let sites = &recordings.dataset.sites[added.recordings.clone()];
            let names = match &columns.subject {
                Some(column) if tables[0].column(&[column]).is_ok() => {
                    recordings.subjects(&added, column, progress)?
                }
                _ => sites.iter().map(|site| site.name.clone()).collect(),
            };
            let mut shared = groups.names();
            shared.retain(|name| names.contains(name));
            if !shared.is_empty() {
                progress.warn(&format!("{}: the training data has {}s of the same names, and if they are the same, the scores flatter the model: {}", added.name, groups.noun, a_few(&shared)));
            }
        }
        let digest = |site: &Site| {
            let mut bytes = Vec::new();
            site.each_row(0..site.len(), |_, row, _| {
                bytes.extend(row.iter().flat_map(|value| value.to_le_bytes()))
            })?;
            Ok(Digest::of(bytes))
        };
        let digests = recordings.dataset.sites.iter().map(digest);
        Ok(Self {
            originals: originals(digests.collect::<Result<Vec<_>>>()?),
            columns,
            classes,
            recordings: Arc::new(recordings),
            groups,
            valid,
            inventory,
        })
    }

    /// Whether validation would have too little to choose an epoch.
    pub fn has_few(&self, per: Per) -> bool {
        let (groups, recordings) = match self.valid.len() {
            0 => (self.groups.all.len() / ONE_IN, self.groups.recordings()),
            count => (count, self.valid.clone()),
        };
        let labels = |&index: &usize| &self.recordings.labels[index];
        let mut items = recordings.iter().flat_map(labels).flatten().count();
        if self.valid.is_empty() {
            items /= ONE_IN;
        }
        let enough = match per {
            Per::Step => ENOUGH * ENOUGH_BY_STEP,
            Per::Sequence => ENOUGH,
        };
        groups < ENOUGH_BY_STEP || items < enough
    }

    /// Divides `groups`, unless the user gave recordings to validate on.
    pub fn divide(
        &self,
        groups: &Groups,
        settings: &TrainSettings,
        seed: Seed,
        progress: &dyn Progress,
    ) -> Result<Division> {
        let dataset = &self.recordings.dataset;
        let (train, valid) = if self.valid.is_empty() {
            let [train, valid] =
                groups.hold_out(one_in(settings), seed.named("holdout"), &dataset.name)?;
            progress.note(&format!("holding out {}", valid.listed()));
            (train.recordings(), valid.recordings())
        } else {
            (groups.recordings(), self.valid.clone())
        };
        let trained: HashSet<_> = train.iter().map(|&index| self.originals[index]).collect();
        let is_shared = |&&index: &&usize| trained.contains(&self.originals[index]);
        let name = |&index: &usize| dataset.sites[index].name.clone();
        let shared: Vec<_> = valid.iter().filter(is_shared).map(name).collect();
        warn_of_overlap(&shared, "recording", progress);
        Ok(Division { train, valid })
    }
}
