//! Which columns a tagger reads, and as what.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, anyhow, ensure};
use refrain_data::{DateOrder, Table};
use refrain_report::words::a_few;
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use super::ColumnSettings;
use crate::dataset::{Free, Input, Layout, TIMES, check_categorical, fold};

const LABELS: [&str; 7] = [
    "label",
    "labels",
    "stage",
    "sleep_stage",
    "class",
    "target",
    "y",
];
const IDS: [&str; 9] = [
    "recording",
    "recording_id",
    "record",
    "record_id",
    "sequence",
    "sequence_id",
    "night",
    "night_id",
    "id",
];
const SUBJECTS: [&str; 6] = [
    "subject",
    "subject_id",
    "participant",
    "participant_id",
    "patient",
    "patient_id",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Columns {
    pub label: String,
    pub id: Option<String>,
    pub subject: Option<String>,
    pub time: Option<String>,
    /// Whether the time since a recording's first row is an input, after the others.
    pub reads_time: bool,
    pub dates: Option<DateOrder>,
    pub missing: Vec<f64>,
    pub inputs: Vec<Input>,
}

/// The first of the usual columns of recordings that is not a number for each row.
fn usual_id(table: &Table, is_free: impl Fn(usize) -> bool) -> Option<usize> {
    let repeats = |column: usize| {
        let mut seen = HashSet::new();
        table.rows().any(|row| !seen.insert(row.cell(column)))
    };
    let mut found = IDS
        .iter()
        .filter_map(|name| table.find_column(&[name]).ok()?);
    found.find(|&column| is_free(column) && repeats(column))
}

impl ColumnSettings {
    /// The names by which a table's header is known.
    pub(super) fn expected(&self) -> Vec<&str> {
        let given = [&self.label, &self.id, &self.subject, &self.time]
            .into_iter()
            .flatten()
            .chain(&self.inputs);
        given
            .map(String::as_str)
            .chain(LABELS)
            .chain(IDS)
            .chain(TIMES)
            .collect()
    }
}

impl Columns {
    /// The columns that the settings ask of the first of `tables`.
    pub fn infer(
        tables: &[Table],
        settings: &ColumnSettings,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (table, mut free) = (&tables[0], Free::new(&tables[0], false));
        let given = [
            &settings.label,
            &settings.id,
            &settings.subject,
            &settings.time,
        ];
        let named: Vec<String> = given
            .into_iter()
            .flatten()
            .chain(&settings.inputs)
            .map(|name| fold(name))
            .collect();
        let unnamed = |usual: &[&'static str]| {
            Vec::from_iter(
                usual
                    .iter()
                    .copied()
                    .filter(|usual| !named.iter().any(|name| name == usual)),
            )
        };

        let label = free.given_or_usual(settings.label.as_deref(), &unnamed(&LABELS))?;
        let label = label.ok_or_else(|| {
            anyhow!(
                "{}: name the column of labels with --label; the header has {}",
                table.header_location(),
                a_few(table.columns())
            )
        })?;
        let column = table.column(&[&label])?;
        let is_fraction = |cell: &str| {
            cell.replace(',', ".")
                .parse::<f64>()
                .is_ok_and(|number| number.is_finite() && number.fract() != 0.0)
        };
        if let (None, Some(row)) = (
            &settings.label,
            table.rows().find(|row| is_fraction(row.cell(column))),
        ) {
            anyhow::bail!(
                "{}: column {label:?} has {}, so it looks like a measurement; name the column of labels with --label",
                row.location(),
                row.cell(column)
            );
        }
        let subject = free.given_or_usual(settings.subject.as_deref(), &unnamed(&SUBJECTS))?;
        let id = match &settings.id {
            Some(id)
                if subject
                    .as_ref()
                    .is_some_and(|subject| fold(subject) == fold(id)) =>
            {
                subject.clone()
            }
            Some(id) => Some(free.take(table.column(&[id])?)?),
            None if tables.len() > 1 => None,
            None => {
                let found = usual_id(table, |column| {
                    !named.contains(&fold(&table.columns()[column]))
                });
                found
                    .map(|column| free.take(column))
                    .transpose()?
                    .or(subject.clone())
            }
        };
        // A name says nothing of a new recording, and a model could tell the old ones apart by it.
        for name in unnamed(&IDS) {
            free.given_or_usual(None, &[name])?;
        }
        let time = free.time(settings.time.as_deref())?;
        let is_time = |name: &&String| time.as_ref().is_some_and(|time| fold(time) == fold(name));
        let (times, listed): (Vec<_>, Vec<_>) = settings.inputs.iter().partition(is_time);
        let is_listed = !settings.inputs.is_empty();
        let inputs = free.plain(
            is_listed.then_some(&listed),
            &settings.categorical,
            progress,
        )?;
        check_categorical(
            &table.header_location().path.display().to_string(),
            &settings.categorical,
            &inputs,
        )?;
        ensure!(
            !inputs.is_empty(),
            "{}: there are no inputs beside the labels, names and times",
            table.header_location()
        );
        Ok(Self {
            reads_time: time.is_some() && !(is_listed && times.is_empty()),
            label,
            id,
            subject,
            time,
            dates: None,
            missing: settings.missing.clone(),
            inputs,
        })
    }

    /// These columns of an earlier model, with the names that new data has for all but the inputs.
    pub fn inherited(&self, tables: &[Table], settings: &ColumnSettings) -> Result<Self> {
        let names: Vec<String> = self.input_names().cloned().collect();
        for name in settings.inputs.iter().chain(&settings.categorical) {
            ensure!(
                names.iter().any(|known| fold(known) == fold(name)),
                "the inputs are those of the --init model, which has no {name:?}; it has {}",
                a_few(&names)
            );
        }
        Ok(Self {
            label: settings.label.clone().unwrap_or(self.label.clone()),
            id: self.id_in(tables, settings.id.as_deref())?,
            subject: match &settings.subject {
                Some(given) => Some(given.clone()),
                None => self
                    .subject_in(&tables[0])
                    .map(|column| tables[0].columns()[column].clone()),
            },
            time: settings.time.clone().or(self.time.clone()),
            missing: settings.missing.clone(),
            ..self.clone()
        })
    }

    /// The inputs, with the time if it is one.
    pub fn input_names(&self) -> impl Iterator<Item = &String> {
        self.inputs
            .iter()
            .map(|input| &input.name)
            .chain(self.time.iter().filter(|_| self.reads_time))
    }

    /// The names by which a table's header is known.
    pub fn expected(&self) -> Vec<&str> {
        self.input_names()
            .chain([&self.label])
            .chain(&self.id)
            .map(String::as_str)
            .collect()
    }

    /// The column of recordings in `tables`, which may be laid out otherwise than in training: one
    /// long table after a folder, or a folder after that.
    pub fn id_in(&self, tables: &[Table], given: Option<&str>) -> Result<Option<String>> {
        let table = &tables[0];
        if let Some(given) = given {
            tables
                .iter()
                .try_for_each(|table| table.column(&[given]).map(drop))?;
            return Ok(Some(given.to_owned()));
        }
        let has = |name: &&String| tables.iter().any(|table| table.column(&[name]).is_ok());
        let is_free = |column: usize| {
            self.expected()
                .iter()
                .all(|name| fold(name) != fold(&table.columns()[column]))
        };
        // A table of one recording keeps the name of its file.
        let varies = |column: &usize| {
            table.rows().any(|row| {
                table
                    .rows()
                    .next()
                    .is_some_and(|first| first.cell(*column) != row.cell(*column))
            })
        };
        let usual = || {
            let found = usual_id(table, is_free)
                .into_iter()
                .chain(self.subject_in(table))
                .find(varies);
            found
                .filter(|_| tables.len() == 1)
                .map(|column| table.columns()[column].clone())
        };
        Ok(self.id.iter().find(has).cloned().or_else(usual))
    }

    fn subject_in(&self, table: &Table) -> Option<usize> {
        let is_input = |column: &usize| {
            self.input_names()
                .any(|name| fold(name) == fold(&table.columns()[*column]))
        };
        let names = Vec::from_iter(self.subject.as_deref().into_iter().chain(SUBJECTS));
        table
            .find_column(&names)
            .ok()?
            .filter(|column| !is_input(column))
    }

    pub fn layout(&self) -> Layout {
        Layout {
            site: self.id.clone(),
            files_are_sites: true,
            time: self.time.clone(),
            dates: self.dates,
            missing: self.missing.clone(),
            targets: Vec::new(),
            inputs: self.inputs.clone(),
            attributes: BTreeMap::new(),
        }
    }

    /// Whether those that were read from a file are a tagger's.
    pub fn are_sound(&self) -> bool {
        self.inputs
            .iter()
            .all(|input| input.columns.len() == 1 && !input.is_static)
            && (self.time.is_some() || !self.reads_time)
    }
}
