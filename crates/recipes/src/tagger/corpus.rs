//! The recordings of a training run.

use std::sync::Arc;

use anyhow::Result;
use refrain_models::Per;
use refrain_report::words::a_few;
use refrain_tensor::Seed;
use refrain_train::{Digest, Inventory, Progress, TrainSettings};

use super::columns::Columns;
use super::labels::Classes;
use super::recordings::Recordings;
use super::split::Groups;
use super::{Data, Settings, files};
use crate::holdout::{ENOUGH, ONE_IN, one_in, originals, warn_of_overlap};
use crate::inventory::add_file;

/// Recordings with a label for each step say more, so this many can choose an epoch.
const ENOUGH_BY_STEP: usize = 10;

pub(super) struct Corpus {
    pub columns: Columns,
    pub classes: Classes,
    /// The training data, and then any for validation.
    pub recordings: Arc<Recordings>,
    pub groups: Groups,
    /// The recordings of `--valid`.
    pub valid: Vec<usize>,
    /// For each recording, the first with the same inputs.
    pub originals: Vec<usize>,
    pub inventory: Inventory,
}

/// The recordings that one model learns from, and those that it is validated on.
pub(super) struct Division {
    pub train: Vec<usize>,
    pub valid: Vec<usize>,
}

impl Corpus {
    /// The data that the settings name, or else the sample. It is read by the `earlier` columns, if
    /// there are any.
    pub fn read(
        settings: &Settings,
        earlier: Option<&Columns>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (given, per, mut inventory) =
            (&settings.columns, settings.model.per, Inventory::default());
        let mut open = |noun, paths: &[_], expected: &[&str]| {
            let files = Data::new(paths).files(progress)?;
            let tables = files::open(&files, expected, progress)?;
            files
                .iter()
                .try_for_each(|file| add_file(&mut inventory, noun, file))
                .map(|()| tables)
        };
        let tables = open("data file", &settings.run.data, &given.expected())?;
        let mut columns = match earlier {
            Some(earlier) => earlier.inherited(&tables, given)?,
            None => Columns::infer(&tables, given, progress)?,
        };
        let classes = Classes::of(&tables, &columns.label, &settings.labels, progress)?;
        let mut recordings = Recordings::new(&columns, &classes, &tables[0]);
        let id = columns
            .id
            .as_deref()
            .map(|id| columns.id_in(&tables, Some(id)))
            .transpose()?
            .flatten();
        let added = recordings.add(&tables, id, given.dates, progress)?;
        recordings.label(&added, &columns.label, &classes, per, progress)?;
        let subjects = columns
            .subject
            .as_ref()
            .map(|column| recordings.subjects(&added, column, progress))
            .transpose()?;
        let groups = Groups::new(&recordings, added.recordings.end, subjects.as_deref(), per);
        columns.dates = recordings.dataset.layout.dates;

        let mut valid = Vec::new();
        if let Some(path) = &settings.run.valid {
            let tables = open(
                "validation file",
                std::slice::from_ref(path),
                &columns.expected(),
            )?;
            let added = recordings.add(
                &tables,
                columns.id_in(&tables, None)?,
                given.dates,
                progress,
            )?;
            recordings.label(&added, &columns.label, &classes, per, progress)?;
            valid.extend(added.recordings.clone());
            let names = match columns
                .subject
                .as_ref()
                .filter(|column| tables[0].column(&[column]).is_ok())
            {
                Some(column) => recordings.subjects(&added, column, progress)?,
                None => valid
                    .iter()
                    .map(|&index| recordings.dataset.sites[index].name.clone())
                    .collect(),
            };
            let shared: Vec<String> = groups
                .all
                .iter()
                .map(|group| group.name.clone())
                .filter(|name| names.contains(name))
                .collect();
            if !shared.is_empty() {
                progress.warn(&format!("{}: the training data has {}s of the same names, and if they are the same, the scores flatter the model: {}", added.name, groups.noun, a_few(&shared)));
            }
        }
        let digest = |site: &crate::dataset::Site| {
            let mut bytes = Vec::new();
            site.each_row(0..site.len(), |_, row, _| {
                bytes.extend(row.iter().flat_map(|value| value.to_le_bytes()))
            })?;
            Ok(Digest::of(bytes))
        };
        Ok(Self {
            originals: originals(
                recordings
                    .dataset
                    .sites
                    .iter()
                    .map(digest)
                    .collect::<Result<Vec<_>>>()?,
            ),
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
        let items = recordings
            .iter()
            .flat_map(|&index| &self.recordings.labels[index])
            .flatten()
            .count();
        let items = if self.valid.is_empty() {
            items / ONE_IN
        } else {
            items
        };
        groups < ENOUGH_BY_STEP
            || items
                < if per == Per::Step {
                    ENOUGH * ENOUGH_BY_STEP
                } else {
                    ENOUGH
                }
    }

    /// Divides `groups`, unless the user gave recordings to validate on.
    pub fn divide(
        &self,
        groups: &Groups,
        settings: &TrainSettings,
        seed: Seed,
        progress: &dyn Progress,
    ) -> Result<Division> {
        let (dataset, mut division) = (
            &self.recordings.dataset,
            Division {
                train: groups.recordings(),
                valid: self.valid.clone(),
            },
        );
        if self.valid.is_empty() {
            let [train, valid] =
                groups.hold_out(one_in(settings), seed.named("holdout"), &dataset.name)?;
            progress.note(&format!("holding out {}", valid.listed()));
            division = Division {
                train: train.recordings(),
                valid: valid.recordings(),
            };
        }
        let trained = std::collections::HashSet::<_>::from_iter(
            division.train.iter().map(|&index| self.originals[index]),
        );
        let shared = division
            .valid
            .iter()
            .filter(|&&index| trained.contains(&self.originals[index]));
        warn_of_overlap(
            &Vec::from_iter(shared.map(|&index| dataset.sites[index].name.clone())),
            "recording",
            progress,
        );
        Ok(division)
    }
}
