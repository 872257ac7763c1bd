//! Several tables of sites' attributes as one.

use std::collections::HashMap;

use refrain_data::{Column, Table, is_missing};

use crate::error::{Result, ensure};
use crate::layout::second_row;
use crate::names::{fold, likeness};
use crate::{Layout, SITE};

/// A table with every site and every column of `tables`, which may divide either between them.
pub fn join_attributes(tables: &[Table], layout: &Layout) -> Result<Table> {
    let mut columns = vec![(SITE.to_owned(), Vec::new())];
    let (mut rows, mut places) = (HashMap::new(), HashMap::new());
    for table in tables {
        let (site, mut own) = (layout.site_column(table)?, HashMap::new());
        let mut indices = Vec::new();
        for row in table.rows() {
            let (name, count) = (row.cell(site), rows.len());
            if let Some(line) = own.insert(likeness(name), row.line()) {
                return Err(second_row(row, name, line));
            }
            indices.push(*rows.entry(likeness(name)).or_insert(count));
            columns[0].1.resize(rows.len(), name.to_owned());
        }
        let all = table.columns().iter().enumerate();
        for (column, name) in all.filter(|(column, name)| *column != site && !name.is_empty()) {
            let place = *places.entry(fold(name)).or_insert(columns.len());
            columns.extend((place == columns.len()).then(|| (name.clone(), Vec::new())));
            let (cells, numbers) = (&mut columns[place].1, table.numbers(column).ok());
            cells.resize(rows.len(), String::new());
            for (index, row) in table.rows().enumerate() {
                // Each table has its own decimal mark.
                let number = numbers.as_ref().and_then(|numbers| numbers[index]);
                let text = number.map_or(row.cell(column).to_owned(), |number| number.to_string());
                let cell = &mut cells[indices[index]];
                if is_missing(cell) {
                    *cell = text;
                } else {
                    ensure!(
                        is_missing(&text) || *cell == text,
                        "{}: {name:?} is {text:?} here, and {cell:?} in an earlier table; rename one of the columns",
                        row.location()
                    );
                }
            }
        }
    }
    let name = Vec::from_iter(tables.iter().map(Table::name)).join(" joined with ");
    let columns = columns.into_iter().map(|(name, mut cells)| {
        cells.resize(rows.len(), String::new());
        (name, Column::Texts(cells))
    });
    Table::from_columns(&name, columns)
}
