//! From a network's frame scores to words, and from transcripts to error rates.
//!
//! A [`Decoder`] turns the output of a model trained with CTC into [`Word`]s with times: greedily,
//! or by a beam [`Search`] with a [`LanguageModel`] or a lexicon. [`write_arpa`] estimates such a
//! model, and [`align`] finds the frames of a known transcript. [`ErrorCounts`] compares a
//! hypothesis with its reference; counts add up, so a corpus's rate weighs every word equally.
//! Everything works on plain slices and strings.
//!
//! ```
//! use refrain_decode::{Alphabet, Decoder, ErrorCounts, LanguageModel, Role, Search, write_arpa};
//!
//! let alphabet = Alphabet::new(["", "one", "two", "too"].map(|word| (word.into(), Role::Whole)).into(), 0);
//! let scores = [0.1, 0.7, 0.1, 0.1, 0.1, 0.1, 0.38, 0.42].map(f32::ln);
//! assert_eq!(Decoder::greedy(alphabet.clone()).decode(&scores)?[1].text, "too");
//!
//! let (mut arpa, mut search) = (Vec::new(), Search::default());
//! write_arpa(&["one two", "me too"], 2, &mut arpa)?;
//! search.model = Some(LanguageModel::from_arpa(String::from_utf8(arpa)?.lines())?);
//! assert_eq!(Decoder::beam(alphabet, search).decode(&scores)?[1].text, "two");
//! assert_eq!(ErrorCounts::words("one two", "one too").rate(), 0.5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod alignment;
mod arpa;
mod beam;
mod decoder;
mod error;
mod error_counts;
mod greedy;
mod history;
mod ngrams;
mod scorer;
mod smoothing;
#[cfg(test)]
mod tests;
mod words;

pub use alignment::align;
pub use decoder::{Decoder, Decoding};
pub use error::Error;
pub use error_counts::ErrorCounts;
pub use greedy::{Token, greedy};
pub use ngrams::LanguageModel;
pub use scorer::Search;
pub use smoothing::write_arpa;
pub use words::{Alphabet, Role, Word};
