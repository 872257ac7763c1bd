//! Reading tables, and turning sequences of unequal length into batches.
//!
//! Every application reads its tables through [`Table`], which works out the format, encoding,
//! separator and header row, and reports a fault with its file and line. [`read_text`] is the
//! encoding step alone. For input of any size, [`TableReader`] gives the same rows one at a time,
//! and [`Lines`] gives decoded lines as they arrive. [`Array`] reads NumPy's files, and [`Scaler`]
//! standardises a column.
//!
//! An epoch is three steps: [`length_buckets`] chooses the batches, [`collate`] packs each one
//! (or [`pad`] pads it), and [`prefetch`] does that work ahead on another thread. For truncated
//! backpropagation, [`Windows`] chooses the batches instead.
//!
//! ```
//! use refrain_data::{Seed, Table, collate, length_buckets, prefetch};
//!
//! let table = Table::parse("words.csv", "Word list\n\nWord;Weight\nsun;1,5\nmoon;2\n", &["word"])?;
//! assert_eq!(table.numbers(table.column(&["weight"])?)?, [Some(1.5), Some(2.0)]);
//!
//! let word = table.column(&["word"])?;
//! let words: Vec<&[u8]> = table.rows().map(|row| row.cell(word).as_bytes()).collect();
//! let lengths: Vec<usize> = words.iter().map(|word| word.len()).collect();
//! let batches = length_buckets(&lengths, 2, Seed::new(7)).into_iter().map(|batch| {
//!     let sequences: Vec<_> = batch.iter().map(|&index| words[index]).collect();
//!     collate(&sequences, 1)
//! });
//! prefetch(2, batches, |batches| {
//!     for batch in batches {
//!         let (rows, packing) = batch?;
//!         assert_eq!(rows, b"msouonn");
//!         assert_eq!(packing.steps(), 4);
//!     }
//!     Ok::<(), refrain_data::Error>(())
//! })?;
//! # Ok::<(), refrain_data::Error>(())
//! ```

mod buckets;
mod collate;
mod dates;
mod error;
mod formats;
mod gzip;
mod limits;
mod npy;
mod prefetch;
mod readable;
mod scaler;
mod spreadsheet;
mod table;
mod text;
mod text_file;
mod windows;

pub use buckets::{even_buckets, length_buckets};
pub use collate::{Padded, collate, pad};
#[doc(hidden)]
pub use dates::has_offset;
pub use dates::{DateOrder, parse_date};
pub use error::{ArrayError, Error, FaultyCell, Location, TableError, TextError};
pub use npy::{Array, write_npy};
pub use prefetch::prefetch;
pub use readable::Readable;
pub use refrain_kernels::{Packing, Seed};
pub use scaler::{Moments, Scaler, is_skewed};
pub use spreadsheet::spreadsheet_safe;
pub use table::{Column, DecimalMark, Header, Row, Table, TableReader, Times, is_missing};
pub use text::{Lines, lines};
pub use text_file::{TextFile, decode_text, read_text};
pub use windows::{Window, Windows};

// What the other Refrain crates need, and no release promises.
#[doc(hidden)]
pub use {gzip::unpacked, table::Texts};

#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
