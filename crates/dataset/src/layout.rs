//! Which columns a model reads, and as what.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use refrain_data::{DateOrder, Error, Row, Table};
use refrain_report::Progress;
use refrain_report::words::a_few;
use serde::{Deserialize, Serialize};

use crate::Code;
use crate::cells::{Categories, category};
use crate::codes::{numbers, report_codes};
use crate::error::{Result, ensure, unfit};
use crate::names::{find, fold, likeness};

/// The usual name of a column of sites.
pub const SITE: &str = "site";
/// All the usual ones.
pub const SITES: [&str; 2] = [SITE, "unique_id"];
/// Those that it may have besides in a table of attributes.
const KEYS: [&str; 4] = ["site_id", "gauge_id", "station_id", "basin"];

/// One quantity that a model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// Its column, or what its columns begin with.
    pub name: String,
    /// One, or one for each layer.
    pub columns: Vec<String>,
    /// Whether its values are names or codes.
    pub is_categorical: bool,
    /// Whether it is an attribute of a site. These come after all others.
    pub is_static: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Attribute {
    Number(f64),
    Text(String),
}

/// The role of each column in a model's data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    /// The column of sites.
    pub site: Option<String>,
    /// Whether even a lone file without a column of sites is named after its file.
    pub files_are_sites: bool,
    /// The column of subjects, whose sites no split divides. Reading a table puts the subject in each site's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The column of times, or several with commas between. Without it, the order of the rows.
    pub time: Option<String>,
    /// Whether the time since a site's first row is an input, after the others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reads_time: bool,
    /// The order of the dates that were last read.
    pub dates: Option<DateOrder>,
    /// What stands for no value.
    pub missing: Vec<Code>,
    /// Whether loggers' usual codes do too, where they lie far from a column's other values.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finds_codes: bool,
    /// The columns that are predicted.
    pub targets: Vec<String>,
    /// What is read, in order.
    pub inputs: Vec<Input>,
    /// For each site, the columns of the static inputs.
    pub attributes: BTreeMap<String, Vec<Option<Attribute>>>,
}

impl Input {
    /// Numbers that change with time, in the column `name`, or in `name_1` and so on.
    pub fn numbers(name: &str, layers: usize) -> Self {
        let column = |layer| match layers {
            1 => name.to_owned(),
            _ => format!("{name}_{layer}"),
        };
        Self {
            name: name.to_owned(),
            columns: (1..=layers).map(column).collect(),
            is_categorical: false,
            is_static: false,
        }
    }
}

/// The error for a `row` of attributes whose `site` has one on an earlier `line`.
pub(crate) fn second_row(row: Row, site: &str, line: usize) -> Error {
    let place = row.location();
    unfit!("{place}: site {site:?} already has a row, on line {line}")
}

impl Layout {
    /// The length of the layer axis, or 1 without one.
    pub fn layers(&self) -> usize {
        let counts = self.inputs.iter().map(|input| input.columns.len());
        counts.max().unwrap_or(1)
    }

    /// The values in a row of inputs.
    pub fn width(&self) -> usize {
        self.inputs.iter().map(|input| input.columns.len()).sum()
    }

    /// Each input, with its place in a row.
    pub fn placed(&self) -> impl Iterator<Item = (&Input, Range<usize>)> {
        self.inputs.iter().scan(0, |end, input| {
            *end += input.columns.len();
            Some((input, *end - input.columns.len()..*end))
        })
    }

    /// The static columns or the others, each with its input.
    pub(crate) fn columns(&self, is_static: bool) -> impl Iterator<Item = (&Input, &String)> {
        let all = self.inputs.iter();
        let chosen = all.filter(move |input| input.is_static == is_static);
        chosen.flat_map(|input| input.columns.iter().map(move |column| (input, column)))
    }

    /// The names by which a table's header is known.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let inputs = self.columns(false).map(|(_, column)| column);
        let others = self.targets.iter().chain(&self.site).chain(&self.time);
        inputs.chain(others)
    }

    /// The names of the inputs, with the time if it is one.
    pub fn input_names(&self) -> impl Iterator<Item = &String> {
        let time = self.time.iter().filter(|_| self.reads_time);
        self.inputs.iter().map(|input| &input.name).chain(time)
    }

    /// Fails unless each of `named` is an input already, as it must be to train this model further.
    pub fn check_inputs<'a>(&self, named: impl IntoIterator<Item = &'a String>) -> Result<()> {
        for name in named {
            let columns = self.inputs.iter().flat_map(|input| &input.columns);
            let mut known = self.input_names().chain(columns);
            ensure!(
                known.any(|known| fold(known) == fold(name)),
                "the inputs are those of the `run.init` model, which has no {name:?}; it has {}",
                a_few(&Vec::from_iter(self.input_names().cloned()))
            );
        }
        Ok(())
    }

    /// The column of `table` that names the sites.
    pub fn site_column(&self, table: &Table) -> Result<usize> {
        let own = self.site.as_deref().filter(|&name| name != SITE);
        table.column(&Vec::from_iter(own.into_iter().chain(SITES).chain(KEYS)))
    }

    /// Adds or replaces the attributes of the sites in `table`.
    pub fn take_attributes(&mut self, table: &Table, progress: &dyn Progress) -> Result<()> {
        ensure!(
            self.columns(true).next().is_some(),
            "{}: the model reads none of these attributes; leave out `files.static`",
            table.header_location()
        );
        let (mut rows, mut found) = (vec![Vec::new(); table.len()], Vec::new());
        for (input, name) in self.columns(true) {
            let column = table.column(&[name])?;
            if input.is_categorical {
                for (own, row) in rows.iter_mut().zip(table.rows()) {
                    own.push(category(row.cell(column)).map(|text| Attribute::Text(text.into())));
                }
            } else {
                let numbers = self.numbers(std::slice::from_ref(table), name, &mut found)?;
                for (own, number) in rows.iter_mut().zip(numbers) {
                    own.push((!number.is_nan()).then_some(Attribute::Number(number)));
                }
            }
        }
        report_codes(&table.name(), &found, progress);
        let (site, mut lines) = (self.site_column(table)?, BTreeMap::new());
        let replaced = BTreeSet::from_iter(table.rows().map(|row| likeness(row.cell(site))));
        let mut spellings = BTreeMap::<_, usize>::new();
        for name in self.attributes.keys() {
            *spellings.entry(likeness(name)).or_default() += 1;
        }
        // A row replaces that of its site, however it spells the name, unless two sites are alike.
        self.attributes.retain(|name, _| {
            !replaced.contains(&likeness(name)) || spellings[&likeness(name)] > 1
        });
        for (row, attributes) in table.rows().zip(rows) {
            let name = row.cell(site);
            if let Some(line) = lines.insert(name, row.line()) {
                return Err(second_row(row, name, line));
            }
            self.attributes.insert(name.to_owned(), attributes);
        }
        Ok(())
    }

    /// The column `name` of all `tables`. Any further codes that it has are described in `found`.
    pub(crate) fn numbers(
        &self,
        tables: &[Table],
        name: &str,
        found: &mut Vec<String>,
    ) -> Result<Vec<f64>> {
        let found = self.finds_codes.then_some(found);
        numbers(tables, name, &self.missing, found)
    }

    pub(crate) fn attributes_of(
        &self,
        site: &str,
        categories: &mut Categories,
    ) -> Result<Vec<f64>> {
        if self.columns(true).next().is_none() {
            return Ok(Vec::new());
        }
        let all = &self.attributes;
        let alike = || all.values().nth(find(all.keys(), site)?);
        let row = all.get(site).or_else(alike).ok_or_else(|| {
            unfit!("site {site:?} has no attributes; give it a row in the table for `files.static`")
        })?;
        let value = |(cell, (input, _)): (&Option<Attribute>, (&Input, _))| match cell {
            Some(Attribute::Number(number)) if !input.is_categorical => *number,
            Some(Attribute::Text(text)) if input.is_categorical => categories.code(Some(text)),
            _ => f64::NAN,
        };
        Ok(row.iter().zip(self.columns(true)).map(value).collect())
    }

    /// Whether the parts of one that was read from a file fit each other.
    pub fn is_sound(&self) -> bool {
        let is_layered = |own: &Input| own.columns.len() == self.layers() && !own.is_categorical;
        let fits = |own: &Input| own.columns.len() == 1 || is_layered(own);
        let statics = self.columns(true).count();
        !self.targets.is_empty()
            && (self.time.is_some() || !self.reads_time)
            && self.layers() > 0
            && self.inputs.iter().all(fits)
            && self.inputs.is_sorted_by_key(|input| input.is_static)
            && self.attributes.values().all(|row| row.len() == statics)
    }
}
