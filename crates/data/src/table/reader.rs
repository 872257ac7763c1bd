//! Reading a table a row at a time.

use std::path::Path;

use super::layout::{self, Layout};
use super::records::{Record, Splitter};
use super::{Header, Row, Table};
use crate::text_file::{Cursor, check_size};
use crate::{Error, Lines, Location, TableError, TextFile};

/// The rows that [`Table::read`] gives, in memory that does not grow with the file.
///
/// A faulty row is an error only when it is reached. A tab-separated file with quotes is first
/// read through both with and without quoting, since its last line can settle which is meant.
///
/// ```no_run
/// let mut reader = refrain_data::TableReader::open("words.csv", &["word"])?;
/// let word = reader.header().column(&["word"])?;
/// while let Some(row) = reader.next_row()? {
///     println!("{}", row.cell(word));
/// }
/// # Ok::<(), refrain_data::Error>(())
/// ```
#[derive(Debug)]
pub struct TableReader {
    records: Records,
    /// The numbers of cells that a row may have. An extra empty cell in one row may come from an
    /// unquoted separator that shifted the others, so the header or most rows must have it too.
    widths: [usize; 3],
    table: Table,
    finished: bool,
}

#[derive(Debug)]
struct Records {
    lines: Lines<Cursor>,
    splitter: Splitter,
    /// The last line that was read.
    place: Location,
}

impl Records {
    fn next<T>(
        &mut self,
        take: impl FnOnce(&Record) -> Result<T, TableError>,
    ) -> Result<Option<T>, Error> {
        let fault = Error::table(&self.place.path);
        while let Some(line) = self.lines.next().transpose()? {
            self.place.line += 1;
            if let Some(record) = self.splitter.push(self.place.line, &line).map_err(&fault)? {
                let taken = take(record).map_err(|cause| fault((record.line, cause)));
                return taken.map(Some);
            }
        }
        self.splitter.finish().map(|()| None).map_err(fault)
    }
}

impl TableReader {
    /// Opens a file or a pipe and reads its header. `expected` is as for [`Table::read`].
    pub fn open(path: impl AsRef<Path>, expected: &[&str]) -> Result<Self, Error> {
        Self::new(&TextFile::open(path)?, expected)
    }

    /// As [`open`](Self::open), for a file that is open already.
    pub fn new(file: &TextFile, expected: &[&str]) -> Result<Self, Error> {
        Self::laid_out(file, layout::find(file, expected)?, None)
    }

    /// The same for a file whose first line is a row, and whose columns are to have these `names`.
    #[doc(hidden)]
    pub fn headless(file: &TextFile, names: &[&str]) -> Result<Self, Error> {
        let mut layout = layout::find(file, &[])?;
        layout.header_line = 1;
        Self::laid_out(file, layout, Some(names))
    }

    fn laid_out(file: &TextFile, layout: Layout, names: Option<&[&str]>) -> Result<Self, Error> {
        let is_quoted = |line: String| line.contains('"');
        let is_in_doubt = layout.separator == '\t' && file.lines().flatten().any(is_quoted);
        let quoting = !(is_in_doubt && are_quotes_stray(file, layout, names)?);
        Self::start(file, layout, quoting, names)
    }

    fn start(
        file: &TextFile,
        layout: Layout,
        quoting: bool,
        given: Option<&[&str]>,
    ) -> Result<Self, Error> {
        let (path, mut lines, above) = (file.path(), file.own_lines(), layout.header_line - 1);
        for line in lines.by_ref().take(above) {
            line?;
        }
        let mut records = Records {
            lines,
            splitter: Splitter::new(layout.separator, quoting),
            place: Location::new(path, above),
        };
        let header = match given {
            Some(names) => {
                let own = names.iter().map(|&name| name.into()).collect();
                Some((Header::new(Location::new(path, 1), own), names.len()))
            }
            None => records.next(|record| {
                let names = record.cells().take(record.span()).map(String::from);
                let location = Location::new(path, record.line);
                Ok((Header::checked(location, names.collect())?, record.width()))
            })?,
        };
        let (header, width) = header.ok_or_else(|| Error::Empty { path: path.into() })?;
        let span = header.columns().len();
        Ok(Self {
            records,
            widths: [span, width, layout.usual_width.max(span)],
            table: Table::new(header, layout.separator, file.is_table()),
            finished: false,
        })
    }

    /// The column names, and their line. Nothing above it is read.
    pub fn header(&self) -> &Header {
        &self.table.header
    }

    /// The next row, or `None` at the end and after an error.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        self.table.clear();
        Ok(self.add_row()?.then(|| self.table.row(0)))
    }

    /// Says whether there was one.
    fn add_row(&mut self) -> Result<bool, Error> {
        if std::mem::replace(&mut self.finished, true) {
            return Ok(false);
        }
        let (table, widths @ [width, ..]) = (&mut self.table, self.widths);
        let added = self.records.next(|row| {
            if row.span() > width || !widths.contains(&row.width()) {
                return Err(TableError::Ragged {
                    found: row.width(),
                    expected: width,
                    header_line: table.header.location().line,
                    separator: table.separator,
                });
            }
            table.push(row.line, row.cells().take(width));
            Ok(())
        })?;
        self.finished = added.is_none();
        Ok(added.is_some())
    }
}

/// Spreadsheets quote their TSV, but most programs write quotes as plain characters. The plain
/// reading wins when it is a sound table and quoting would fail or join its lines.
fn are_quotes_stray(
    file: &TextFile,
    layout: Layout,
    names: Option<&[&str]>,
) -> Result<bool, Error> {
    // The names and the number of rows, or else a faulty line.
    let outcome = |quoting| {
        let counted = TableReader::start(file, layout, quoting, names).and_then(|mut reader| {
            let mut rows = 0;
            while reader.next_row()?.is_some() {
                rows += 1;
            }
            Ok((reader.header().columns().to_vec(), rows))
        });
        match counted {
            Err(Error::Table { location, .. }) => Ok(Err(location.line)),
            other => other.map(Ok),
        }
    };
    Ok(match (outcome(true)?, outcome(false)?) {
        (_, Ok((names, _))) if names.iter().any(|name| name.starts_with('"')) => false,
        (Ok((_, quoted)), Ok((names, plain))) => names.len() > 1 && plain > quoted,
        (Ok(_), Err(_)) => false,
        (Err(_), Ok(_)) => true,
        // The reading that got further is more likely the one that was meant.
        (Err(quoted), Err(plain)) => plain >= quoted,
    })
}

impl Table {
    /// Reads a file in any format that [`TextFile`] knows.
    ///
    /// `expected` holds column names that the caller may look for. They tell the header from
    /// notes above it, and none is required. Where none occurs, the header is the first row that
    /// is as full as the rest.
    pub fn read(path: impl AsRef<Path>, expected: &[&str]) -> Result<Self, Error> {
        Self::from_file(&TextFile::open(path)?, expected)
    }

    /// As [`read`](Self::read), for text in memory. `path` only names it in errors.
    pub fn parse(path: impl AsRef<Path>, text: &str, expected: &[&str]) -> Result<Self, Error> {
        Self::from_file(&TextFile::from_text(path.as_ref(), text)?, expected)
    }

    /// As [`read`](Self::read), for a file that is open already.
    pub fn from_file(file: &TextFile, expected: &[&str]) -> Result<Self, Error> {
        check_size(file.path(), file.bytes)?;
        let mut reader = TableReader::new(file, expected)?;
        reader.table.cells = super::Texts::with_capacity(file.bytes as usize);
        while reader.add_row()? {}
        Ok(reader.table)
    }
}
