//! From files of questions to the ids that a model reads.
//!
//! [`files`] reads pairs and lists of questions. A [`Normalizer`] turns a text into tokens, a
//! [`Tokenizer`] turns it into ids, and [`Vectors`] gives those their pretrained values.
//!
//! ```
//! use refrain_text::{Normalizer, Tokenizer};
//!
//! assert_eq!(Normalizer::Unicode.apply("What’s Ångström’s law?"), "what is ångström 's law ?");
//!
//! let tokenizer = Tokenizer::of_words(Normalizer::Unicode, ["what", "is"].map(String::from));
//! let ids = tokenizer.encode("What is Foo? What is Bar?")?;
//! assert!(ids[..2] == ids[4..6] && ids[2] != ids[6]);
//! # Ok::<(), refrain_text::Error>(())
//! ```

mod error;
pub mod files;
mod normalizer;
mod pieces;
mod tokenizer;
mod vectors;

pub use error::Error;
pub use normalizer::Normalizer;
pub use pieces::word_pieces;
pub use tokenizer::Tokenizer;
pub use vectors::Vectors;
