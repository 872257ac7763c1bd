//! The words of a hypothesis, shared with those that began alike.

use std::cell::RefCell;
use std::rc::Rc;

use crate::Word;

struct Link {
    /// Both are taken once the word is settled.
    word: RefCell<Option<(Word, History)>>,
    length: usize,
}

#[derive(Clone)]
pub(crate) struct History(Rc<Link>);

impl History {
    pub fn new() -> Self {
        let (word, length) = (RefCell::new(None), 0);
        Self(Rc::new(Link { word, length }))
    }

    pub fn with(&self, word: Word) -> Self {
        let (word, length) = (RefCell::new(Some((word, self.clone()))), self.0.length + 1);
        Self(Rc::new(Link { word, length }))
    }

    /// The longest history that both begin with.
    pub fn shared(mut self, other: &Self) -> Self {
        let mut other = other.clone();
        while !Rc::ptr_eq(&self.0, &other.0) {
            let longer = match self.0.length > other.0.length {
                true => &mut self,
                false => &mut other,
            };
            let Some(before) = longer.0.word.borrow().as_ref().map(|own| own.1.clone()) else {
                break;
            };
            *longer = before;
        }
        self
    }

    /// Moves the words that are not settled yet to the end of `words`.
    pub fn settle(mut self, words: &mut Vec<Word>) {
        let start = words.len();
        while let Some((word, before)) = self.0.word.take() {
            words.push(word);
            self = before;
        }
        words[start..].reverse();
    }
}

/// A long chain must not be dropped by recursion.
impl Drop for Link {
    fn drop(&mut self) {
        let mut next = self.word.take();
        while let Some(link) = next.and_then(|(_, before)| Rc::into_inner(before.0)) {
            next = link.word.take();
        }
    }
}
