//! Finding a table's separator and header row.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::decimal_mark::DecimalMark;
use super::header::fold_name;
use super::records::{Record, SPACES, Splitter, most_common};
use crate::{Error, TableError, TextFile};

/// In order of preference: the rarer a character is in prose and numbers, the more it means.
const SEPARATORS: [char; 4] = ['\t', ';', '|', ','];
/// How many records decide the layout.
const SAMPLE: usize = 200;
/// They are looked for in this many lines, or in the fewest once those have this many bytes.
const LINES: [usize; 2] = [10, 2000];
const BYTES: usize = 1 << 20;

/// How a table is written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub separator: char,
    pub header_line: usize,
    /// The number of cells that most rows have.
    pub usual_width: usize,
}

/// The start of a text under one separator.
struct Reading {
    layout: Layout,
    /// The header, and the sound rows below it.
    records: Vec<Record>,
    /// How many of the expected names the header has.
    names: usize,
}

/// A wrong separator can make an empty row such as `,,` look like a header.
fn is_blank(line: &str) -> bool {
    let is_gap = |own: char| own.is_whitespace() || SEPARATORS.contains(&own);
    line.chars().all(is_gap)
}

/// `expected` are names that tell the header from notes above it.
pub(super) fn find(file: &TextFile, expected: &[&str]) -> Result<Layout, Error> {
    let (mut lines, mut head, mut bytes, mut skipped) = (file.lines(), Vec::new(), 0, 0);
    while (head.len() < LINES[0] || head.len() < LINES[1] && bytes < BYTES)
        && let Some(line) = lines.next().transpose()?
    {
        if head.is_empty() && is_blank(&line) {
            skipped += 1;
        } else {
            bytes += line.len();
            head.push(line);
        }
    }
    let declared = head.first().and_then(|line| declared_separator(line));
    // Of a long preamble of comments, only the last line can be the header.
    let comments = head.iter().take_while(|line| line.starts_with('#')).count();
    let start = match declared {
        Some(_) => 1,
        None if comments < head.len() && comments > LINES[0] => comments - 1,
        None => 0,
    };
    let head = Vec::from_iter((skipped + 1..).zip(head).skip(start));
    if head.iter().all(|(_, line)| is_blank(line)) {
        let path = file.path().into();
        return Err(Error::Empty { path });
    }
    let expected = HashSet::from_iter(expected.iter().map(|name| fold_name(name)));
    let read = |separator| Reading::new(&head, separator, &expected);
    if let Some(separator) = declared.or(file.is_table().then_some(',')) {
        return Ok(read(separator).layout);
    }
    let readings = SEPARATORS.map(read).into_iter();
    let best = readings.min_by_key(|own| Reverse(own.evidence()));
    let (best, spaced) = (best.expect("there are separators"), read(SPACES));
    let is_spaced = spaced.is_better_than(&best);
    Ok(if is_spaced { spaced } else { best }.layout)
}

impl Reading {
    fn new(head: &[(usize, String)], separator: char, expected: &HashSet<String>) -> Self {
        let (mut splitter, mut next) = (Splitter::new(separator, true), 0);
        let (mut records, mut faults) = (Vec::new(), Vec::new());
        while records.len() + faults.len() < SAMPLE {
            let pushed = match head.get(next) {
                Some((number, line)) => splitter.push(*number, line).map(|record| record.cloned()),
                None => match splitter.finish() {
                    Ok(()) => break,
                    Err(fault) => Err(fault),
                },
            };
            next += 1;
            match pushed {
                Ok(record) => records.extend(record),
                Err((line, cause)) => {
                    next = line + 1 - head[0].0;
                    faults.push((line, cause));
                }
            }
        }
        let mut layout = Layout {
            separator,
            header_line: head[0].0,
            usual_width: 0,
        };
        let names = if records.is_empty() {
            // If every line is faulty, or far too wide, reading from the top reports the first.
            let is_wide = faults.iter().any(|own| own.1 == TableError::TooManyColumns);
            if is_wide { usize::MAX } else { 0 }
        } else {
            let (header, names) =
                by_names(&records, expected).unwrap_or_else(|| (by_shape(&records), 0));
            records.drain(..header);
            // A header with bad quotes is not in the sample. Start there, or its first row replaces it.
            let hidden = names == 0 && faults.iter().any(|(line, _)| line + 1 == records[0].line);
            layout.header_line = records[0].line - usize::from(hidden);
            layout.usual_width = most_common(records[1..].iter().map(Record::width));
            names
        };
        Self {
            layout,
            records,
            names,
        }
    }

    fn agreeing(&self) -> usize {
        let fits = |row: &&Record| row.width() > 1 && row.width() == self.records[0].width();
        self.records.iter().filter(fits).count()
    }

    fn evidence(&self) -> (usize, bool, usize) {
        (self.names, !self.records.is_empty(), self.agreeing())
    }

    /// Prose has spaces too. They only set off names above rows that are mostly numbers, where the
    /// `other` reading has one column, or begins with several as CAMELS's `Year Mnth Day` does.
    fn is_better_than(&self, other: &Self) -> bool {
        let numbers = |row: &Record| row.cells().filter(|cell| DecimalMark::reads(cell)).count();
        let [header, .., last] = &self.records[..] else {
            return false;
        };
        // Quoted cells between spaces are all faults to the other.
        let joined = other.records.first().unwrap_or(header);
        let first = joined.cells().next().unwrap_or_default().to_lowercase();
        let is_dated = first.starts_with('y') && first.split_whitespace().count() >= 3;
        let is_whole = 10 * self.agreeing() >= 9 * self.records.len();
        (joined.width() == 1
            || other.records.is_empty() && other.names == 0
            || is_dated && header.line == joined.line
            || other.agreeing() <= 1 && self.names > other.names)
            && is_whole
            && self.names >= other.names
            && numbers(header) == 0
            && numbers(last) > 0
            && 3 * numbers(last) >= last.width()
    }
}

/// The separator that a first line such as `sep=;` declares to Excel.
fn declared_separator(line: &str) -> Option<char> {
    let (key, value) = line.trim_matches([' ', '"']).split_once('=')?;
    let separator = value.chars().next()?;
    let alone = value.chars().all(|character| character == separator);
    (key.eq_ignore_ascii_case("sep") && alone).then_some(separator)
}

/// The first record with the most expected names, and how many it has.
fn by_names(sample: &[Record], expected: &HashSet<String>) -> Option<(usize, usize)> {
    let count = |record: &Record| {
        let names = record.cells().map(fold_name);
        HashSet::<_>::from_iter(names.filter(|name| expected.contains(name))).len()
    };
    let counts: Vec<usize> = sample.iter().map(count).collect();
    // Notes end at an empty line. If none follows a plausible header, names further down are data.
    let shaped = by_shape(sample);
    let adjoin = |pair: &[Record]| pair[0].last_line + 1 == pair[1].line;
    let unbroken = sample[shaped..].windows(2).all(adjoin);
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
    let full =
        |record: &Record| record.filled() + usize::from(record.cells().next() == Some("")) >= usual;
    let first = sample.iter().position(full).unwrap_or(0);
    let Some(above) = sample[..first].last() else {
        return first;
    };
    // A header with too few names must be reported, not taken for a title at the cost of a row.
    let record = &sample[first];
    let short_header = above.filled() > 1 && above.width() != record.width();
    let data = record.cells().any(DecimalMark::reads);
    first - usize::from(above.last_line + 1 == record.line && (short_header || data))
}
