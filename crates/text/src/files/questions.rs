//! Reading the questions to search among.

use std::collections::HashSet;

use refrain_data::{Readable, TextFile};

use super::lines::filled_lines;
use super::list::is_list;
use super::rows::Rows;
use super::{Error, columns};

/// One question of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// What the file calls it, or else a number: see [`read_questions`].
    pub id: String,
    /// The question, without white space at its ends.
    pub text: String,
}

impl Question {
    /// A question that comes from no file.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        let (id, text) = (id.into(), text.into());
        Self { id, text }
    }
}

/// Reads the questions of a file or a pipe, in order. It is an error if there are none.
///
/// | File | Questions | Id, unless a column has it |
/// |---|---|---|
/// | Plain text | Each line that is not blank | The line, from 1 |
/// | A table or JSON Lines | `column`, or one named `question`, `text` or the like | The line, from 1 |
/// | A pair file, without `column` | Each distinct text of both sides | Its place among them, from 1 |
///
/// The rows of a table in memory are counted from 0.
pub fn read_questions(
    data: &(impl Readable + ?Sized),
    column: Option<&str>,
) -> Result<Vec<Question>, Error> {
    let questions = match data.table() {
        Some(table) => from_rows(Rows::in_memory(table), column),
        None => from_file(&TextFile::open(data.path())?, column),
    }?;
    if questions.is_empty() {
        let path = data.path().into();
        return Err(Error::NoQuestions { path });
    }
    Ok(questions)
}

fn from_file(file: &TextFile, column: Option<&str>) -> Result<Vec<Question>, Error> {
    let expected = columns::expected_for_questions(column);
    if column.is_some() || !is_list(file, &expected)? {
        return from_rows(Rows::new(file, &expected)?, column);
    }
    let question = |(line, text): (usize, String)| Question::new(line.to_string(), text);
    filled_lines(file).map(|line| line.map(question)).collect()
}

fn from_rows(mut rows: Rows, column: Option<&str>) -> Result<Vec<Question>, Error> {
    let (header, is_in_memory) = (rows.header(), matches!(rows, Rows::Memory(..)));
    let text = if let Some(name) = column {
        header.column(&[name])?
    } else if let Some(texts) = columns::pair(header)? {
        return from_pairs(rows, texts);
    } else {
        columns::text(header)?.ok_or_else(|| Error::NoTextColumn {
            location: header.location().clone(),
            found: header.columns().to_vec(),
        })?
    };
    let id = columns::id(header, columns::QUESTION_ID, &[text])?;
    let mut questions = Vec::new();
    while let Some(mut row) = rows.next_row()? {
        let id = match id {
            Some(column) => row.take_value(column)?,
            None => (row.line() - usize::from(is_in_memory)).to_string(),
        };
        questions.push(Question::new(id, row.take_text(text)?));
    }
    Ok(questions)
}

fn from_pairs(mut rows: Rows, texts: [usize; 2]) -> Result<Vec<Question>, Error> {
    let ids = columns::side_ids(rows.header())?;
    let (mut questions, mut seen) = (Vec::new(), HashSet::new());
    while let Some(mut row) = rows.next_row()? {
        for side in 0..2 {
            let text = row.take_text(texts[side])?;
            if seen.insert(text.clone()) {
                let id = match ids {
                    Some(ids) => row.take_value(ids[side])?,
                    None => seen.len().to_string(),
                };
                questions.push(Question { id, text });
            }
        }
    }
    Ok(questions)
}
