//! The first visible sheet of an Excel workbook that is not empty.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx};

use super::sink::{Outcome, Sink};
use crate::limits::MOST_COLUMNS;

type Workbook = Xlsx<BufReader<File>>;

/// What one pass over a sheet shows.
#[derive(Default)]
struct Survey {
    /// The first column with a cell, and the last.
    columns: Option<(usize, usize)>,
    /// The columns of dates that have a time of day.
    timed: HashSet<usize>,
    first_row: Vec<String>,
}

fn each_cell(
    workbook: &mut Workbook,
    sheet: &str,
    mut visit: impl FnMut(usize, usize, Data) -> Outcome,
) -> Outcome {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell()? {
        let ((row, column), value) = (cell.get_position(), Data::from(cell.get_value().clone()));
        if column as usize >= MOST_COLUMNS {
            return Err(format!("sheet {sheet:?} has over {MOST_COLUMNS} columns").into());
        } else if value != Data::Empty {
            visit(row as usize, column as usize, value)?;
        }
    }
    Ok(())
}

fn survey(workbook: &mut Workbook, sheet: &str) -> Outcome<Survey> {
    let (mut survey, mut top) = (Survey::default(), None);
    each_cell(workbook, sheet, |row, column, value| {
        let (first, last) = survey.columns.unwrap_or((column, column));
        survey.columns = Some((first.min(column), last.max(column)));
        if *top.get_or_insert(row) == row {
            survey.first_row.push(value.to_string());
        }
        if matches!(value, Data::DateTime(time) if time.as_f64().fract() != 0.0) {
            survey.timed.insert(column);
        }
        Ok(())
    })?;
    Ok(survey)
}

fn text(value: Data, is_timed: bool) -> String {
    let Data::DateTime(time) = value else {
        return value.to_string();
    };
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let clock =
        |hour: u64| format!("{hour:02}:{minute:02}:{second:02}.{milli:03}").replace(".000", "");
    match time.as_f64() {
        days if days < 1.0 || time.is_duration() => clock(24 * days as u64 + u64::from(hour)),
        _ if is_timed => format!("{date} {}", clock(hour.into())),
        _ => date,
    }
}

pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    if archive.index_for_name("[Content_Types].xml").is_none() {
        return Err(
            "this is a zip archive, and no .xlsx workbook; unpack it, or save it as .xlsx or CSV"
                .into(),
        );
    }
    // The sizes that an archive declares may be false.
    let mut unpacked = 0;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        while let count @ 1.. = io::copy(&mut (&mut member).take(1 << 20), &mut io::sink())? {
            unpacked += count;
            sink.expect(unpacked)?;
        }
    }
    let (mut workbook, mut chosen) = (
        Workbook::new(BufReader::new(File::open(path)?))?,
        None::<(String, Survey)>,
    );
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| {
        sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
    });
    for sheet in sheets {
        let own = survey(&mut workbook, &sheet.name)?;
        match &chosen {
            None if own.columns.is_some() => chosen = Some((sheet.name, own)),
            Some((name, first)) if first.first_row == own.first_row => {
                return Err(format!("the sheets {name:?} and {:?} begin alike, and only one is read; join them, or save each as a file", sheet.name).into());
            }
            _ => (),
        }
    }
    let Some((
        name,
        Survey {
            columns: Some((first, last)),
            timed,
            ..
        },
    )) = chosen
    else {
        return Ok(());
    };
    let (mut cells, mut done) = (vec![String::new(); last + 1 - first], 0);
    each_cell(&mut workbook, &name, |row, column, value| {
        if row < done {
            return Err(format!(
                "the rows of sheet {name:?} are out of order, so the file is damaged"
            )
            .into());
        } else if row > done {
            sink.row(cells.iter_mut().map(std::mem::take))?;
            (done + 1..row).try_for_each(|_| sink.row([""]))?;
        }
        (cells[column - first], done) = (text(value, timed.contains(&column)), row);
        Ok(())
    })?;
    sink.row(cells)
}
