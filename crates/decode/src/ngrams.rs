//! A back-off n-gram model of words.

use std::f32::consts::LN_10;

use foldhash::HashMap;

pub(crate) const START: &str = "<s>";
pub(crate) const END: &str = "</s>";
pub(crate) const UNKNOWN: &str = "<unk>";
/// The base-10 logarithm for an unknown word, where a model gives it none or next to none.
const UNKNOWN_SCORE: f32 = -7.0;

/// `word`, or [`UNKNOWN`] if it is that in any case.
pub(crate) fn known(word: &str) -> &str {
    match word.eq_ignore_ascii_case(UNKNOWN) {
        true => UNKNOWN,
        false => word,
    }
}

/// The longest n-gram of a model that the words so far end in.
pub(crate) type State = u32;

/// Scores are natural logarithms.
#[derive(Clone, Copy, Debug, Default)]
struct Gram {
    score: f32,
    back_off: f32,
    /// The longest n-gram that is an end of this one.
    shorter: State,
    /// Whether it is below the highest order.
    is_context: bool,
}

/// An n-gram language model, read by [`from_arpa`](Self::from_arpa).
#[derive(Debug)]
pub struct LanguageModel {
    ids: HashMap<String, u32>,
    words: Vec<String>,
    grams: Vec<Gram>,
    longer: HashMap<(State, u32), State>,
    order: usize,
}

impl LanguageModel {
    pub(crate) const NO_CONTEXT: State = 0;
    pub(crate) const UNKNOWN_ID: u32 = 0;

    pub(crate) fn empty(order: usize) -> Self {
        let mut model = Self {
            ids: HashMap::default(),
            words: Vec::new(),
            grams: vec![Gram::default()],
            longer: HashMap::default(),
            order,
        };
        model.add(&[UNKNOWN], [UNKNOWN_SCORE, 0.0]);
        model
    }

    /// Adds an n-gram with the base-10 logarithms of its probability and its back-off weight. Lower
    /// orders come first. It fails on a word that is not a unigram.
    pub(crate) fn add<'a>(&mut self, words: &[&'a str], logarithms: [f32; 2]) -> Option<&'a str> {
        let [mut score, back_off] = logarithms;
        if let [word] = *words {
            let (word, next) = (known(word), self.words.len() as u32);
            let id = *self.ids.entry(word.into()).or_insert(next);
            self.words.extend((id == next).then(|| word.into()));
            if id == Self::UNKNOWN_ID {
                score = score.max(UNKNOWN_SCORE);
            }
        }
        let mut state = Self::NO_CONTEXT;
        for (length, word) in (1..).zip(words) {
            let Some(&id) = self.ids.get(known(word)) else {
                return Some(word);
            };
            state = self.longer.get(&(state, id)).copied().unwrap_or_else(|| {
                // A pruned model may lack the context of an n-gram, which then scores as before.
                let (score, shorter) = self.find(state, id);
                self.grams.push(Gram {
                    score,
                    back_off: 0.0,
                    shorter,
                    is_context: length < self.order,
                });
                let added = self.grams.len() as State - 1;
                self.longer.insert((state, id), added);
                added
            });
        }
        let gram = &mut self.grams[state as usize];
        (gram.score, gram.back_off) = (score * LN_10, back_off * LN_10);
        None
    }

    /// The words, without the marks for the ends of a sentence and for an unknown word.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let words = self.words.iter().map(String::as_str);
        words.filter(|word| ![START, END, UNKNOWN].contains(word))
    }

    /// The base-10 logarithm of the probability of a sentence, with its start and end.
    pub fn score(&self, sentence: &str) -> f32 {
        let (mut total, mut state) = (0.0, self.start());
        for word in sentence.split_whitespace() {
            let (score, next) = self.step(state, self.id(word));
            (total, state) = (total + score, next);
        }
        (total + self.end(state)) / LN_10
    }

    pub(crate) fn id(&self, word: &str) -> u32 {
        self.ids.get(word).copied().unwrap_or(Self::UNKNOWN_ID)
    }

    pub(crate) fn start(&self) -> State {
        let start = self.ids.get(START);
        start.map_or(Self::NO_CONTEXT, |&id| self.step(Self::NO_CONTEXT, id).1)
    }

    pub(crate) fn end(&self, state: State) -> f32 {
        self.ids.get(END).map_or(0.0, |&id| self.step(state, id).0)
    }

    /// The score of a word, and the state after it.
    pub(crate) fn step(&self, state: State, word: u32) -> (f32, State) {
        let (score, found) = self.find(state, word);
        let gram = self.grams[found as usize];
        (score, if gram.is_context { found } else { gram.shorter })
    }

    fn find(&self, mut state: State, word: u32) -> (f32, State) {
        let mut backed_off = 0.0;
        loop {
            match self.longer.get(&(state, word)) {
                Some(&gram) => return (backed_off + self.grams[gram as usize].score, gram),
                None if state == Self::NO_CONTEXT => return (backed_off, state),
                None => {
                    let gram = self.grams[state as usize];
                    (backed_off, state) = (backed_off + gram.back_off, gram.shorter);
                }
            }
        }
    }
}
