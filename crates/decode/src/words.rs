//! How classes spell words.

use std::rc::Rc;

/// How a symbol joins its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It goes on with the word before it, or begins one if there is none.
    Inside,
    /// It begins a word. Without any text, it only ends the one before, as a space does.
    First,
    /// It is a word by itself.
    Whole,
}

/// What a model's classes stand for.
#[derive(Clone, Debug)]
pub struct Alphabet {
    pub(crate) symbols: Vec<(String, Role)>,
    pub(crate) blank: usize,
    pub(crate) pause: usize,
}

impl Alphabet {
    /// The text and the role of each class. Those of the `blank` are not used.
    pub fn new(symbols: Vec<(String, Role)>, blank: usize) -> Self {
        Self {
            symbols,
            blank,
            pause: usize::MAX,
        }
    }

    /// Lets this many frames without a symbol end a word. A model of single utterances has never
    /// had to put a space after one.
    #[must_use]
    pub fn pause(mut self, frames: usize) -> Self {
        self.pause = frames.max(1);
        self
    }

    pub(crate) fn is_break(&self, class: usize) -> bool {
        class != self.blank && self.symbols[class].0.is_empty()
    }
}

/// A decoded word.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Word {
    /// The word.
    pub text: String,
    /// The frame of its first symbol.
    pub first_frame: usize,
    /// The last frame of its last symbol, inclusive.
    pub last_frame: usize,
    /// The geometric mean of the highest probability that each of its symbols had.
    pub confidence: f32,
}

/// The symbols of a word so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    /// Shared, since a search copies it at every frame.
    text: Rc<String>,
    first_frame: usize,
    pub last_frame: usize,
    symbols: usize,
    /// The highest log-probability of the last symbol, and the sum of those of the others.
    peak: f32,
    earlier_peaks: f32,
}

impl Spelling {
    pub fn add(&mut self, text: &str, frame: usize, score: f32) {
        if self.text.is_empty() {
            (self.first_frame, self.symbols) = (frame, 0);
            (self.peak, self.earlier_peaks) = (0.0, 0.0);
        }
        Rc::make_mut(&mut self.text).push_str(text);
        self.earlier_peaks += self.peak;
        (self.last_frame, self.peak, self.symbols) = (frame, score, self.symbols + 1);
    }

    /// The last symbol lasts another frame.
    pub fn hold(&mut self, frame: usize, score: f32) {
        (self.last_frame, self.peak) = (frame, self.peak.max(score));
    }

    /// The word, if any has been begun. The spelling is then empty.
    pub fn take(&mut self) -> Option<Word> {
        (!self.text.is_empty()).then(|| Word {
            text: std::mem::take(Rc::make_mut(&mut self.text)),
            first_frame: self.first_frame,
            last_frame: self.last_frame,
            confidence: ((self.earlier_peaks + self.peak) / self.symbols as f32).exp(),
        })
    }
}
