//! Finding the duplicates of a question in a list.
//!
//! Scoring every pair would take too long. So the questions that are nearest by their encodings and
//! by their words are shortlisted, and the model scores those.

use std::path::Path;

use candle_core::{Device, Module, Tensor};
use rayon::prelude::*;
use refrain_recipes_core::{Result, ensure_data};
use refrain_tensor::Linear;
use refrain_text::files::Question;
use refrain_train::Progress;

use crate::encodings::{Encodings, read_or_make};
use crate::matcher::{BATCH, Matcher, Prediction, are_identical, probabilities_of};
use crate::words::{WordIndex, highest};

/// The fewest candidates that each of the two measures puts on a shortlist.
const SHORTLIST: usize = 20;
/// The questions that are set against all others in one product.
const BLOCK: usize = 128;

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
    questions: &'a [Question],
    encodings: Encodings,
    words: WordIndex,
    /// For a query `q`, `v·q − |v|²/2` of each vector `v`: the nearest has the highest.
    nearness: Linear,
    threshold: f64,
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
        ensure_data!(
            !questions.is_empty(),
            "there are no questions to search among"
        );
        let texts = Vec::from_iter(questions.iter().map(|question| question.text.as_str()));
        let encode = || {
            progress.begin("encoding", texts.len());
            Encodings::of(matcher, &texts, progress).inspect(|_| progress.end())
        };
        let encodings = match cache {
            Some(path) => read_or_make(path, matcher, &texts, encode, progress)?,
            None => encode()?,
        };
        let values = refrain_tensor::fused::read(&encodings.vectors)?;
        let width = matcher.model.encoding_width();
        let halves: Vec<f32> = values
            .par_chunks(width)
            .map(|vector| -vector.iter().map(|value| value * value).sum::<f32>() / 2.0)
            .collect();
        drop(values);
        let bias = Tensor::new(halves, &Device::Cpu)?;
        Ok(Self {
            nearness: Linear::from_weights(encodings.vectors.clone(), Some(bias))?,
            threshold: matcher.search_threshold(),
            words: WordIndex::new(&encodings.ids),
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

    /// The `top` likeliest duplicates of `query`, best first.
    pub fn search(&self, query: &str, top: usize, progress: &dyn Progress) -> Result<Vec<Hit<'a>>> {
        let queries = Encodings::of(self.matcher, &[query], progress)?;
        Ok(self.rank(&queries, 0..1, Some(query), top)?.concat())
    }

    /// Hands each question to `take` in order, with its `top` likeliest duplicates among the others.
    pub fn search_each(
        &self,
        top: usize,
        progress: &dyn Progress,
        mut take: impl FnMut(&Question, &[Hit]) -> anyhow::Result<()>,
    ) -> Result<()> {
        progress.begin("searching", self.questions.len());
        for (start, block) in (0..).step_by(BLOCK).zip(self.questions.chunks(BLOCK)) {
            let all = self.rank(&self.encodings, start..start + block.len(), None, top)?;
            for (question, hits) in block.iter().zip(all) {
                take(question, &hits)?;
            }
            progress.advance(block.len(), "");
        }
        progress.end();
        Ok(())
    }

    /// The hits of some rows of `queries`. Without the text of a `query` they are listed ones, and
    /// none may find itself.
    fn rank(
        &self,
        queries: &Encodings,
        rows: std::ops::Range<usize>,
        query: Option<&str>,
        top: usize,
    ) -> Result<Vec<Vec<Hit<'a>>>> {
        let are_listed = query.is_none();
        let nearness = self.nearness.forward(&queries.pick(rows.clone())?)?;
        let nearness = refrain_tensor::fused::read(&nearness)?;
        let count =
            top.clamp(SHORTLIST, self.questions.len().max(SHORTLIST)) + usize::from(are_listed);
        let shortlist = |(row, nearness): (usize, &[f32])| {
            let by_words = highest(self.words.similarities(&queries.ids[row]), count);
            let by_vectors = highest(nearness.iter().copied().enumerate(), count);
            let mut all = Vec::from_iter(by_vectors.chain(by_words));
            all.sort_unstable();
            all.dedup();
            all.retain(|&candidate| !(are_listed && candidate == row));
            all.into_iter().map(|candidate| (row, candidate)).collect()
        };
        let shortlists: Vec<Vec<(usize, usize)>> = rows
            .into_par_iter()
            .zip(nearness.par_chunks(self.questions.len()))
            .map(shortlist)
            .collect();

        let mut probabilities = self.score(queries, &shortlists.concat())?.into_iter();
        let hits = |shortlist: &Vec<(usize, usize)>| {
            let mut hits = Vec::with_capacity(shortlist.len());
            for (&(row, candidate), probability) in shortlist.iter().zip(&mut probabilities) {
                let question = &self.questions[candidate];
                let query = query.unwrap_or_else(|| &self.questions[row].text);
                let is_same = queries.ids[row] == self.encodings.ids[candidate]
                    && are_identical([query, &question.text]);
                let probability = if is_same { 1.0 } else { probability };
                let prediction = self.matcher.decide(probability, self.threshold)?;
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
        shortlists.iter().map(hits).collect()
    }

    /// The model's probability for each row of `queries` with a listed question.
    fn score(&self, queries: &Encodings, pairs: &[(usize, usize)]) -> Result<Vec<f64>> {
        let (model, mut all) = (&self.matcher.model, Vec::with_capacity(pairs.len()));
        for batch in pairs.chunks(BATCH) {
            if model.config().kind.compares_encodings() {
                let left = queries.pick(batch.iter().map(|pair| pair.0))?;
                let right = self.encodings.pick(batch.iter().map(|pair| pair.1))?;
                all.extend(probabilities_of(&model.compare(&left, &right)?)?);
            } else {
                let questions = batch.iter().flat_map(|&(row, candidate)| {
                    [&queries.ids[row][..], &self.encodings.ids[candidate]]
                });
                all.extend(self.matcher.probabilities(&questions.collect::<Vec<_>>())?);
            }
        }
        Ok(all)
    }
}
