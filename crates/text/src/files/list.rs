//! Telling a plain list of questions from a table of them.
//!
//! A list has no header, and its lines hold commas, quotes and words such as "title". Reading it
//! as a table would lose questions, so a table has to show more than one sign of being one.

use refrain_data::{Table, TableError, TextFile};

use super::lines::filled_lines;
use super::rows::{Rows, holds_json};
use super::{Error, columns};

/// How many lines can show that a file has a single column.
const HEAD: usize = 1000;
/// How many rows must fit the header for that to be a sign.
const SAMPLE: usize = 50;
/// The most words that a column's name is likely to have.
const NAME_WORDS: usize = 4;

/// Whether `file` has one question a line and no header.
pub(super) fn is_list(file: &TextFile, expected: &[String]) -> Result<bool, Error> {
    if file.is_table() || holds_json(file)? || has_cells(file)? {
        return Ok(false);
    }
    if is_unnamed_column(file, expected)? {
        return Ok(true);
    }
    let mut rows = match Rows::new(file, expected) {
        Ok(rows) => rows,
        Err(Error::Data(refrain_data::Error::Empty { .. })) => return Ok(true),
        Err(Error::Data(refrain_data::Error::Table { location, cause })) => {
            let (text, _) = line_at(file, location.line)?;
            return Ok(!matches!(cause, TableError::DuplicateColumn(_)) || is_prose(&text));
        }
        Err(Error::NoHeader { .. }) => return Ok(true),
        Err(error) => return Err(error),
    };
    let header = rows.header().clone();
    let (text, first) = line_at(file, header.location().line)?;
    // An error here is two columns with one known name.
    let texts = (columns::text(&header), columns::pair(&header));
    let has_text = !matches!(texts, (Ok(None), Ok(None)));
    if header.columns().len() == 1 {
        return Ok(!(has_text && first));
    }
    let has_id = !matches!(columns::id(&header, columns::QUESTION_ID, &[]), Ok(None));
    let short = |name: &String| name.split_whitespace().count() <= NAME_WORDS;
    let terse = !is_prose(&text) && header.columns().iter().all(short);
    let regular = is_regular(&mut rows);
    if text.ends_with('?') {
        return Ok(!(terse && regular && has_text));
    }
    let signs = [terse, has_text && first, has_id, regular];
    Ok(signs.into_iter().filter(|&sign| sign).count() < 2)
}

/// Whether a separator divides each of the first lines as no writer would: with no space after
/// it, and not within a number.
fn has_cells(file: &TextFile) -> Result<bool, Error> {
    let head: Vec<_> = filled_lines(file).take(SAMPLE).collect::<Result<_, _>>()?;
    let divides = |separator: u8, line: &str| {
        line.as_bytes().windows(3).any(|around| {
            let is_number = around[0].is_ascii_digit() && around[2].is_ascii_digit();
            around[1] == separator && (separator == b'\t' || around[2] != b' ' && !is_number)
        })
    };
    let divides_all = |&separator: &u8| head.iter().all(|(_, line)| divides(separator, line));
    Ok(head.len() > 1 && b"\t,;|".iter().any(divides_all))
}

/// Settles the usual list from its start, without the passes that opening a table may take.
fn is_unnamed_column(file: &TextFile, expected: &[String]) -> Result<bool, Error> {
    let head: Vec<String> = file.lines().take(HEAD).collect::<Result<_, _>>()?;
    let names: Vec<&str> = expected.iter().map(String::as_str).collect();
    let unnamed =
        |table: Table| table.columns().len() == 1 && matches!(table.find_column(&names), Ok(None));
    Ok(Table::parse(file.path(), &head.join("\n"), &names).is_ok_and(unnamed))
}

/// People put a space after a comma, and programs do not.
fn is_prose(line: &str) -> bool {
    line.contains(", ") || line.contains("; ")
}

/// Whether several rows follow the header, and the first of them all fit it.
fn is_regular(rows: &mut Rows) -> bool {
    for count in 0..SAMPLE {
        match rows.next_row() {
            Ok(Some(_)) => {}
            Ok(None) => return count > 1,
            Err(_) => return false,
        }
    }
    true
}

/// The text of a line, and whether nothing but a `sep=` line is above it.
fn line_at(file: &TextFile, number: usize) -> Result<(String, bool), Error> {
    let mut first = true;
    for line in filled_lines(file) {
        let (line, text) = line?;
        if line >= number {
            return Ok((text, first));
        }
        first &= line == 1 && text.starts_with("sep=");
    }
    Ok((String::new(), first))
}
