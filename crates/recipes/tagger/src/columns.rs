//! Which columns a tagger reads, and as what.

use std::collections::HashSet;

use refrain_data::Table;
use refrain_recipes_core::{Result, ensure_data, fault};
use refrain_report::words::a_few;
use refrain_train::Progress;

use crate::ColumnSettings;
use refrain_dataset::{Free, Layout, TIMES, check_categorical, fold};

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
    pub(crate) fn expected(&self) -> Vec<&str> {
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

/// The columns that the settings ask of the first of `tables`.
pub(crate) fn infer(
    tables: &[Table],
    settings: &ColumnSettings,
    progress: &dyn Progress,
) -> Result<Layout> {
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
        fault!(
            Data,
            "{}: name the column of labels with `columns.label`; the header has {}",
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
        return Err(fault!(
            Data,
            "{}: column {label:?} has {}, so it looks like a measurement; name the column of labels with `columns.label`",
            row.location(),
            row.cell(column)
        ));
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
    check_categorical(&table.name(), &settings.categorical, &inputs)?;
    ensure_data!(
        !inputs.is_empty(),
        "{}: there are no inputs beside the labels, names and times",
        table.header_location()
    );
    Ok(Layout {
        reads_time: time.is_some() && !(is_listed && times.is_empty()),
        targets: vec![label],
        site: id,
        files_are_sites: true,
        subject,
        time,
        missing: settings.missing.clone(),
        inputs,
        ..Layout::default()
    })
}

/// The layout of an earlier model, with the names that new data has for all but the inputs.
pub(crate) fn inherited(
    layout: &Layout,
    tables: &[Table],
    settings: &ColumnSettings,
) -> Result<Layout> {
    layout.check_inputs(settings.inputs.iter().chain(&settings.categorical))?;
    Ok(Layout {
        targets: vec![
            settings
                .label
                .as_ref()
                .unwrap_or(&layout.targets[0])
                .clone(),
        ],
        site: id_in(layout, tables, settings.id.as_deref())?,
        subject: match &settings.subject {
            Some(given) => Some(given.clone()),
            None => {
                subject_in(layout, &tables[0]).map(|column| tables[0].columns()[column].clone())
            }
        },
        time: settings.time.clone().or(layout.time.clone()),
        missing: settings.missing.clone(),
        ..layout.clone()
    })
}

/// The names by which a table's header is known.
pub(crate) fn expected(layout: &Layout) -> Vec<&str> {
    layout
        .input_names()
        .chain(&layout.targets)
        .chain(&layout.site)
        .map(String::as_str)
        .collect()
}

/// The column of recordings in `tables`, which may be laid out otherwise than in training: one
/// long table after a folder, or a folder after that.
pub(crate) fn id_in(
    layout: &Layout,
    tables: &[Table],
    given: Option<&str>,
) -> Result<Option<String>> {
    let table = &tables[0];
    if let Some(given) = given {
        tables
            .iter()
            .try_for_each(|table| table.column(&[given]).map(drop))?;
        return Ok(Some(given.to_owned()));
    }
    let has = |name: &&String| tables.iter().any(|table| table.column(&[name]).is_ok());
    let is_free = |column: usize| {
        expected(layout)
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
            .chain(subject_in(layout, table))
            .find(varies);
        found
            .filter(|_| tables.len() == 1)
            .map(|column| table.columns()[column].clone())
    };
    Ok(layout.site.iter().find(has).cloned().or_else(usual))
}

fn subject_in(layout: &Layout, table: &Table) -> Option<usize> {
    let is_input = |column: &usize| {
        layout
            .input_names()
            .any(|name| fold(name) == fold(&table.columns()[*column]))
    };
    let names = Vec::from_iter(layout.subject.as_deref().into_iter().chain(SUBJECTS));
    table
        .find_column(&names)
        .ok()?
        .filter(|column| !is_input(column))
}
