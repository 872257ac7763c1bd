//! Finding the role of each column in the data of a new model.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail, ensure};
use refrain_data::{DateOrder, Table, is_missing, parse_date};
use refrain_report::words::{a_few, counted};
use refrain_train::Progress;

use super::cells::{category, is_text};
use super::tables::day_column;
use super::{Files, Input, Layout, Series};
use crate::series::{ColumnSettings, Settings};

pub(super) const SITE: &str = "site";
pub(super) const TIMES: [&str; 6] = [
    "time",
    "datetime",
    "date_time",
    "timestamp",
    "timestamp_start",
    "date",
];
/// Text with more values than this is notes or names, and is no input.
const MOST_CATEGORIES: usize = 200;
/// More categories than this that all begin as numbers do are measurements with a unit.
const MOST_NUMBERED: usize = 20;

fn fold(name: &str) -> String {
    name.to_lowercase().replace([' ', '-'], "_")
}

/// The number in a name such as `moisture_3` or `moisture10`. That in `Moisture 2.5cm` or
/// `moisture_1m` is in centimetres.
fn layer_number(column: &str, prefix: &str) -> Option<f64> {
    let column = fold(column);
    let rest = column
        .strip_prefix(&fold(prefix))?
        .trim_start_matches(['_', '.']);
    let (number, size) = [("cm", 1.0), ("mm", 0.1), ("m", 100.0), ("", 1.0)]
        .into_iter()
        .find_map(|(unit, size)| Some((rest.strip_suffix(unit)?, size)))?;
    let number = Some(number.trim_end_matches('_'))
        .filter(|number| number.starts_with(|first: char| first.is_ascii_digit()))?;
    Some(size * number.parse::<f64>().ok()?)
}

fn holds_dates(table: &Table, column: usize) -> bool {
    let mut cells = table
        .rows()
        .map(|row| row.cell(column))
        .filter(|cell| !is_missing(cell))
        .peekable();
    cells.peek().is_some()
        && cells.all(|cell| {
            cell.len() > "202106".len()
                && [DateOrder::Dmy, DateOrder::Mdy]
                    .into_iter()
                    .any(|order| parse_date(cell, order).is_some())
        })
}

/// The columns of a table that have no role yet.
struct Free<'a> {
    table: &'a Table,
    taken: HashSet<usize>,
    is_static: bool,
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

    fn all(&self) -> impl Iterator<Item = usize> {
        (0..self.table.columns().len()).filter(|column| !self.taken.contains(column))
    }

    /// The `given` column, or else one with a usual name. Dates come before plain numbers.
    fn given_or_usual(&mut self, given: Option<&str>, usual: &[&str]) -> Result<Option<String>> {
        let table = self.table;
        let column = match given {
            Some(name) => Some(table.column(&[name])?),
            None => {
                let found = usual
                    .iter()
                    .map(|name| table.find_column(&[name]))
                    .collect::<Result<Vec<_>, _>>()?;
                let is_dated = |column: usize| {
                    holds_dates(table, column)
                        || day_column(table, &table.columns()[column]).is_some()
                };
                found
                    .into_iter()
                    .flatten()
                    .filter(|column| !self.taken.contains(column))
                    .min_by_key(|&column| !is_dated(column))
            }
        };
        column.map(|column| self.take(column)).transpose()
    }

    fn layered(&mut self, prefix: &str) -> Result<Option<Input>> {
        let mut layers: Vec<(f64, usize)> = self
            .all()
            .filter_map(|column| {
                Some((layer_number(&self.table.columns()[column], prefix)?, column))
            })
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
            is_static: self.is_static,
        }))
    }

    /// Why a column that the user has not called categorical is no input.
    fn unfit(&self, column: usize, is_text: bool) -> Result<Option<String>> {
        let (table, name) = (self.table, &self.table.columns()[column]);
        if name.is_empty() || name.starts_with("Unnamed: ") {
            return Ok(Some(format!("column {} has no name", column + 1)));
        } else if holds_dates(table, column) {
            return Ok(Some(format!("column {name:?} holds dates")));
        }
        let texts: HashSet<_> = table
            .rows()
            .filter(|_| is_text)
            .filter_map(|row| category(row.cell(column)))
            .collect();
        let is_numbered = |text: &str| {
            text.trim_start_matches(['-', '+', '<', '>', '$', '€', '£'])
                .starts_with(|first: char| first.is_ascii_digit())
        };
        if let Some(row) = table
            .rows()
            .find(|row| is_numbered(row.cell(column)))
            .filter(|_| texts.len() > MOST_NUMBERED && texts.iter().all(|text| is_numbered(text)))
        {
            bail!(
                "{}: {:?} in column {name:?} is not a plain number; remove its unit, name the column in --categorical, or list the other columns in --inputs",
                row.location(),
                row.cell(column)
            );
        }
        Ok((texts.len() > MOST_CATEGORIES).then(|| format!("column {name:?} has {} different texts, and is only a category if --categorical names it", texts.len())))
    }

    /// The `named` columns, or else all that are free and fit to be inputs.
    fn plain(
        &mut self,
        named: Option<&[&String]>,
        coded: &[String],
        progress: &dyn Progress,
    ) -> Result<Vec<Input>> {
        let (table, mut inputs) = (self.table, Vec::new());
        let columns: Vec<usize> = match named {
            None => self.all().collect(),
            Some(named) => named
                .iter()
                .map(|name| table.column(&[name]))
                .collect::<Result<_, _>>()?,
        };
        for column in columns {
            let name = self.take(column)?;
            let is_coded = coded.iter().any(|coded| fold(coded) == fold(&name));
            let is_categorical = is_coded || is_text(table, column);
            match if is_coded {
                None
            } else {
                self.unfit(column, is_categorical)?
            } {
                None => inputs.push(Input {
                    columns: vec![name.clone()],
                    name,
                    is_categorical,
                    is_static: self.is_static,
                }),
                Some(cause) if named.is_some() => bail!("{}: {cause}", table.header_location()),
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
    pub fn infer(files: &Files, settings: &Settings, progress: &dyn Progress) -> Result<Self> {
        let (mut columns, is_forecast) = (settings.columns.clone(), settings.series.horizon > 0);
        let mut layout = Self {
            site: columns.site.clone(),
            files_are_sites: false,
            time: None,
            dates: None,
            missing: columns.missing.clone(),
            targets: Vec::new(),
            inputs: Vec::new(),
            attributes: BTreeMap::new(),
        };
        let is_attribute = |name: &mut String| {
            files
                .attributes
                .as_ref()
                .is_some_and(|table| table.column(&[name]).is_ok())
        };
        let (is_listed, attributes) = (
            !columns.inputs.is_empty(),
            Vec::from_iter(columns.inputs.extract_if(.., is_attribute)),
        );
        match &files.series {
            Series::Tables(tables) => {
                // A forecast reads its targets whether or not they are listed.
                columns.inputs.retain(|name| {
                    !is_forecast
                        || columns
                            .target
                            .iter()
                            .all(|target| fold(target) != fold(name))
                });
                layout.infer_columns(&tables[0], &columns, is_listed, progress)?;
                layout.files_are_sites =
                    layout.site.is_none() && (tables.len() > 1 || files.attributes.is_some());
            }
            Series::Arrays { inputs, targets } => {
                layout.infer_axes(inputs, targets.as_deref(), &columns)?
            }
        }
        if let Some(table) = &files.attributes {
            let mut free = Free {
                table,
                taken: [layout.site_column(table)?].into(),
                is_static: true,
            };
            for prefix in &columns.layered {
                if layout.inputs.iter().all(|input| input.name != *prefix) {
                    layout.inputs.extend(free.layered(prefix)?);
                }
            }
            let named = Vec::from_iter(&attributes);
            layout.inputs.extend(free.plain(
                (!named.is_empty()).then_some(&named),
                &columns.categorical,
                progress,
            )?);
        }
        layout.check(&files.name(), &columns)?;
        Ok(layout)
    }

    /// `is_listed` says whether the plain inputs are only those in the settings.
    fn infer_columns(
        &mut self,
        table: &Table,
        settings: &ColumnSettings,
        is_listed: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let mut free = Free {
            table,
            taken: HashSet::new(),
            is_static: false,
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
        match &self.time {
            Some(time) => drop(
                day_column(table, time)
                    .map(|column| free.take(column))
                    .transpose()?,
            ),
            None => {
                if let Some(column) = free.all().find(|&column| holds_dates(table, column)) {
                    bail!(
                        "{}: column {:?} holds dates, and none is called time or date; name the times with --time",
                        table.header_location(),
                        table.columns()[column]
                    );
                }
            }
        }
        for prefix in &settings.layered {
            self.inputs.extend(free.layered(prefix)?);
        }
        let is_plain = |name: &&String| {
            !settings.layered.contains(name)
                && !self.inputs.iter().any(|input| input.columns.contains(name))
        };
        let named: Vec<&String> = settings.inputs.iter().filter(is_plain).collect();
        self.inputs.extend(free.plain(
            is_listed.then_some(&named),
            &settings.categorical,
            progress,
        )?);
        Ok(())
    }

    /// Whether all that the settings name was found.
    fn check(&self, file: &str, settings: &ColumnSettings) -> Result<()> {
        let layered = || {
            self.inputs
                .iter()
                .filter(|input| input.columns != [input.name.clone()])
        };
        if let Some(prefix) = settings
            .layered
            .iter()
            .find(|&prefix| layered().all(|input| input.name != *prefix))
        {
            bail!(
                "{file}: --layered names {prefix:?}, but there are no columns such as {prefix}_1 and {prefix}_2"
            );
        }
        if let Some(coded) = settings.categorical.iter().find(|coded| {
            self.inputs
                .iter()
                .all(|input| !input.is_categorical || fold(&input.name) != fold(coded))
        }) {
            bail!(
                "{file}: --categorical names {coded:?}, which is not among the columns of inputs"
            );
        }
        if layered().any(|input| input.columns.len() != self.layers()) {
            let counts: Vec<String> = layered()
                .map(|input| {
                    format!(
                        "{} has {}",
                        input.name,
                        counted(input.columns.len(), "layer")
                    )
                })
                .collect();
            bail!(
                "{file}: layered inputs need the same number of layers, but {}; those left out of --layered are still inputs",
                a_few(&counts)
            );
        }
        Ok(())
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
            "soil_temp_0.03m",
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
