//! What can go wrong in reading pairs and questions. Each message includes its cause.

use std::path::PathBuf;

use refrain_data::Location;

const NO_HEADER: &str = "If the header is missing, add a first line that names the columns, \
    such as question1, question2 and is_duplicate";

/// Why a file of pairs or of questions cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is not text or not a sound table, or lacks a column that was asked for.
    #[error(transparent)]
    Data(#[from] refrain_data::Error),
    /// The names given are not two or three different ones.
    #[error("`text.columns` takes two or three different names, LEFT,RIGHT[,LABEL], but got {0:?}")]
    Columns(Vec<String>),
    /// No two columns are named as a pair of texts is.
    #[error(
        "{location}: found no pair of text columns, such as question1 and question2, among {}; \
         give `text.columns = LEFT,RIGHT,LABEL`. {NO_HEADER}",
        list(found)
    )]
    NoPairColumns {
        /// The header.
        location: Location,
        /// Its names.
        found: Vec<String>,
    },
    /// The first row has one number twice, so it is no header.
    #[error("{location}: this row has numbers in place of names. {NO_HEADER}")]
    NoHeader {
        /// The row.
        location: Location,
    },
    /// A file that would be taken for duplicates alone seems to have labels.
    #[error(
        "{location}: column {column:?} seems to hold labels; name it third in `text.columns`, or remove it to take every pair for a duplicate"
    )]
    UnnamedLabel {
        /// The header.
        location: Location,
        /// The column of noes and yeses.
        column: String,
    },
    /// No column is named as a label is.
    #[error(
        "{location}: found no label column, such as is_duplicate or label, among {}; \
         give `text.columns = LEFT,RIGHT,LABEL`, or use a file that has labels",
        list(found)
    )]
    NoLabelColumn {
        /// The header.
        location: Location,
        /// Its names.
        found: Vec<String>,
    },
    /// No column is named as a question is.
    #[error(
        "{location}: found no column of questions, such as question or text, among {}; \
         name one with `questions.column`. {NO_HEADER}",
        list(found)
    )]
    NoTextColumn {
        /// The header.
        location: Location,
        /// Its names.
        found: Vec<String>,
    },
    /// A label is neither a known form nor a missing value.
    #[error(
        "{location}: {value:?} in column {column:?} is not a label; write 1 or 0, true or false, \
         yes or no, duplicate or not_duplicate, or leave it empty. To train on scores or classes, give `text.labels`"
    )]
    Label {
        /// The row.
        location: Location,
        /// The column's name.
        column: String,
        /// The cell, cut short if it is long.
        value: String,
    },
    /// A line is not a JSON object.
    #[error("{location}: {cause}; expected JSON Lines, with one whole object on each line")]
    Json {
        /// The line.
        location: Location,
        /// What it holds instead.
        cause: String,
    },
    /// A JSON object lacks a text, or has an array or an object in place of a value.
    #[error("{location}: the field {field:?} is {found}; give it a string, a number or null")]
    Field {
        /// The line.
        location: Location,
        /// The key.
        field: String,
        /// What is there.
        found: &'static str,
    },
    /// A file of questions has none.
    #[error("{}: the file has no questions", path.display())]
    NoQuestions {
        /// The file.
        path: PathBuf,
    },
}

/// The start of a text that may be too long for a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn list(names: &[String]) -> String {
    const MOST: usize = 40;
    let quoted = |name: &String| format!("{:?}", excerpt(name));
    let mut shown: Vec<_> = names.iter().take(MOST).map(quoted).collect();
    if names.len() > MOST {
        shown.push(format!("and {} more", names.len() - MOST));
    }
    match shown.is_empty() {
        true => "no names".into(),
        false => shown.join(", "),
    }
}
