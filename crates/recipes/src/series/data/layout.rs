//! Which columns a model reads, and as what.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use anyhow::{Result, anyhow, bail, ensure};
use refrain_data::{DateOrder, Table};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

use super::cells::{Categories, category, is_text, numbers};
use super::{Files, Series};
use crate::series::ColumnSettings;

pub(super) const SITE: &str = "site";
pub(super) const TIMES: [&str; 5] = ["time", "datetime", "date_time", "timestamp", "date"];
/// Text with more values than this is notes or names, and is no input.
const MOST_CATEGORIES: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::series) struct Input {
    pub name: String,
    /// One, or one for each layer.
    pub columns: Vec<String>,
    pub is_categorical: bool,
    /// Whether it is an attribute of a site. These come after all others.
    pub is_static: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(in crate::series) enum Attribute {
    Number(f64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::series) struct Layout {
    pub site: Option<String>,
    pub time: Option<String>,
    /// The order of the dates that were last read.
    pub dates: Option<DateOrder>,
    pub missing: Vec<f64>,
    pub targets: Vec<String>,
    pub inputs: Vec<Input>,
    /// For each site, the columns of the static inputs.
    pub attributes: BTreeMap<String, Vec<Option<Attribute>>>,
}

/// The number in a name such as `moisture_3`, `Moisture 2.5cm` or `moisture10`.
fn layer_number(column: &str, prefix: &str) -> Option<f64> {
    let fold = |name: &str| name.to_lowercase().replace([' ', '-'], "_");
    let (column, prefix) = (fold(column), fold(prefix));
    let rest = column.strip_prefix(&prefix)?.trim_start_matches(['_', '.']);
    let number = ["cm", "mm", "m"]
        .iter()
        .find_map(|unit| rest.strip_suffix(unit))
        .unwrap_or(rest)
        .trim_end_matches('_');
    number
        .starts_with(|first: char| first.is_ascii_digit())
        .then(|| number.parse().ok())?
}

/// The columns of a table that have no role yet.
struct Free<'a> {
    table: &'a Table,
    taken: HashSet<usize>,
}

impl Free<'_> {
    fn take(&mut self, column: usize) -> Result<String> {
        let name = &self.table.columns()[column];
        ensure!(
            self.taken.insert(column),
            "{}: column {name:?} is named twice among the site, the time, the targets and the inputs",
            self.table.header_location()
        );
        Ok(name.clone())
    }

    fn given_or_usual(&mut self, given: Option<&str>, usual: &[&str]) -> Result<Option<String>> {
        let column = match given {
            Some(name) => Some(self.table.column(&[name])?),
            None => self
                .table
                .find_column(usual)?
                .filter(|column| !self.taken.contains(column)),
        };
        column.map(|column| self.take(column)).transpose()
    }

    fn layered(&mut self, prefix: &str, is_static: bool) -> Result<Option<Input>> {
        let free = self
            .table
            .columns()
            .iter()
            .enumerate()
            .filter(|(column, _)| !self.taken.contains(column));
        let mut layers: Vec<(f64, usize)> = free
            .filter_map(|(column, name)| Some((layer_number(name, prefix)?, column)))
            .collect();
        layers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let columns = layers
            .into_iter()
            .map(|(_, column)| self.take(column))
            .collect::<Result<Vec<_>>>()?;
        Ok((!columns.is_empty()).then(|| Input {
            name: prefix.to_owned(),
            columns,
            is_categorical: false,
            is_static,
        }))
    }

    /// The `named` columns, or else all that are free and fit to be inputs.
    fn plain(
        &mut self,
        named: &[&String],
        coded: &[String],
        is_static: bool,
        progress: &dyn Progress,
    ) -> Result<Vec<Input>> {
        let table = self.table;
        let columns: Vec<usize> = match named {
            [] => (0..table.columns().len())
                .filter(|column| !self.taken.contains(column))
                .collect(),
            _ => named
                .iter()
                .map(|name| table.column(&[name]))
                .collect::<Result<_, _>>()?,
        };
        let mut inputs = Vec::new();
        for column in columns {
            let name = self.take(column)?;
            let is_coded = coded
                .iter()
                .any(|coded| table.column(&[coded]).is_ok_and(|coded| coded == column));
            let is_categorical = is_coded || is_text(table, column);
            let distinct = || {
                table
                    .rows()
                    .filter_map(|row| category(row.cell(column)))
                    .collect::<HashSet<_>>()
                    .len()
            };
            let unfit = match name.is_empty() || name.starts_with("Unnamed: ") {
                true => Some(format!("column {} has no name", column + 1)),
                false => (is_categorical && distinct() > MOST_CATEGORIES).then(|| format!("column {name:?} has {} different texts, and an input may have {MOST_CATEGORIES}", distinct())),
            };
            match unfit {
                None => inputs.push(Input {
                    columns: vec![name.clone()],
                    name,
                    is_categorical,
                    is_static,
                }),
                Some(cause) if is_coded || !named.is_empty() => {
                    bail!("{}: {cause}", table.header_location())
                }
                Some(cause) => progress.warn(&format!(
                    "{}: {cause}, so it is left out",
                    table.header_location()
                )),
            }
        }
        Ok(inputs)
    }
}

impl Layout {
    /// The layout that the settings ask of the first of `files`.
    pub fn infer(
        files: &Files,
        settings: &ColumnSettings,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut layout = Self {
            site: settings.site.clone(),
            time: None,
            dates: None,
            missing: settings.missing.clone(),
            targets: Vec::new(),
            inputs: Vec::new(),
            attributes: BTreeMap::new(),
        };
        match &files.series {
            Series::Tables(tables) => layout.infer_columns(&tables[0], settings, progress)?,
            Series::Arrays { inputs, targets } => {
                layout.infer_axes(inputs, targets.as_ref(), settings)?
            }
        }
        if let Some(table) = &files.attributes {
            let mut free = Free {
                table,
                taken: [layout.site_column(table)?].into(),
            };
            for prefix in &settings.layered {
                let is_new = layout.inputs.iter().all(|input| input.name != *prefix);
                layout.inputs.extend(if is_new {
                    free.layered(prefix, true)?
                } else {
                    None
                });
            }
            layout
                .inputs
                .extend(free.plain(&[], &settings.categorical, true, progress)?);
        }

        let name = files.name();
        let has = |wanted: &String, fits: &dyn Fn(&Input) -> bool| {
            layout.inputs.iter().any(|input| {
                fits(input)
                    && input.name.to_lowercase().replace([' ', '-'], "_")
                        == wanted.to_lowercase().replace([' ', '-'], "_")
            })
        };
        if let Some(prefix) = settings
            .layered
            .iter()
            .find(|prefix| !has(prefix, &|_| true))
        {
            bail!(
                "{name}: --layered names {prefix:?}, but there are no columns such as {prefix}_1 and {prefix}_2"
            );
        }
        if let Some(coded) = settings
            .categorical
            .iter()
            .find(|coded| !has(coded, &|input| input.is_categorical))
        {
            bail!(
                "{name}: --categorical names {coded:?}, which is not among the columns of inputs"
            );
        }
        let layered = layout
            .inputs
            .iter()
            .filter(|input| input.columns.len() > 1 || settings.layered.contains(&input.name));
        if layered
            .clone()
            .any(|input| input.columns.len() != layout.layers())
        {
            let counts: Vec<String> = layered
                .map(|input| {
                    format!(
                        "{} has {}",
                        input.name,
                        counted(input.columns.len(), "layer")
                    )
                })
                .collect();
            bail!(
                "{name}: layered inputs need the same number of layers, but {}; those left out of --layered are still inputs",
                a_few(&counts)
            );
        }
        Ok(layout)
    }

    fn infer_columns(
        &mut self,
        table: &Table,
        settings: &ColumnSettings,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut free = Free {
            table,
            taken: HashSet::new(),
        };
        ensure!(
            !settings.target.is_empty(),
            "{}: name the column to predict with --target; the header has {}",
            table.header_location(),
            a_few(table.columns())
        );
        for name in &settings.target {
            self.targets.push(free.take(table.column(&[name])?)?);
        }
        self.site = free.given_or_usual(settings.site.as_deref(), &[SITE])?;
        self.time = free.given_or_usual(settings.time.as_deref(), &TIMES)?;
        if let Some(column) = self
            .time
            .as_deref()
            .and_then(|time| super::tables::day_column(table, time))
        {
            free.take(column)?;
        }
        for prefix in &settings.layered {
            self.inputs.extend(free.layered(prefix, false)?);
        }
        // A layered input, or a target in a forecast, is an input whether or not it is listed.
        let is_plain = |name: &&String| {
            !settings.layered.contains(name)
                && !self.inputs.iter().any(|input| input.columns.contains(name))
        };
        let named: Vec<&String> = settings.inputs.iter().filter(is_plain).collect();
        if settings.inputs.is_empty() || !named.is_empty() {
            self.inputs
                .extend(free.plain(&named, &settings.categorical, false, progress)?);
        }
        Ok(())
    }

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

    fn site_column(&self, table: &Table) -> Result<usize> {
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
    pub(super) fn take_attributes(&mut self, table: &Table) -> Result<()> {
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
        let row = self.attributes.get(site).ok_or_else(|| {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_are_known_by_a_number_after_their_prefix() {
        let names = [
            "Soil temp 10",
            "soil_temp_2.5cm",
            "soil_temp3",
            "soil_temp_top",
            "soil_temp",
            "soil_temp_1_qc",
            "soil_temperature_1",
        ];
        assert_eq!(
            names.map(|name| layer_number(name, "soil_temp")),
            [Some(10.0), Some(2.5), Some(3.0), None, None, None, None]
        );
    }
}
