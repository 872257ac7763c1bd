//! Finding the duplicates of a question in a list.
//!
//! Scoring every pair would take too long. So the questions that are nearest by their encodings and
//! by their words are shortlisted, and the model scores those.

use std::path::Path;

use rayon::prelude::*;
use refrain_recipes_core::{Result, ensure_data, ensure_settings};
use refrain_text::files::Question;
use refrain_train::Progress;

use crate::encoder::in_list;
use crate::encodings::{Encodings, read_or_make};
use crate::labels::Labels;
use crate::matcher::{BATCH, Matcher, Prediction, foregone};
use crate::neighbours::{Exact, approximate};
use crate::words::{WordIndex, highest};

/// From this many questions on, a graph finds all their neighbours sooner than products do.
const GRAPH_PAYS: usize = 60_000;
/// A pair is not worth scoring for a cluster if the encoder alone gives it this share of its threshold, or less.
const HOPELESS: f64 = 0.5;
/// The fewest candidates that each of the two measures puts on a shortlist.
const SHORTLIST: usize = 20;
/// The questions that are set against all others in one product.
const BLOCK: usize = 128;

/// Some of the listed questions, by their places.
type Rows = Vec<usize>;

/// A question that may be a duplicate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit<'a> {
    /// The question.
    pub question: &'a Question,
    /// What the model says of it and the query.
    pub prediction: Prediction,
}

/// A list of questions, encoded once for any number of searches.
pub struct Index<'a> {
    matcher: &'a Matcher,
    pub(crate) questions: &'a [Question],
    encodings: Encodings,
    words: WordIndex,
    exact: Exact,
    is_exact: bool,
    pub(crate) threshold: f64,
}

impl<'a> Index<'a> {
    /// Encodes one or more questions. With a `cache` file, the encodings are taken from there if
    /// they are of the same model and texts, and are otherwise left there for the next time.
    pub fn new(
        matcher: &'a Matcher,
        questions: &'a [Question],
        cache: Option<&Path>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let has_any = !questions.is_empty();
        ensure_data!(has_any, "there are no questions to search among");
        let texts = Vec::from_iter(questions.iter().map(|question| question.text.as_str()));
        ensure_settings!(
            !matcher.labels().are_classes(),
            "a model of classes does not say which questions are duplicates"
        );
        let encode = || Encodings::of(matcher, &texts, progress);
        let encodings = match cache {
            Some(path) => read_or_make(path, matcher, &texts, encode, progress)?,
            None => encode()?,
        };
        Ok(Self {
            exact: Exact::new(&encodings.vectors)?,
            is_exact: questions.len() < GRAPH_PAYS,
            threshold: matcher.search_threshold(),
            words: WordIndex::new(&encodings.tokens),
            matcher,
            questions,
            encodings,
        })
    }

    /// Calls a hit a duplicate from this probability on, in place of the model's
    /// [`search_threshold`](Matcher::search_threshold).
    #[must_use]
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
    }

    /// Compares each question with all others even in a long list, which takes time in the square of its length.
    #[must_use]
    pub fn exact(mut self) -> Self {
        self.is_exact = true;
        self
    }

    /// The candidates by each measure, for so many hits.
    fn shortlisted(&self, top: usize) -> usize {
        top.min(self.questions.len()).max(SHORTLIST)
    }

    /// The `top` likeliest duplicates of `query`, best first.
    pub fn search(&self, query: &str, top: usize, progress: &dyn Progress) -> Result<Vec<Hit<'a>>> {
        let queries = Encodings::of(self.matcher, &[query], progress)?;
        let count = self.shortlisted(top);
        let nearest = self.exact.nearest(&queries.vectors, count)?.concat();
        let shortlist = self.with_alike(nearest, &queries.tokens[0].ids, count, true);
        let hits = self.rank(&queries, &[(0, query, &shortlist)], top)?;
        Ok(hits.concat())
    }

    /// Hands each question to `take` in order, with its `top` likeliest duplicates among the others.
    pub fn search_each(
        &self,
        top: usize,
        progress: &dyn Progress,
        mut take: impl FnMut(&Question, &[Hit]) -> anyhow::Result<()>,
    ) -> Result<()> {
        let rows = Vec::from_iter(0..self.questions.len());
        let shortlists = self.shortlists(&rows, self.shortlisted(top), progress)?;
        progress.begin("searching", rows.len());
        for block in rows.chunks(BLOCK) {
            let query = |&row: &usize| (row, &*self.questions[row].text, &shortlists[row]);
            let queries = Vec::from_iter(block.iter().map(query));
            for (&row, hits) in block.iter().zip(self.rank(&self.encodings, &queries, top)?) {
                take(&self.questions[row], &hits)?;
            }
            progress.advance(block.len(), "");
        }
        progress.end();
        Ok(())
    }

    /// The questions that are `near` and, without an encoder, the `count` most alike in their words.
    fn with_alike(&self, mut near: Rows, ids: &[u32], count: usize, is_exact: bool) -> Rows {
        match self.matcher.description.encoder {
            Some(_) => (),
            None if is_exact => near.extend(highest(self.words.similarities(ids), count)),
            None => near.extend(self.words.rarely_alike(ids, count)),
        }
        near.sort_unstable();
        near.dedup();
        near
    }

    /// For each of some `rows`, the others that are worth scoring: `count` by each measure.
    pub(crate) fn shortlists(
        &self,
        rows: &[usize],
        count: usize,
        progress: &dyn Progress,
    ) -> Result<Vec<Rows>> {
        let (vectors, mut nearest) = (self.encodings.pick(rows.iter().copied())?, Vec::new());
        if self.is_exact {
            let among = Exact::new(&vectors)?;
            progress.begin("finding neighbours", rows.len());
            for first in (0..rows.len()).step_by(4 * BLOCK) {
                let block = vectors.narrow(0, first, (4 * BLOCK).min(rows.len() - first))?;
                nearest.extend(among.nearest(&block, count + 1)?);
                progress.advance(block.dim(0)?, "");
            }
            progress.end();
        } else {
            nearest = approximate(&vectors, count + 1, progress)?;
        }
        let shortlist = |(places, &row): (Vec<usize>, &usize)| {
            let nearest = places.into_iter().map(|place| rows[place]).collect();
            let ids = &self.encodings.tokens[row].ids;
            let mut all = self.with_alike(nearest, ids, count + 1, self.is_exact);
            all.retain(|&other| other != row);
            all
        };
        Ok(nearest.into_par_iter().zip(rows).map(shortlist).collect())
    }

    /// Whether two listed questions are near enough to be duplicates, as far as an encoder can tell.
    pub(crate) fn may_match(&self, one: usize, other: usize) -> bool {
        let pair = [one, other].map(|row| &self.encodings.tokens[row]);
        let encoder = self.matcher.description.encoder.as_ref();
        encoder.is_none_or(|own| {
            self.matcher.labels().read(&own.alone(pair))[0] > HOPELESS * own.threshold
        })
    }

    /// The hits of some rows of `queries`, each with its text and its shortlist.
    fn rank(
        &self,
        queries: &Encodings,
        rows: &[(usize, &str, &Rows)],
        top: usize,
    ) -> Result<Vec<Vec<Hit<'a>>>> {
        let mut pairs = Vec::new();
        for &(row, _, shortlist) in rows {
            pairs.extend(shortlist.iter().map(|&own| (row, own)));
        }
        let mut all = self.read(queries, &pairs)?.into_iter();
        let hits = |&(row, query, shortlist): &(usize, &str, &Rows)| {
            let mut hits = Vec::with_capacity(shortlist.len());
            for (&candidate, read) in shortlist.iter().zip(&mut all) {
                let question = &self.questions[candidate];
                let has_same_ids = queries.tokens[row].ids == self.encodings.tokens[candidate].ids;
                let is_same = foregone([query, &question.text], has_same_ids);
                let prediction = self.matcher.decide(read, is_same, self.threshold)?;
                hits.push(Hit {
                    question,
                    prediction,
                });
            }
            let probability = |hit: &Hit| hit.prediction.probability;
            hits.sort_by(|a, b| probability(b).total_cmp(&probability(a)));
            hits.truncate(top);
            Ok(hits)
        };
        rows.iter().map(hits).collect()
    }

    /// The probability of each pair of listed questions.
    pub(crate) fn score(&self, pairs: &[(usize, usize)]) -> Result<Vec<f64>> {
        let decide = |(read, &(one, other)): (_, &(usize, usize))| {
            let is_same = foregone([one, other].map(|row| &*self.questions[row].text), false);
            Ok(self
                .matcher
                .decide(read, is_same, self.threshold)?
                .probability)
        };
        let all = self.read(&self.encodings, pairs)?.into_iter();
        all.zip(pairs).map(decide).collect()
    }

    /// What the model says of each row of `queries` with a listed question.
    fn read(&self, queries: &Encodings, pairs: &[(usize, usize)]) -> Result<Vec<[f64; 2]>> {
        let (matcher, mut all) = (self.matcher, Vec::with_capacity(pairs.len()));
        let (description, listed) = (&matcher.description, &self.encodings);
        let texts = |&(row, other): &(usize, usize)| [&queries.tokens[row], &listed.tokens[other]];
        for batch in pairs.chunks(BATCH) {
            if description.network.kind.compares_encodings() && description.is_network_alone() {
                let left = queries.pick(batch.iter().map(|pair| pair.0))?;
                let right = listed.pick(batch.iter().map(|pair| pair.1))?;
                all.extend(matcher.read_logits(&matcher.model.compare(&left, &right)?)?);
            } else {
                all.extend(matcher.read(&Vec::from_iter(batch.iter().flat_map(texts)))?);
            }
        }
        if let (Some(encoder), Labels::Duplicates) = (&description.encoder, matcher.labels()) {
            for (read, pair) in all.iter_mut().zip(pairs) {
                *read = [in_list(read[0], encoder.alone(texts(pair))[1]); 2];
            }
        }
        Ok(all)
    }
}
