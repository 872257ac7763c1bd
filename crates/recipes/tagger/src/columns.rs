//! Which columns a tagger reads, and as what.

use std::collections::HashSet;

use refrain_data::Table;
use refrain_dataset::{Free, Layout, TIMES, check_categorical, check_excluded, fold};
use refrain_recipes_core::{Result, ensure_data, fault};
use refrain_report::words::a_few;
use refrain_train::Progress;

use crate::ColumnSettings;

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
    let column = |name: &&str| table.find_column(&[name]).ok()?;
    let mut found = IDS.iter().filter_map(column);
    found.find(|&column| is_free(column) && repeats(column))
}

impl ColumnSettings {
    /// The columns that these name.
    fn given(&self) -> impl Iterator<Item = &str> {
        let single = [&self.label, &self.id, &self.subject, &self.time];
        let all = single.into_iter().flatten().chain(&self.inputs);
        all.map(String::as_str)
    }

    /// The names by which a table's header is known.
    pub(crate) fn expected(&self) -> Vec<&str> {
        self.given().chain(LABELS).chain(IDS).chain(TIMES).collect()
    }
}

/// The columns that the settings ask of the first of `tables`.
pub(crate) fn infer(
    tables: &[Table],
    settings: &ColumnSettings,
    progress: &dyn Progress,
) -> Result<Layout> {
    let table = &tables[0];
    check_excluded(&table.name(), &settings.exclude, &[table])?;
    let mut free = Free::new(table, false, &settings.exclude, &settings.missing);
    let named: Vec<String> = settings.given().map(fold).collect();
    let unnamed = |usual: &[&'static str]| {
        let is_unnamed = |usual: &&str| !named.iter().any(|name| name == usual);
        Vec::from_iter(usual.iter().copied().filter(is_unnamed))
    };

    let label = free.given_or_usual(settings.label.as_deref(), &unnamed(&LABELS))?;
    let Some(label) = label else {
        let (place, header) = (table.header_location(), a_few(table.columns()));
        return Err(fault!(
            Data,
            "{place}: name the column of labels with `columns.label`; the header has {header}"
        ));
    };
    let column = table.column(&[&label])?;
    let is_fraction = |cell: &str| {
        let number = cell.replace(',', ".").parse::<f64>();
        number.is_ok_and(|number| number.is_finite() && number.fract() != 0.0)
    };
    for row in table.rows().take_while(|_| settings.label.is_none()) {
        let cell = row.cell(column);
        ensure_data!(
            !is_fraction(cell),
            "{}: column {label:?} has {cell}, so it looks like a measurement; name the column of labels with `columns.label`",
            row.location()
        );
    }
    let subject = free.given_or_usual(settings.subject.as_deref(), &unnamed(&SUBJECTS))?;
    let is_unnamed = |column: usize| !named.contains(&fold(&table.columns()[column]));
    let id = match &settings.id {
        Some(id) if subject.as_deref().map(fold) == Some(fold(id)) => subject.clone(),
        Some(id) => Some(free.take(table.column(&[id])?)?),
        None if tables.len() > 1 => None,
        None => match usual_id(table, is_unnamed) {
            Some(column) => Some(free.take(column)?),
            None => subject.clone(),
        },
    };
    // A name says nothing of a new recording, and a model could tell the old ones apart by it.
    for name in unnamed(&IDS) {
        free.given_or_usual(None, &[name])?;
    }
    let time = free.time(settings.time.as_deref(), id.as_deref(), |name| {
        settings.find_calendar && !named.contains(&fold(name))
    })?;
    let is_time = |name: &&String| time.as_ref().is_some_and(|time| fold(time) == fold(name));
    let (times, listed): (Vec<_>, Vec<_>) = settings.inputs.iter().partition(is_time);
    let is_listed = !settings.inputs.is_empty();
    let chosen = is_listed.then_some(&listed[..]);
    let inputs = free.plain(chosen, &settings.categorical, progress)?;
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
        finds_codes: settings.find_codes,
        inputs,
        ..Layout::default()
    })
}

/// The layout of an earlier model, with the names that new data has for all but the inputs.
pub(crate) fn inherited(
    layout: &Layout,
    tables: &[Table],
    given: &ColumnSettings,
) -> Result<Layout> {
    layout.check_inputs(given.inputs.iter().chain(&given.categorical))?;
    let label = given.label.as_ref().unwrap_or(&layout.targets[0]);
    let usual = || subject_in(layout, &tables[0]).map(|column| tables[0].columns()[column].clone());
    Ok(Layout {
        targets: vec![label.clone()],
        site: id_in(layout, tables, given.id.as_deref())?,
        subject: given.subject.clone().or_else(usual),
        time: given.time.clone().or(layout.time.clone()),
        missing: given.missing.clone(),
        finds_codes: given.find_codes,
        ..layout.clone()
    })
}

/// The names by which a table's header is known.
pub(crate) fn expected(layout: &Layout) -> Vec<&str> {
    let names = layout.input_names().chain(&layout.targets);
    names.chain(&layout.site).map(String::as_str).collect()
}

/// The column of recordings in `tables`, which may be laid out otherwise than in training: one
/// long table after a folder, or a folder after that.
pub(crate) fn id_in(layout: &Layout, tables: &[Table], id: Option<&str>) -> Result<Option<String>> {
    let table = &tables[0];
    if let Some(given) = id {
        for table in tables {
            table.column(&[given])?;
        }
        return Ok(Some(given.to_owned()));
    }
    let has = |name: &&String| tables.iter().any(|table| table.column(&[name]).is_ok());
    let is_free = |column: usize| {
        let own = fold(&table.columns()[column]);
        expected(layout).iter().all(|name| fold(name) != own)
    };
    // A table of one recording keeps the name of its file.
    let varies = |column: &usize| {
        let mut cells = table.rows().map(|row| row.cell(*column));
        let first = cells.next();
        cells.any(|cell| Some(cell) != first)
    };
    let usual = || {
        let found = [usual_id(table, is_free), subject_in(layout, table)];
        let column = found.into_iter().flatten().find(varies)?;
        (tables.len() == 1).then(|| table.columns()[column].clone())
    };
    Ok(layout.site.iter().find(has).cloned().or_else(usual))
}

pub(crate) fn subject_in(layout: &Layout, table: &Table) -> Option<usize> {
    let names = Vec::from_iter(layout.subject.as_deref().into_iter().chain(SUBJECTS));
    let column = table.find_column(&names).ok()??;
    let own = fold(&table.columns()[column]);
    let is_input = layout.input_names().any(|name| fold(name) == own);
    (!is_input).then_some(column)
}
