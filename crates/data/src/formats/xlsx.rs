//! The first visible sheet of an Excel workbook that is neither empty nor named as notes.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx};

use super::sink::{Outcome, Sink};
use crate::limits::MOST_COLUMNS;

/// Parts of the names of sheets that only describe the data.
const NOTES: [&str; 7] = [
    "about", "readme", "read me", "notes", "metadata", "contents", "legend",
];
/// The rows of a sheet among which its header is looked for.
const TOP_ROWS: usize = 30;

type Workbook = Xlsx<BufReader<File>>;

/// What one pass over a sheet shows.
#[derive(Default)]
struct Survey {
    /// The first column with a cell, and the last.
    columns: Option<(usize, usize)>,
    /// The columns of dates that have a time of day.
    timed: HashSet<usize>,
    /// The texts of the first of its top rows that has the most.
    header: HashSet<String>,
}

impl Survey {
    /// Whether most names of the narrower header are in the other too.
    fn is_like(&self, other: &Self) -> bool {
        let sizes = [self.header.len(), other.header.len()];
        let shared = self.header.intersection(&other.header).count();
        2 * shared > sizes[0].min(sizes[1]) && (shared > 1 || sizes == [1, 1])
    }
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
    let (mut survey, mut top) = (Survey::default(), Vec::<(usize, HashSet<_>)>::new());
    each_cell(workbook, sheet, |row, column, value| {
        let (first, last) = survey.columns.unwrap_or((column, column));
        survey.columns = Some((first.min(column), last.max(column)));
        if top.len() < TOP_ROWS && top.last().is_none_or(|last| last.0 != row) {
            top.push((row, HashSet::new()));
        }
        let current = top.last_mut().filter(|last| last.0 == row);
        if let (Data::String(text), Some(last)) = (&value, current) {
            last.1.insert(text.trim().to_lowercase());
        }
        if matches!(value, Data::DateTime(time) if time.as_f64().fract() != 0.0) {
            survey.timed.insert(column);
        }
        Ok(())
    })?;
    let header = top.into_iter().rev().max_by_key(|(_, texts)| texts.len());
    survey.header = header.unwrap_or_default().1;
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

/// Fails unless the file is a workbook that unpacks to a fitting size.
fn check_archive(path: &Path, sink: &Sink) -> Outcome {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    if archive.index_for_name("[Content_Types].xml").is_none() {
        let cause =
            "this is a zip archive, and no .xlsx workbook; unpack it, or save it as .xlsx or CSV";
        return Err(cause.into());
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
    Ok(())
}

/// The name and the survey of the sheet that is read, unless all are empty.
fn choose_sheet(workbook: &mut Workbook) -> Outcome<Option<(String, Survey)>> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|own| own.typ == SheetType::WorkSheet && own.visible == SheetVisible::Visible);
    let is_notes = |name: &str| NOTES.iter().any(|part| name.to_lowercase().contains(part));
    sheets.sort_by_key(|sheet| is_notes(&sheet.name));
    let mut chosen = None::<(String, Survey)>;
    for sheet in sheets {
        let own = survey(workbook, &sheet.name)?;
        match &chosen {
            None if own.columns.is_some() => chosen = Some((sheet.name, own)),
            Some((name, first)) if first.is_like(&own) => {
                return Err(format!("the sheets {name:?} and {:?} have like columns, and only one is read; join them, or save each as a file", sheet.name).into());
            }
            _ => (),
        }
    }
    Ok(chosen)
}

pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    check_archive(path, sink)?;
    let mut workbook = Workbook::new(BufReader::new(File::open(path)?))?;
    let (name, Survey { columns, timed, .. }) = choose_sheet(&mut workbook)?.unwrap_or_default();
    let Some((first, last)) = columns else {
        return Ok(());
    };
    let (mut cells, mut done) = (vec![String::new(); last + 1 - first], 0);
    // A cell that is merged with those below stands for them, as in pandas' index of sites.
    let merged = workbook.merge_cells_by_sheet_name(&name)?.into_iter();
    let merged = merged.filter(|area| area.start.1 == area.end.1);
    let ends = HashMap::<_, _>::from_iter(merged.map(|area| (area.start, area.end.0 as usize)));
    let mut until = vec![0; cells.len()];
    each_cell(&mut workbook, &name, |row, column, value| {
        if row < done {
            let cause =
                format!("the rows of sheet {name:?} are out of order, so the file is damaged");
            return Err(cause.into());
        } else if row > done {
            sink.row(&cells)?;
            let ended = cells.iter_mut().zip(&until).filter(|(_, end)| **end < row);
            ended.for_each(|(cell, _)| cell.clear());
            (done + 1..row).try_for_each(|_| sink.row([""]))?;
        }
        until[column - first] = *ends.get(&(row as u32, column as u32)).unwrap_or(&row);
        (cells[column - first], done) = (text(value, timed.contains(&column)), row);
        Ok(())
    })?;
    sink.row(cells)
}
