//! Whether the quotes of a tab-separated file are plain characters.

use super::header::Header;

/// How one reading of a file ended: with a header and a number of rows, or at a faulty line.
pub(super) type Outcome<'a> = Result<(&'a Header, usize), usize>;

/// Spreadsheets quote their TSV, but most programs write quotes as plain characters. The plain
/// reading wins when it is a sound table and quoting would fail or join its lines.
pub(super) fn are_stray(quoted: Outcome, plain: Outcome) -> bool {
    let has_quotes = |header: &Header| header.columns().iter().any(|name| name.starts_with('"'));
    match (quoted, plain) {
        (_, Ok((header, _))) if has_quotes(header) => false,
        (Ok((_, quoted)), Ok((header, plain))) => header.columns().len() > 1 && plain > quoted,
        (Ok(_), Err(_)) => false,
        (Err(_), Ok(_)) => true,
        // The reading that got further is more likely the one that was meant.
        (Err(quoted), Err(plain)) => plain >= quoted,
    }
}
