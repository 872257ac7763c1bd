//! The settings of a search, and what its language model and lexicon say of words, whole or begun.

use foldhash::HashMap;

use crate::LanguageModel;
use crate::ngrams::State;

/// A spelling that begins some word, or `None` for any other.
pub(crate) type Node = Option<u32>;
pub(crate) const ROOT: Node = Some(0);

/// What each byte of a word that the language model lacks costs, before weighting: about that of
/// guessing a letter.
const GUESSED_BYTE: f32 = -2.5;
/// What a word outside the lexicon costs, and each of its bytes. It is left out of the output, but
/// to forbid it would strand every hypothesis at a word that the model hears as none.
const OUTSIDE: [f32; 2] = [-20.0, -4.0];

/// The settings of a prefix beam search.
#[derive(Debug)]
#[non_exhaustive]
pub struct Search {
    /// The hypotheses that are kept after each frame.
    pub width: usize,
    /// Scores each word. Words that it lacks are possible, at a cost.
    pub model: Option<LanguageModel>,
    /// The only words that may be output, each with a spelling: the joined texts of its symbols.
    /// A word may come more than once. Of words that score the same, the first wins.
    pub lexicon: Option<Vec<(String, String)>>,
    /// What the model's natural logarithms are multiplied by.
    pub weight: f32,
    /// What is added for each word, if there is a model.
    pub bonus: f32,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            width: 32,
            model: None,
            lexicon: None,
            weight: 0.5,
            bonus: 1.5,
        }
    }
}

/// Its scores are natural logarithms, already weighted.
#[derive(Debug)]
pub(crate) struct Scorer {
    model: Option<LanguageModel>,
    weight: f32,
    bonus: f32,
    /// Whether unknown words are left out.
    pub closed: bool,
    /// The score of an unknown word, and of each of its bytes.
    unknown: [f32; 2],
    /// Each word, with its number in the model.
    words: Vec<(String, u32)>,
    children: HashMap<(u32, u8), u32>,
    /// For each node, the best score of a word that begins so, and the words that end there.
    nodes: Vec<(f32, Vec<u32>)>,
}

impl Scorer {
    pub fn new(search: Search) -> Self {
        let (model, lexicon, weight) = (search.model, search.lexicon, search.weight);
        let alone =
            |model: &LanguageModel, id| weight * model.step(LanguageModel::NO_CONTEXT, id).0;
        let unknown_id = LanguageModel::UNKNOWN_ID;
        let unknown = match (&lexicon, &model) {
            (Some(_), _) => OUTSIDE,
            (None, Some(model)) => [alone(model, unknown_id), weight * GUESSED_BYTE],
            (None, None) => [0.0; 2],
        };
        let (closed, mut words) = (lexicon.is_some(), Vec::new());
        let spelt = || {
            let words = model.iter().flat_map(LanguageModel::words);
            words.map(|word| (word.into(), word.into())).collect()
        };
        let (mut children, mut nodes) = (HashMap::default(), vec![(0.0, Vec::new())]);
        for (word, spelling) in lexicon.unwrap_or_else(spelt) {
            let id = model.as_ref().map_or(0, |model| model.id(&word));
            let score = model.as_ref().map_or(0.0, |model| alone(model, id));
            let mut node = 0;
            for byte in spelling.bytes() {
                node = *children.entry((node, byte)).or_insert(nodes.len() as u32);
                nodes.resize(nodes.len().max(node as usize + 1), (score, Vec::new()));
                nodes[node as usize].0 = score.max(nodes[node as usize].0);
            }
            nodes[node as usize].1.push(words.len() as u32);
            words.push((word, id));
        }
        Self {
            bonus: if model.is_some() { search.bonus } else { 0.0 },
            model,
            weight,
            closed,
            unknown,
            words,
            children,
            nodes,
        }
    }

    pub fn start(&self) -> State {
        let model = self.model.as_ref();
        model.map_or(LanguageModel::NO_CONTEXT, LanguageModel::start)
    }

    pub fn text(&self, word: u32) -> &str {
        &self.words[word as usize].0
    }

    pub fn after(&self, node: Node, text: &str) -> Node {
        let child = |node, byte| self.children.get(&(node, byte)).copied();
        text.bytes().try_fold(node?, child)
    }

    /// The score that a word of so many `bytes` so far can hope for.
    pub fn ahead(&self, node: Node, bytes: usize) -> f32 {
        match node {
            Some(node) => self.nodes[node as usize].0,
            None => self.unknown[0] + self.unknown[1] * bytes as f32,
        }
    }

    /// Each word that a whole spelling can be, or else `None`, with its score and the next state.
    pub fn endings(
        &self,
        state: State,
        node: Node,
        bytes: usize,
    ) -> impl Iterator<Item = (Option<u32>, f32, State)> {
        let words = node.map_or(&[][..], |node| &self.nodes[node as usize].1);
        let known = words.iter().map(move |&word| {
            let step = |model: &LanguageModel| model.step(state, self.words[word as usize].1);
            let (score, next) = self.model.as_ref().map_or((0.0, state), step);
            (Some(word), self.weight * score + self.bonus, next)
        });
        let unknown = words.is_empty().then(|| match &self.model {
            Some(model) if !self.closed => {
                let (score, next) = model.step(state, LanguageModel::UNKNOWN_ID);
                let score = self.weight * score + self.unknown[1] * bytes as f32 + self.bonus;
                (None, score, next)
            }
            _ => (None, self.ahead(None, bytes), state),
        });
        known.chain(unknown)
    }

    /// The score of ending the utterance.
    pub fn end(&self, state: State) -> f32 {
        let model = self.model.as_ref();
        model.map_or(0.0, |model| self.weight * model.end(state))
    }
}
