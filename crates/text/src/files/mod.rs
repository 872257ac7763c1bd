//! Files of pairs and of questions.
//!
//! [`PairReader`] streams pairs from a CSV, TSV or JSON Lines file, and [`read_questions`] reads
//! the questions to search among. Both go by content, not by extension, and accept the encodings,
//! separators and titles that [`refrain_data::Table`] does.
//!
//! ```
//! use refrain_text::files::{Columns, PairReader};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pairs.csv");
//! std::fs::write(&path, "question1,question2,is_duplicate\nWhy?,How come?,1\n")?;
//! for pair in PairReader::open(&path, Columns::Preferred(&[]), true)? {
//!     let pair = pair?;
//!     assert_eq!((&*pair.id, &*pair.right, pair.label), ("0", "How come?", Some(true)));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod columns;
mod error;
mod json_lines;
mod label;
mod lines;
mod list;
mod pairs;
mod questions;
mod rows;
#[cfg(test)]
mod tests;

pub use columns::Columns;
pub use error::Error;
pub use pairs::{Pair, PairReader};
pub use questions::{Question, read_questions};
