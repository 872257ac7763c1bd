//! Tables as recordings, each with its labels and its subject.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use refrain_data::{DateOrder, Location, Row, Table};
use refrain_dataset::names::{RESPELL, find, quoted, warn_of_twins};
use refrain_dataset::{Dataset, Layout, Site, Terms, category};
use refrain_models::Per;
use refrain_recipes_core::{Result, ensure_data, fault};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;

use crate::columns::subject_in;
use crate::labels::{Classes, MOST_CLASSES};

const TERMS: Terms = Terms {
    noun: "recording",
    setting: "`columns.id`",
    usual_columns: &[],
    takes_clocks: true,
};

pub(crate) struct Recordings {
    pub dataset: Dataset,
    /// The model's. The dataset's own have a subject only while that is a part of each name.
    columns: Layout,
    /// The model's classes, and then those that only this data has.
    pub names: Vec<String>,
    /// For each recording, the index in `names` of each step or of the whole. Empty if the labels
    /// were not read.
    pub labels: Vec<Vec<Option<u32>>>,
}

fn columns_in(tables: &[Table], name: &str) -> Result<Vec<usize>> {
    let columns = tables.iter().map(|table| table.column(&[name]));
    Ok(columns.collect::<Result<_, _>>()?)
}

/// Whether two subjects have a recording of one name, as where each one's nights count from 1. A
/// single row of another subject is a slip.
fn is_shared(tables: &[Table], id: &str, subject: &str) -> bool {
    let (mut seen, mut owners) = (HashSet::new(), HashMap::new());
    let both = tables.iter().filter_map(|table| {
        let (id, subject) = (table.column(&[id]).ok()?, table.column(&[subject]).ok()?);
        let rows = table.rows();
        Some(rows.filter_map(move |row| Some((row.cell(id), category(row.cell(subject))?))))
    });
    let mut repeated = both.flatten().filter(|&both| !seen.insert(both));
    repeated.any(|(id, subject)| *owners.entry(id).or_insert(subject) != subject)
}

/// Whether a name comes back in a later table after other names, as where each file's nights count from 1.
fn starts_anew(tables: &[Table], id: &str) -> bool {
    let (mut files, mut previous) = (HashMap::new(), "");
    tables.iter().enumerate().any(|(file, table)| {
        table.column(&[id]).is_ok_and(|column| {
            table.rows().map(|row| row.cell(column)).any(|name| {
                let is_new = std::mem::replace(&mut previous, name) != name;
                files.insert(name, file).is_some_and(|own| own != file) && is_new
            })
        })
    })
}

/// The one value that a recording has on all rows that have any.
fn only<'a, T: PartialEq>(
    site: &Site,
    cells: impl Iterator<Item = (Row<'a>, usize, Option<T>)>,
    advice: &str,
) -> Result<Option<T>> {
    let mut known = cells.filter_map(|(row, column, value)| Some((row, row.cell(column), value?)));
    let Some((first, written, value)) = known.next() else {
        return Ok(None);
    };
    for (row, other, own) in known {
        ensure_data!(
            own == value,
            "{}: {} has {other:?} here and {written:?} on line {}; {advice}",
            row.location(),
            site.label(),
            first.line()
        );
    }
    Ok(Some(value))
}

impl Recordings {
    /// None yet. They will be read by these `columns`, first from the file of `table`.
    pub fn new(columns: &Layout, classes: &Classes, table: &Table) -> Self {
        // The labels are text, and are read apart.
        let layout = Layout {
            targets: Vec::new(),
            ..columns.clone()
        };
        Self {
            dataset: Dataset::new(table.name(), layout, TERMS),
            columns: columns.clone(),
            names: classes.names.clone(),
            labels: Vec::new(),
        }
    }

    /// Adds the inputs of the recordings in `tables`, whose column `id` names them.
    pub fn add<'a>(
        &mut self,
        tables: &'a [Table],
        id: Option<String>,
        dates: Option<DateOrder>,
        progress: &dyn Progress,
    ) -> Result<Added<'a>> {
        let (dataset, path) = (&mut self.dataset, tables[0].header_location().path);
        let (first, first_row) = (dataset.sites.len(), dataset.written.len());
        let subject =
            subject_in(&self.columns, &tables[0]).map(|column| &tables[0].columns()[column]);
        dataset.layout.subject = None;
        if let Some((id, subject)) = id.as_ref().zip(subject)
            && is_shared(tables, id, subject)
        {
            progress.note(&format!("the names in {id:?} recur for each of {subject:?}, so the two together name a recording"));
            dataset.layout.subject = Some(subject.clone());
        }
        // Only times can show how the rows of several files fit together.
        dataset.sites_are_local = dataset.layout.time.is_none()
            && dataset.layout.subject.is_none()
            && id.as_ref().is_some_and(|id| starts_anew(tables, id));
        if dataset.sites_are_local {
            progress.note("the names of recordings recur in several files, so the file is a part of each name");
        }
        dataset.layout.site = id;
        let is_beside = |table: &Table| table.header_location().path.parent() == path.parent();
        let is_folder = tables.len() > 1 && tables.iter().all(is_beside);
        let is_named = |folder: &&Path| is_folder && !folder.as_os_str().is_empty();
        let folder = path.parent().filter(is_named);
        let name = folder.unwrap_or(&path).display().to_string();
        if first == 0 {
            dataset.name.clone_from(&name);
        }
        dataset.add_tables(tables, dates, false, progress)?;
        dataset.survey(first, &name, false, progress)?;

        let sites = dataset.sites[first..].iter();
        let mut rows = Vec::from_iter(sites.map(|site| vec![(0, 0); site.len()]));
        let all = (0..).zip(tables);
        let all = all.flat_map(|(file, table)| (0..table.len() as u32).map(move |row| (file, row)));
        for (written, row) in dataset.written[first_row..].iter().zip(all) {
            let (site, step) = written.place();
            rows[site - first][step] = row;
        }
        let sites = rows.iter().zip(&dataset.sites[first..]);
        let joined = sites.filter(|(rows, _)| rows.iter().any(|(file, _)| *file != rows[0].0));
        let joined: Vec<String> = joined.map(|(_, site)| site.name.clone()).collect();
        if !joined.is_empty() {
            progress.warn(&format!("{name}: joining rows from several files into {}: {}; if they are different ones, give each a name of its own", counted(joined.len(), "recording"), a_few(&joined)));
        }
        Ok(Added {
            recordings: first..dataset.sites.len(),
            name,
            tables,
            rows,
        })
    }

    /// Reads the labels of the recordings that were added last.
    pub fn label(
        &mut self,
        added: &Added,
        column: &str,
        classes: &Classes,
        per: Per,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (columns, mut codes) = (columns_in(added.tables, column)?, HashMap::new());
        let known = self.names.len();
        let sites = &self.dataset.sites[added.recordings.clone()];
        for (site, rows) in sites.iter().zip(added.rows()) {
            let code = |(file, row): (usize, _)| {
                let cell = Row::cell(&row, columns[file]);
                let code = *codes.entry(cell).or_insert_with(|| {
                    let name = classes.name_of(cell)?;
                    let index = find(self.names.iter(), name).unwrap_or_else(|| {
                        self.names.push(name.to_owned());
                        self.names.len() - 1
                    });
                    Some(index as u32)
                });
                ensure_data!(
                    self.names.len() <= 2 * MOST_CLASSES,
                    "{}: column {column:?} has too many different labels to be the model's",
                    row.location()
                );
                Ok(code)
            };
            let labels: Vec<Option<u32>> = rows.clone().map(code).collect::<Result<_>>()?;
            self.labels.push(match per {
                Per::Step => check_lengths(site, rows, &labels).map(|()| labels)?,
                Per::Sequence => {
                    let cell = |((file, row), label): ((usize, _), _)| (row, columns[file], label);
                    let advice = "with `model.per = sequence`, a recording has one label";
                    vec![only(site, rows.zip(labels).map(cell), advice)?]
                }
            });
        }

        let labels = self.labels[added.recordings.clone()].iter().flatten();
        let name = &added.name;
        let new = quoted(&self.names[known..]);
        let is_class = |&label: &u32| (label as usize) < classes.names.len();
        ensure_data!(
            labels.clone().flatten().any(is_class),
            "{name}: column {column:?} has none of the classes {}{}{new}",
            a_few(&classes.names),
            if new.is_empty() { "" } else { ", but " }
        );
        if !new.is_empty() {
            progress.warn(&format!(
                "{name}: the model has no class for {new}, so those count as wrong"
            ));
        }
        let unscored = labels.filter(|label| label.is_none()).count();
        if unscored > 0 {
            let noun = match per {
                Per::Step => "unscored step",
                Per::Sequence => "unscored recording",
            };
            progress.note(&format!("{name}: masking {}", counted(unscored, noun)));
        }
        Ok(())
    }

    /// The subject of each recording that was added last.
    pub fn subjects(
        &self,
        added: &Added,
        column: &str,
        progress: &dyn Progress,
    ) -> Result<Vec<String>> {
        let columns = columns_in(added.tables, column)?;
        let advice =
            "each subject's recordings need names of their own in the column for `columns.id`";
        let sites = &self.dataset.sites[added.recordings.clone()];
        let mut subjects = Vec::new();
        for (site, mut rows) in sites.iter().zip(added.rows()) {
            let cells = rows
                .clone()
                .map(|(file, row)| (row, columns[file], category(row.cell(columns[file]))));
            let subject = only(site, cells, advice)?.ok_or_else(|| {
                let (location, recording) = (location(&mut rows, 0), site.label());
                fault!(
                    Data,
                    "{location}: {recording} has no subject in column {column:?}"
                )
            })?;
            subjects.push(subject.to_owned());
        }
        let names = subjects.iter().map(String::as_str);
        warn_of_twins(&added.name, names, "subjects", RESPELL, progress);
        Ok(subjects)
    }
}

/// Recordings that still have their tables.
pub(crate) struct Added<'a> {
    pub recordings: Range<usize>,
    /// Their file or folder.
    pub name: String,
    tables: &'a [Table],
    /// For each recording, the table and the row of each step.
    rows: Vec<Vec<(u32, u32)>>,
}

impl<'a> Added<'a> {
    /// Each recording's rows, in order of time, with the index of their table.
    fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = (usize, Row<'a>)> + Clone> {
        let row = |&(file, row): &(u32, u32)| {
            (file as usize, self.tables[file as usize].row(row as usize))
        };
        self.rows.iter().map(move |rows| rows.iter().map(row))
    }
}

fn location<'a>(mut rows: impl Iterator<Item = (usize, Row<'a>)>, step: usize) -> Location {
    rows.nth(step).expect("every step has a row").1.location()
}

/// Labels that go on after every input has ended were joined to the wrong rows, or have none.
fn check_lengths<'a>(
    site: &Site,
    rows: impl Iterator<Item = (usize, Row<'a>)>,
    labels: &[Option<u32>],
) -> Result<()> {
    let mut inputs = 0;
    let last = labels.iter().rposition(Option::is_some);
    let labelled = last.map_or(0, |last| last + 1);
    site.each_row(0..site.len(), |step, row, _| {
        if row.iter().any(|value| !value.is_nan()) {
            inputs = step + 1;
        }
    })?;
    ensure_data!(
        labelled <= inputs,
        "{}: {} has inputs for {}, but labels for {labelled}; check that they line up, and remove the rows from here on",
        location(rows, inputs),
        site.label(),
        counted(inputs, "step")
    );
    Ok(())
}
