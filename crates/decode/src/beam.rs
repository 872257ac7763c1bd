//! CTC prefix beam search.
//!
//! Weights are probabilities with the scorer's part multiplied in, and are rescaled at each frame.
//! Paths that spell the same add up. Of hypotheses with the same future, only the best is kept, so
//! that the beam is spent on recent words and earlier ones settle.

use foldhash::{HashMap, HashSet};

use crate::greedy::best_class;
use crate::history::History;
use crate::ngrams::State;
use crate::scorer::{Node, ROOT, Scorer};
use crate::words::Spelling;
use crate::{Alphabet, Role, Word};

/// The most classes that are tried at a frame.
const MOST_CLASSES: usize = 32;
/// A class is tried unless the best is this many times the width as probable,
const CLASS_RATIO: f64 = 32.0;
/// and a hypothesis is kept unless the best weighs this many times the square of the width.
const HYPOTHESIS_RATIO: f64 = 10.0;
/// A lexicon can leave only improbable ways on, so both look as far as for a beam this much wider.
const LEXICON_REACH: f64 = 100.0;

/// All that a hypothesis is to the search. Texts are stood for by their hashes.
#[derive(Clone, Copy)]
struct Prefix {
    words: u64,
    state: State,
    spelling: u64,
    node: Node,
    bytes: usize,
    /// The last class of the spelling.
    last: usize,
}

impl Prefix {
    /// With no spelling begun after `words`.
    fn after(words: u64, state: State, blank: usize) -> Self {
        Self {
            words,
            state,
            spelling: 0,
            node: ROOT,
            bytes: 0,
            last: blank,
        }
    }
}

#[derive(Clone)]
struct Hypothesis {
    prefix: Prefix,
    /// Of the paths that end in a blank, and of those that end in the last symbol.
    weights: [f64; 2],
    history: History,
    spelling: Spelling,
}

/// How a hypothesis of the next frame comes from one of this.
#[derive(Clone, Copy)]
struct Move {
    from: usize,
    /// The word that ends, if one does: `None` for one that the scorer lacks.
    ending: Option<Option<u32>>,
    class: usize,
    is_held: bool,
}

struct Candidate {
    prefix: Prefix,
    weights: [f64; 2],
    /// Its heaviest move, whose times it takes.
    heaviest: (f64, Move),
}

pub(crate) struct Beam<'a> {
    alphabet: &'a Alphabet,
    scorer: &'a Scorer,
    width: usize,
    /// How far below the best a log-probability may be, and a weight as a share.
    class_range: f32,
    least_share: f64,
    /// The best first. There is always one.
    hypotheses: Vec<Hypothesis>,
    candidates: Vec<Candidate>,
    positions: HashMap<(u64, u64, usize), usize>,
    /// The least weight that is still worth a candidate.
    floor: f64,
}

fn mix(hash: u64, value: u64) -> u64 {
    let product = u128::from(hash ^ value ^ 0x243F_6A88_85A3_08D3) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}

impl<'a> Beam<'a> {
    pub fn new(alphabet: &'a Alphabet, scorer: &'a Scorer, width: usize) -> Self {
        let first = Hypothesis {
            prefix: Prefix::after(0, scorer.start(), alphabet.blank),
            weights: [1.0, 0.0],
            history: History::new(),
            spelling: Spelling::default(),
        };
        let reach = width as f64 * if scorer.closed { LEXICON_REACH } else { 1.0 };
        Self {
            alphabet,
            scorer,
            width,
            class_range: (CLASS_RATIO * reach).ln() as f32,
            least_share: 1.0 / (HYPOTHESIS_RATIO * reach * reach),
            hypotheses: vec![first],
            candidates: Vec::new(),
            positions: HashMap::default(),
            floor: 0.0,
        }
    }

    /// Takes a frame, and adds the words that it settles to `words`.
    pub fn advance(&mut self, frame: usize, row: &[f32], words: &mut Vec<Word>) {
        let best = row[best_class(row)];
        let mut classes =
            Vec::from_iter((0..row.len()).filter(|&class| row[class] >= best - self.class_range));
        classes.sort_by(|&left, &right| row[right].total_cmp(&row[left]));
        classes.truncate(MOST_CLASSES);
        // Equal infinities have no difference.
        let chance = |class: usize| match row[class] == best {
            true => 1.0,
            false => f64::from(row[class] - best).exp(),
        };
        let classes = Vec::from_iter(classes.into_iter().map(|class| (class, chance(class))));

        self.floor = 0.0;
        for from in 0..self.hypotheses.len() {
            for &(class, chance) in &classes {
                self.try_class(from, frame, class, chance);
            }
        }
        self.prune(frame, row);

        // After a long silence there is nothing to wait for.
        let best = &self.hypotheses[0];
        if best.prefix.bytes == 0 && (frame - best.spelling.last_frame) / 2 >= self.alphabet.pause {
            let words = best.prefix.words;
            self.hypotheses.retain(|other| other.prefix.words == words);
        }
        let histories = self.hypotheses.iter().map(|hypothesis| &hypothesis.history);
        let shared = histories.fold(self.hypotheses[0].history.clone(), History::shared);
        shared.settle(words);
    }

    fn try_class(&mut self, from: usize, frame: usize, class: usize, chance: f64) {
        let hypothesis = &self.hypotheses[from];
        let (prefix, [blank, symbol]) = (hypothesis.prefix, hypothesis.weights);
        let alphabet = self.alphabet;
        let mut weight = (blank + symbol) * chance;
        let step = Move {
            from,
            ending: None,
            class,
            is_held: false,
        };
        let role = |class: usize| alphabet.symbols[class].1;
        let ends_word = match class == alphabet.blank {
            true => frame - hypothesis.spelling.last_frame >= alphabet.pause,
            false => role(class) != Role::Inside || role(prefix.last) == Role::Whole,
        };
        if class == prefix.last && class != alphabet.blank {
            let mut held = step;
            held.is_held = true;
            self.offer(prefix, symbol * chance, held);
            weight = blank * chance;
        }
        if !ends_word || prefix.bytes == 0 {
            return self.spell(prefix, weight, step);
        }
        for (word, score, state) in self.scorer.endings(prefix.state, prefix.node, prefix.bytes) {
            let id = word.map_or(u64::MAX, u64::from);
            let words = mix(mix(prefix.words, prefix.spelling), id);
            let (next, ending) = (Prefix::after(words, state, alphabet.blank), Some(word));
            let weight = weight * self.factor(&prefix, score);
            self.spell(next, weight, Move { ending, ..step });
        }
    }

    /// What turns the score that `prefix` hoped for into `score`.
    fn factor(&self, prefix: &Prefix, score: f32) -> f64 {
        f64::from((score - self.scorer.ahead(prefix.node, prefix.bytes)).clamp(-200.0, 200.0)).exp()
    }

    fn spell(&mut self, prefix: Prefix, weight: f64, step: Move) {
        if self.is_silent(step.class) {
            return self.offer(prefix, weight, step);
        }
        let text = &self.alphabet.symbols[step.class].0;
        let mut next = prefix;
        next.spelling = text.bytes().map(u64::from).fold(prefix.spelling, mix);
        next.node = self.scorer.after(prefix.node, text);
        (next.bytes, next.last) = (prefix.bytes + text.len(), step.class);
        let weight = weight * self.factor(&prefix, self.scorer.ahead(next.node, next.bytes));
        self.offer(next, weight, step);
    }

    fn is_silent(&self, class: usize) -> bool {
        class == self.alphabet.blank || self.alphabet.is_break(class)
    }

    fn offer(&mut self, prefix: Prefix, weight: f64, step: Move) {
        if weight <= self.floor {
            return;
        }
        self.floor = self.floor.max(weight * self.least_share);
        let key = (prefix.words, prefix.spelling, prefix.last);
        let position = *self.positions.entry(key).or_insert(self.candidates.len());
        if position == self.candidates.len() {
            self.candidates.push(Candidate {
                prefix,
                weights: [0.0; 2],
                heaviest: (weight, step),
            });
        }
        let kind = usize::from(!self.is_silent(step.class));
        let candidate = &mut self.candidates[position];
        candidate.weights[kind] += weight;
        if weight > candidate.heaviest.0 {
            candidate.heaviest = (weight, step);
        }
    }

    fn prune(&mut self, frame: usize, row: &[f32]) {
        let candidates = self.candidates.iter();
        let weighed = candidates.map(|own| (own.weights[0] + own.weights[1], own));
        let mut ranked = Vec::from_iter(weighed.filter(|(weight, _)| *weight > self.floor));
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        let mut futures = HashSet::default();
        let distinct = ranked.iter().filter(|(_, Candidate { prefix, .. })| {
            futures.insert((prefix.state, prefix.spelling, prefix.last))
        });
        let next = distinct.take(self.width).map(|(_, candidate)| {
            let (_, step) = candidate.heaviest;
            let mut next = Hypothesis {
                prefix: candidate.prefix,
                weights: candidate.weights.map(|weight| weight / ranked[0].0),
                ..self.hypotheses[step.from].clone()
            };
            if let Some(word) = step.ending {
                self.end_word(&mut next, word);
            }
            if step.is_held {
                next.spelling.hold(frame, row[step.class]);
            } else if !self.is_silent(step.class) {
                let text = &self.alphabet.symbols[step.class].0;
                next.spelling.add(text, frame, row[step.class]);
            }
            next
        });
        let next: Vec<Hypothesis> = next.collect();
        if !next.is_empty() {
            self.hypotheses = next;
        }
        self.candidates.clear();
        self.positions.clear();
    }

    fn end_word(&self, hypothesis: &mut Hypothesis, known: Option<u32>) {
        let is_kept = known.is_some() || !self.scorer.closed;
        if let Some(mut word) = hypothesis.spelling.take().filter(|_| is_kept) {
            word.text = known.map_or(word.text, |known| self.scorer.text(known).into());
            hypothesis.history = hypothesis.history.with(word);
        }
    }

    pub fn finish(self) -> Vec<Word> {
        let mut best = (f64::NEG_INFINITY, &self.hypotheses[0], None);
        for hypothesis in &self.hypotheses {
            let (prefix, [blank, symbol]) = (&hypothesis.prefix, hypothesis.weights);
            let endings = match prefix.bytes {
                0 => vec![(None, 0.0, prefix.state)],
                bytes => Vec::from_iter(self.scorer.endings(prefix.state, prefix.node, bytes)),
            };
            for (word, score, state) in endings {
                let weight = (blank + symbol) * self.factor(prefix, score + self.scorer.end(state));
                if weight > best.0 {
                    best = (weight, hypothesis, word);
                }
            }
        }
        let (mut hypothesis, mut words) = (best.1.clone(), Vec::new());
        self.end_word(&mut hypothesis, best.2);
        hypothesis.history.settle(&mut words);
        words
    }
}
