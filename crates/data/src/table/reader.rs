//! Reading a table a row at a time.

use std::path::Path;

use super::quotes::{Outcome, are_stray};
use super::records::{Fault, Records};
use super::shape::Shape;
use super::{Header, Row, Table, layout};
use crate::stream::Texts;
use crate::text::count_line_ends;
use crate::{Error, TableError, TextFile};

/// Among the rows that decide the layout, a quote still open after this many bytes is a stray one.
const LONGEST_HEAD: usize = 4 << 20;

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
    texts: Texts,
    /// Whole lines that are not yet rows, and the number of the first.
    text: String,
    line: usize,
    quoting: bool,
    shape: Shape,
    /// The rows of the last block of text, and how many of them have been given out.
    batch: Table,
    given: usize,
    /// What ended the batch before the end of the text.
    fault: Option<Fault>,
    finished: bool,
}

impl TableReader {
    /// Opens a file or a pipe and reads its header. `expected` is as for [`Table::read`].
    pub fn open(path: impl AsRef<Path>, expected: &[&str]) -> Result<Self, Error> {
        Self::new(&TextFile::open(path)?, expected)
    }

    /// As [`open`](Self::open), for a file that is open already.
    pub fn new(file: &TextFile, expected: &[&str]) -> Result<Self, Error> {
        let path = file.path();
        let mut texts = file.texts();
        let mut head = String::new();
        while !layout::is_enough(&head, head.len() < LONGEST_HEAD) && texts.double(&mut head)? {}
        let head = head.trim_start_matches('\u{FEFF}');
        let records = layout::from_header(head, expected)
            .ok_or_else(|| Error::Empty { path: path.into() })?;
        let start = |quoting| {
            let mut records = records.clone();
            records.quoting = quoting;
            Self::start(path, records, texts.clone())
        };
        let mut stray = false;
        if records.separator == '\t' && file.has_quotes() {
            let (mut quoted, mut plain) = (start(true), start(false));
            stray = are_stray(Self::outcome(&mut quoted)?, Self::outcome(&mut plain)?);
        }
        start(!stray).map_err(Error::table(path))
    }

    /// The column names, and their line. Nothing above it is read.
    pub fn header(&self) -> &Header {
        &self.batch.header
    }

    /// The next row, or `None` at the end and after an error.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Error> {
        while self.given == self.batch.len() {
            if self.finished {
                return Ok(None);
            }
            self.batch.clear();
            self.given = 0;
            let more = self.extend_text();
            self.finished = !matches!(more, Ok(true));
            if more? {
                self.fault = self.fill_batch().err();
            }
        }
        let (table, index) = (&self.batch, self.given);
        self.given += 1;
        Ok(Some(Row { table, index }))
    }

    fn start(path: &Path, mut records: Records, texts: Texts) -> Result<Self, Fault> {
        let (batch, shape) = Table::start(path, &mut records)?;
        Ok(Self {
            texts,
            text: records.rest.to_owned(),
            line: records.line,
            quoting: records.quoting,
            shape,
            batch,
            given: 0,
            fault: None,
            finished: false,
        })
    }

    fn outcome(reading: &mut Result<Self, Fault>) -> Result<Outcome<'_>, Error> {
        let reader = match reading {
            Ok(reader) => reader,
            Err((line, _)) => return Ok(Err(*line)),
        };
        let mut rows = 0;
        loop {
            match reader.next_row() {
                Ok(Some(_)) => rows += 1,
                Ok(None) => return Ok(Ok((reader.header(), rows))),
                Err(Error::Table { location, .. }) => return Ok(Err(location.line)),
                Err(error) => return Err(error),
            }
        }
    }

    /// Moves records from the text to the batch, up to the first that is faulty or unfinished.
    fn fill_batch(&mut self) -> Result<(), Fault> {
        let mut records = Records::new(&self.text, self.batch.separator);
        (records.line, records.quoting) = (self.line, self.quoting);
        let mut left = self.text.len();
        while let Some(record) = records.next() {
            if let Err(fault) = record.and_then(|record| self.batch.push(&self.shape, record)) {
                self.text.drain(..self.text.len() - left);
                return Err(fault);
            }
            (left, self.line) = (records.rest.len(), records.line);
        }
        self.line = records.line;
        self.text.clear();
        Ok(())
    }

    /// Reads as much as the next batch needs, and says whether there is any text.
    fn extend_text(&mut self) -> Result<bool, Error> {
        let fault = match self.fault.take() {
            None => return Ok(!self.text.is_empty() || self.texts.double(&mut self.text)?),
            Some((line, TableError::UnclosedQuote)) => match self.find_closing_quote()? {
                Ok(distance) => {
                    // Growing by doubling keeps a row of many long cells from quadratic time.
                    let end = self.text.len() + distance;
                    while self.text.len() < end && self.texts.double(&mut self.text)? {}
                    return Ok(true);
                }
                Err(cause) => (line, cause),
            },
            Some(fault) => fault,
        };
        Err(Error::table(&self.header().location().path)(fault))
    }

    /// How many more bytes of text close the open quote. They are not kept, since a stray quote
    /// would otherwise bring the rest of the file into memory.
    fn find_closing_quote(&self) -> Result<Result<usize, TableError>, Error> {
        let mut line = self.line + count_line_ends(&self.text);
        let mut distance = 0;
        for text in self.texts.clone() {
            let text = text?;
            distance += text.len();
            let mut records = Records::new("", self.batch.separator);
            records.line = line;
            match records.quoted_cell(&text) {
                Ok(_) if distance - text.len() > crate::limits::LONGEST_CELL => {
                    return Ok(Err(TableError::LongCell));
                }
                Ok(_) => return Ok(Ok(distance)),
                Err((_, TableError::UnclosedQuote)) => line += count_line_ends(&text),
                Err((_, cause)) => return Ok(Err(cause)),
            }
        }
        Ok(Err(TableError::UnclosedQuote))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    type Contents = Result<(Vec<String>, Vec<(usize, Vec<String>)>), String>;

    fn cells(row: Row, width: usize) -> (usize, Vec<String>) {
        (
            row.line(),
            (0..width)
                .map(|column| row.cell(column).to_owned())
                .collect(),
        )
    }

    /// What both readers give, once they are seen to agree.
    fn agreed(bytes: &[u8]) -> Contents {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let whole = Table::read(&file, &["id"]).map(|table| {
            let rows = table.rows().map(|row| cells(row, table.columns().len()));
            (table.columns().to_vec(), rows.collect())
        });
        let streamed = TableReader::open(&file, &["id"]).and_then(|mut reader| {
            let (columns, mut rows) = (reader.header().columns().to_vec(), Vec::new());
            while let Some(row) = reader.next_row()? {
                rows.push(cells(row, columns.len()));
            }
            Ok((columns, rows))
        });
        let [whole, streamed] =
            [whole, streamed].map(|read| read.map_err(|error| error.to_string()));
        assert!(
            whole == streamed,
            "{:?} against {:?}",
            whole.err(),
            streamed.err()
        );
        whole
    }

    /// A header and 20,000 rows, which fill several blocks.
    fn long_table(separator: char) -> String {
        format!("id{separator}q\r\n") + &format!("7{separator}a question\r\n").repeat(20_000)
    }

    #[test]
    fn a_late_byte_settles_the_encoding_of_the_whole_file() {
        let bytes = [long_table(',').as_bytes(), b"8,caf\xE9"].concat();
        assert_eq!(agreed(&bytes).unwrap().1[20_000].1, ["8", "café"]);
        let damaged = [long_table(',').replace("a ", "é ").as_bytes(), b"8,caf\xE9"].concat();
        assert!(
            agreed(&damaged)
                .unwrap_err()
                .contains("line 20002 is damaged")
        );
        let zero = [b"\xEF\xBB\xBF\xE9\n", long_table(',').as_bytes(), b"\0"].concat();
        assert!(
            agreed(&zero)
                .unwrap_err()
                .contains("line 20003 holds a zero")
        );
    }

    #[test]
    fn a_late_stray_quote_settles_the_quoting_of_the_whole_file() {
        let text = long_table('\t').replacen("a question", "\"early\"", 1);
        assert_eq!(agreed(text.as_bytes()).unwrap().1[0].1[1], "early");
        let (_, rows) = agreed((text + "8\t\"late").as_bytes()).unwrap();
        assert_eq!([&rows[0].1[1], &rows[20_000].1[1]], ["\"early\"", "\"late"]);
    }

    #[test]
    fn a_cell_may_span_many_blocks() {
        let cell = "one, \"\"two\"\"\n".repeat(30_000);
        for above in ["id,q\n".to_owned(), long_table(',')] {
            let (_, rows) = agreed(format!("{above}8,\"{cell}\"\n9,last").as_bytes()).unwrap();
            assert_eq!(rows[rows.len() - 1].0, rows[rows.len() - 2].0 + 30_001);
            let message = agreed(format!("{above}8,\"{cell}\"more").as_bytes()).unwrap_err();
            assert!(
                message.contains("text follows where it closes"),
                "{message}"
            );
        }
    }

    #[test]
    fn an_unclosed_quote_does_not_bring_the_file_into_memory() {
        let text = long_table(',') + "8,\"open\n" + &"9,a question\n".repeat(200_000);
        assert!(
            agreed(text.as_bytes())
                .unwrap_err()
                .contains("line 20002: a quote opens")
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        let mut reader = TableReader::open(&file, &[]).unwrap();
        let mut rows = 0;
        while reader.next_row().is_ok_and(|row| row.is_some()) {
            rows += 1;
        }
        assert_eq!(rows, 20_000);
        assert!(reader.text.capacity() + reader.batch.cells.capacity() < text.len() / 4);
        assert!(reader.next_row().unwrap().is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, ..crate::seeded_cases() })]

        #[test]
        fn short_texts_read_as_a_table_does(text in "\u{FEFF}{0,2}(sep=)?[a1é,;\t\"\r\n ]{0,24}") {
            let _ = agreed(text.as_bytes());
        }

        #[test]
        fn rows_at_the_edge_of_a_block_read_as_a_table_does(
            rows in vec("7,(\"[a😀,\r\n]{0,6}\"|[aé\" ]{0,3}|\"a\"\"\"|a,?)(\r|\n|\r\n){1,2}", 1..8),
            separator in "[,\t]",
            shift in 0..40usize,
            utf16: bool,
        ) {
            let edge = crate::stream::BLOCK / (1 + usize::from(utf16));
            let mut text = "Title\nid,q\n".to_owned() + &format!("7,{:97}\n", "a").repeat(300);
            text += &"\n".repeat(edge - shift - text.len());
            let text = (text + &rows.concat()).replace(',', &separator);
            let _ = match utf16 {
                true => agreed(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
                false => agreed(text.as_bytes()),
            };
        }
    }
}
