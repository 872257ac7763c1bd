//! What can go wrong in decoding.

/// Scores that cannot be decoded, or a language model that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The blank index is out of range.
    #[error("the blank is class {blank}, but there are only {classes} classes")]
    Blank {
        /// The index given.
        blank: usize,
        /// The number of classes.
        classes: usize,
    },
    /// The scores are not a whole number of frames.
    #[error("{scores} scores do not divide into frames of {classes} classes")]
    Shape {
        /// The number of scores.
        scores: usize,
        /// The number of classes.
        classes: usize,
    },
    /// A transcript cannot be aligned with its frames.
    #[error("{0}")]
    Alignment(String),
    /// An ARPA file is at fault.
    #[error("line {line}: {cause}")]
    Arpa {
        /// The line, from 1.
        line: usize,
        /// The fault.
        cause: String,
    },
    /// A score is NaN, so its frame has no best class.
    #[error("a score of frame {frame} is NaN; the model may have diverged")]
    NotANumber {
        /// The first such frame.
        frame: usize,
    },
}
