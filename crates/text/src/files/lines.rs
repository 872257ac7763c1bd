//! The lines of a file that are not blank.

use refrain_data::TextFile;

use super::Error;

/// Trimmed lines that are not blank, each with its number.
pub(super) type Lines = Box<dyn Iterator<Item = Result<(usize, String), Error>> + Send>;

pub(super) fn filled_lines(file: &TextFile) -> Lines {
    let numbered = (1..).zip(file.lines());
    Box::new(numbered.filter_map(|(line, text)| match text {
        Ok(text) if text.trim().is_empty() => None,
        Ok(text) if text.trim().len() == text.len() => Some(Ok((line, text))),
        Ok(text) => Some(Ok((line, text.trim().to_owned()))),
        Err(error) => Some(Err(error.into())),
    }))
}
