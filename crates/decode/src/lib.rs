//! From a network's frame scores to tokens, and from transcripts to error rates.
//!
//! [`greedy`] decodes the output of a model trained with CTC. [`ErrorCounts`] compares a
//! hypothesis with its reference; counts add up, so a corpus's rate weighs every word equally.
//! Everything works on plain slices and strings.
//!
//! ```
//! use refrain_decode::{ErrorCounts, greedy};
//!
//! let words = ["<blank>", "one", "two"];
//! let scores = [[0.1, 0.8, 0.1], [0.2, 0.7, 0.1], [0.9, 0.0, 0.1], [0.1, 0.2, 0.7]];
//! let tokens = greedy(scores.as_flattened(), words.len(), 0)?;
//! let heard: Vec<_> = tokens.iter().map(|token| words[token.class]).collect();
//! assert_eq!(heard, ["one", "two"]);
//! assert_eq!(ErrorCounts::words("one three", &heard.join(" ")).rate(), 0.5);
//! # Ok::<(), refrain_decode::Error>(())
//! ```

mod error;
mod error_counts;
mod greedy;

pub use error::Error;
pub use error_counts::ErrorCounts;
pub use greedy::{Token, greedy};
