//! Which columns a model reads, and as what.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, anyhow, bail, ensure};
use refrain_data::{DateOrder, Table};
use serde::{Deserialize, Serialize};

use super::cells::{Categories, category, numbers};
use crate::names::{find, likeness};

/// The usual name of a column of sites.
pub(crate) const SITE: &str = "site";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    pub name: String,
    /// One, or one for each layer.
    pub columns: Vec<String>,
    pub is_categorical: bool,
    /// Whether it is an attribute of a site. These come after all others.
    pub is_static: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Attribute {
    Number(f64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layout {
    pub site: Option<String>,
    /// Whether even a lone file without a column of sites is named after its file.
    pub files_are_sites: bool,
    pub time: Option<String>,
    /// The order of the dates that were last read.
    pub dates: Option<DateOrder>,
    pub missing: Vec<f64>,
    pub targets: Vec<String>,
    pub inputs: Vec<Input>,
    /// For each site, the columns of the static inputs.
    pub attributes: BTreeMap<String, Vec<Option<Attribute>>>,
}

impl Input {
    /// Numbers that change with time, in the column `name`, or in `name_1` and so on.
    pub fn numbers(name: &str, layers: usize) -> Self {
        let column = |layer| {
            if layers == 1 {
                name.to_owned()
            } else {
                format!("{name}_{layer}")
            }
        };
        Self {
            name: name.to_owned(),
            columns: (1..=layers).map(column).collect(),
            is_categorical: false,
            is_static: false,
        }
    }
}

impl Layout {
    /// The length of the layer axis, or 1 without one.
    pub fn layers(&self) -> usize {
        self.inputs
            .iter()
            .map(|input| input.columns.len())
            .max()
            .unwrap_or(1)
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
    pub(super) fn columns(&self, is_static: bool) -> impl Iterator<Item = (&Input, &String)> {
        let inputs = self
            .inputs
            .iter()
            .filter(move |input| input.is_static == is_static);
        inputs.flat_map(|input| input.columns.iter().map(move |column| (input, column)))
    }

    /// The names by which a table's header is known.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.columns(false)
            .map(|(_, column)| column)
            .chain(&self.targets)
            .chain(&self.site)
            .chain(&self.time)
    }

    pub fn site_column(&self, table: &Table) -> Result<usize> {
        Ok(table.column(
            &self
                .site
                .as_deref()
                .into_iter()
                .filter(|&name| name != SITE)
                .chain([SITE])
                .collect::<Vec<_>>(),
        )?)
    }

    /// Adds or replaces the attributes of the sites in `table`.
    pub fn take_attributes(&mut self, table: &Table) -> Result<()> {
        ensure!(
            self.columns(true).next().is_some(),
            "{}: the model reads none of these attributes; leave out --static",
            table.header_location()
        );
        let mut rows = vec![Vec::new(); table.len()];
        for (input, name) in self.columns(true) {
            let column = table.column(&[name])?;
            let cells: Vec<Option<Attribute>> = match input.is_categorical {
                true => table
                    .rows()
                    .map(|row| category(row.cell(column)).map(|text| Attribute::Text(text.into())))
                    .collect(),
                false => numbers(table, column, &self.missing)?
                    .into_iter()
                    .map(|number| (!number.is_nan()).then_some(Attribute::Number(number)))
                    .collect(),
            };
            rows.iter_mut()
                .zip(cells)
                .for_each(|(row, cell)| row.push(cell));
        }
        let (site, mut lines) = (self.site_column(table)?, BTreeMap::new());
        let replaced = BTreeSet::from_iter(table.rows().map(|row| likeness(row.cell(site))));
        let mut spellings = BTreeMap::<_, usize>::new();
        self.attributes
            .keys()
            .for_each(|name| *spellings.entry(likeness(name)).or_default() += 1);
        // A row replaces that of its site, however it spells the name, unless two sites are alike.
        self.attributes.retain(|name, _| {
            !replaced.contains(&likeness(name)) || spellings[&likeness(name)] > 1
        });
        for (row, attributes) in table.rows().zip(rows) {
            if let Some(line) = lines.insert(row.cell(site), row.line()) {
                bail!(
                    "{}: site {:?} already has a row, on line {line}",
                    row.location(),
                    row.cell(site)
                );
            }
            self.attributes
                .insert(row.cell(site).to_owned(), attributes);
        }
        Ok(())
    }

    pub(super) fn attributes_of(
        &self,
        site: &str,
        categories: &mut Categories,
    ) -> Result<Vec<f64>> {
        if self.columns(true).next().is_none() {
            return Ok(Vec::new());
        }
        let row = self
            .attributes
            .get(site)
            .or_else(|| {
                self.attributes
                    .values()
                    .nth(find(self.attributes.keys(), site)?)
            })
            .ok_or_else(|| {
                anyhow!("site {site:?} has no attributes; give it a row in the table for --static")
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
        let fits = |input: &Input| {
            input.columns.len() == 1
                || input.columns.len() == self.layers() && !input.is_categorical
        };
        !self.targets.is_empty()
            && self.layers() > 0
            && self.inputs.iter().all(fits)
            && self.inputs.is_sorted_by_key(|input| input.is_static)
            && self
                .attributes
                .values()
                .all(|row| row.len() == self.columns(true).count())
    }
}
