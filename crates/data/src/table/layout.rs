//! Finding a table's separator and header row.

use std::cmp::Reverse;

use super::decimal_mark::DecimalMark;
use super::header::fold_name;
use super::records::{Fault, Record, Records};
use super::shape::{WIDTH_SAMPLE, most_common};
use crate::{TableError, lines};

/// In order of preference: the rarer a character is in prose and numbers, the more it means.
const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];
/// How many records decide the layout.
const SAMPLE: usize = 200;

/// The records of `text` from its header on, or `None` if it has none.
pub(super) fn from_header<'a>(text: &'a str, expected: &[&str]) -> Option<Records<'a>> {
    let expected: Vec<String> = expected.iter().map(|name| fold_name(name)).collect();
    let readings = readings(text).filter_map(|records| {
        let sample: Vec<Record> = records.clone().take(SAMPLE).flatten().collect();
        if sample.is_empty() {
            // If every line is faulty, reading from the top reports the first.
            return records.clone().next().map(|_| ((0, false, 0), records));
        }
        let (header, names) =
            by_names(&sample, &expected).unwrap_or_else(|| (by_shape(&sample), 0));
        let width = sample[header].cells.len();
        let agreeing = sample[header..]
            .iter()
            .filter(|row| width > 1 && row.cells.len() == width);
        // A header with bad quotes is not in the sample. Start there, or its first row replaces it.
        let line = sample[header].line;
        let just_above =
            |record: Result<Record, Fault>| record.is_err_and(|(at, _)| at + 1 == line);
        let hidden = names == 0 && records.clone().take(SAMPLE).any(just_above);
        let start = line - usize::from(hidden);
        Some(((names, true, agreeing.count()), records.starting_at(start)))
    });
    let (_, records) = readings.min_by_key(|&(evidence, _)| Reverse(evidence))?;
    // A wrong separator can make an empty row such as `,,` look like a header.
    let blank = |character: char| character.is_whitespace() || SEPARATORS.contains(&character);
    (!text.chars().all(blank)).then_some(records)
}

/// Whether the start of a text has all the records that decide its layout and its usual width.
///
/// With `whole_cells`, none of them may have a quote that is still open at the end of `head`.
pub(super) fn is_enough(head: &str, whole_cells: bool) -> bool {
    let cut =
        |record: &Result<Record, Fault>| matches!(record, Err((_, TableError::UnclosedQuote)));
    readings(head).all(|records| {
        let mut sound = records.take_while(|record| !(whole_cells && cut(record)));
        sound.nth(SAMPLE + WIDTH_SAMPLE).is_some()
    })
}

/// The records of `text` under each separator that it could have.
fn readings(text: &str) -> impl Iterator<Item = Records<'_>> {
    let declared = declared_separator(text);
    let first_line = 1 + usize::from(declared.is_some());
    let separators = declared.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    separators
        .into_iter()
        .map(move |separator| Records::new(text, separator).starting_at(first_line))
}

/// The separator that a first line such as `sep=;` declares to Excel.
fn declared_separator(text: &str) -> Option<char> {
    let line = lines(text).next()?.trim_matches([' ', '"']);
    let (key, value) = line.split_once('=')?;
    let separator = value.chars().next()?;
    let alone = value.chars().all(|character| character == separator);
    (key.eq_ignore_ascii_case("sep") && alone).then_some(separator)
}

/// The first record with the most expected names, and how many it has.
fn by_names(sample: &[Record], expected: &[String]) -> Option<(usize, usize)> {
    let count = |record: &Record| {
        let cells: Vec<String> = record.cells.iter().map(|cell| fold_name(cell)).collect();
        expected.iter().filter(|name| cells.contains(name)).count()
    };
    let counts: Vec<usize> = sample.iter().map(count).collect();
    // Notes end at an empty line. If none follows a plausible header, names further down are data.
    let shaped = by_shape(sample);
    let unbroken = sample[shaped..]
        .windows(2)
        .all(|pair| pair[0].last_line + 1 == pair[1].line);
    let complete = sample[shaped].filled() == sample[shaped].span();
    let settled = counts[shaped] > 0 && complete && unbroken;
    let end = if settled { shaped + 1 } else { counts.len() };
    let candidates = counts.into_iter().take(end).enumerate();
    let best = candidates.min_by_key(|&(_, names)| Reverse(names));
    best.filter(|&(_, names)| names > 0)
}

/// The first record that is as full as the usual row. Titles and notes above it are sparser.
fn by_shape(sample: &[Record]) -> usize {
    let usual = most_common(sample.iter().map(Record::filled));
    // pandas leaves its index column unnamed.
    let full = |record: &Record| record.filled() + usize::from(record.cells[0].is_empty()) >= usual;
    let first = sample.iter().position(full).unwrap_or(0);
    let Some(above) = sample[..first].last() else {
        return first;
    };
    // A header with too few names must be reported, not taken for a title at the cost of a row.
    let record = &sample[first];
    let short_header = above.filled() > 1 && above.cells.len() != record.cells.len();
    let data = record.cells.iter().any(|cell| DecimalMark::reads(cell));
    first - usize::from(above.last_line + 1 == record.line && (short_header || data))
}
