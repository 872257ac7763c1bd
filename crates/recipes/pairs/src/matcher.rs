//! A trained model at work.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use candle_nn::VarBuilder;
use rayon::prelude::*;
use refrain_models::{Siamese, SiameseConfig};
use refrain_recipes_core::{Model, Result, ensure_data, ensure_model};
use refrain_report::words::counted;
use refrain_text::files::{Columns, Pair, PairReader, Question, read_questions};
use refrain_text::{Normalizer, Tokenizer};
use refrain_train::Progress;
use serde::{Deserialize, Serialize};

/// This application's name in its models and checkpoints.
pub const APPLICATION: &str = "pairs";
/// The pairs of one forward pass.
pub(crate) const BATCH: usize = 256;
/// The pairs of a file that are in memory at once.
pub(crate) const CHUNK: usize = 16 * BATCH;

/// What a model file holds beside the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Description {
    pub tokenizer: Tokenizer,
    pub network: SiameseConfig,
    pub columns: Vec<String>,
    /// The probability from which a pair is called a duplicate.
    pub threshold: f64,
    /// The same within a list, where duplicates are rare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search_threshold: Option<f64>,
    pub baselines: BaselineRules,
    /// Whether it came from PyTorch, and so has seen no data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
}

/// The baselines, as fitted to the training pairs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaselineRules {
    /// Whether most were duplicates.
    pub majority: bool,
    pub overlap_threshold: f64,
}

impl refrain_recipes_core::Description for Description {
    const APPLICATION: &str = APPLICATION;
    type Network = Siamese;

    fn build(&self, builder: VarBuilder) -> Result<Siamese> {
        Ok(Siamese::new(&self.network, self.tokenizer.rows(), builder)?)
    }
}

/// The ids of a pair's questions, before they are cut to the model's length.
pub(crate) type Encoded = [Vec<u32>; 2];

pub(crate) fn encode(tokenizer: &Tokenizer, pairs: &[Pair]) -> Result<Vec<Encoded>> {
    let ids = |text: &str| tokenizer.encode(text);
    let both = |pair: &Pair| Ok([ids(&pair.left)?, ids(&pair.right)?]);
    pairs.par_iter().map(both).collect()
}

/// A text without what cannot change its meaning: case, spacing, and the form of its characters.
pub(crate) fn plain(text: &str) -> String {
    Normalizer::Unicode.apply(text)
}

/// Such texts are duplicates, whatever a model says.
pub(crate) fn are_identical([left, right]: [&str; 2]) -> bool {
    plain(left) == plain(right)
}

/// Counts the questions that a model does not see whole.
#[derive(Default)]
pub(crate) struct Lengths {
    cut: usize,
    empty: usize,
}

impl Lengths {
    pub fn add<'a>(
        &mut self,
        questions: impl IntoIterator<Item = &'a Vec<u32>>,
        network: &SiameseConfig,
    ) {
        for ids in questions {
            self.cut += usize::from(ids.len() > network.max_tokens);
            self.empty += usize::from(ids.is_empty());
        }
    }

    pub fn report(&self, network: &SiameseConfig, progress: &dyn Progress) {
        if self.cut > 0 {
            let count = counted(self.cut, "long question");
            let limit = counted(network.max_tokens, "token");
            progress.note(&format!("cut {count} to {limit}"));
        }
        if self.empty > 0 {
            let count = counted(self.empty, "question");
            progress.note(&format!("kept {count} without any token"));
        }
    }
}

/// The probability of a duplicate for each row of `[pairs, 2]` logits.
pub(crate) fn probabilities_of(logits: &Tensor) -> Result<impl Iterator<Item = f64> + use<>> {
    let rows = logits.to_vec2::<f32>()?.into_iter();
    Ok(rows.map(|row| 1.0 / (1.0 + (f64::from(row[0]) - f64::from(row[1])).exp())))
}

/// A trained model, ready to score pairs.
#[derive(Debug)]
pub struct Matcher {
    pub(crate) description: Description,
    pub(crate) model: Siamese,
    /// Its file.
    pub(crate) path: PathBuf,
}

/// What a model says of a pair.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// That the questions are duplicates.
    pub probability: f64,
    /// Whether that reaches the model's threshold.
    pub is_duplicate: bool,
}

impl Matcher {
    /// Opens a run folder or its model file.
    pub fn open(run: &Path) -> Result<Self> {
        Model::open(run).map(Self::new)
    }

    pub(crate) fn new(model: Model<Description>) -> Self {
        Self {
            description: model.description,
            model: model.network,
            path: model.path,
        }
    }

    /// The probability from which a pair is called a duplicate. It was chosen on validation data.
    pub fn threshold(&self) -> f64 {
        self.description.threshold
    }

    /// That from which [`Index`](crate::Index) does. Among many questions, far more look alike than
    /// are duplicates, so it is higher. A model that was saved without one uses the other.
    pub fn search_threshold(&self) -> f64 {
        let own = self.description.search_threshold;
        own.unwrap_or(self.threshold())
    }

    /// The questions of a file to search. Unless `column` names them, a file with the columns
    /// that the model was trained on gives the distinct questions of its pairs.
    pub fn read_questions(&self, path: &Path, column: Option<&str>) -> Result<Vec<Question>> {
        let remembered = self.description.columns.get(..2);
        let usable = remembered.filter(|_| column.is_none() && path.is_file());
        let open = |columns| PairReader::open(path, Columns::Given(columns), false);
        let Some(Ok(pairs)) = usable.map(open) else {
            return Ok(read_questions(path, column)?);
        };
        let (mut seen, mut questions) = (HashSet::new(), Vec::new());
        for pair in pairs {
            let Pair { left, right, .. } = pair?;
            for text in [left, right] {
                if seen.insert(text.clone()) {
                    questions.push(Question::new((questions.len() + 1).to_string(), text));
                }
            }
        }
        let path = path.display();
        ensure_data!(!questions.is_empty(), "{path}: it has no questions");
        Ok(questions)
    }

    /// Scores some pairs. A pair's score does not depend on the others.
    pub fn predict(&self, pairs: &[Pair]) -> Result<Vec<Prediction>> {
        self.predict_encoded(pairs, &encode(&self.description.tokenizer, pairs)?)
    }

    /// Scores each pair of some files, in order and in constant memory, and hands it to `take`.
    /// Without `columns`, it looks for those that it was trained on, and then for usual names.
    pub fn predict_files(
        &self,
        paths: &[impl AsRef<Path>],
        columns: &[String],
        progress: &dyn Progress,
        mut take: impl FnMut(&Pair, Prediction) -> anyhow::Result<()>,
    ) -> Result<()> {
        let (network, mut lengths) = (&self.description.network, Lengths::default());
        progress.begin("predicting", 0);
        for path in paths {
            let mut reader = PairReader::open(path.as_ref(), self.columns(columns), false)?;
            while let chunk @ [_, ..] =
                &reader.by_ref().take(CHUNK).collect::<Result<Vec<_>, _>>()?[..]
            {
                let encoded = encode(&self.description.tokenizer, chunk)?;
                lengths.add(encoded.iter().flatten(), network);
                for (pair, prediction) in chunk.iter().zip(self.predict_encoded(chunk, &encoded)?) {
                    take(pair, prediction)?;
                }
                progress.advance(chunk.len(), "");
            }
        }
        progress.end();
        lengths.report(network, progress);
        Ok(())
    }

    pub(crate) fn columns<'a>(&'a self, given: &'a [String]) -> Columns<'a> {
        match given {
            [] => Columns::Preferred(&self.description.columns),
            _ => Columns::Given(given),
        }
    }

    pub(crate) fn predict_encoded(
        &self,
        pairs: &[Pair],
        encoded: &[Encoded],
    ) -> Result<Vec<Prediction>> {
        let questions: Vec<&[u32]> = encoded.iter().flatten().map(Vec::as_slice).collect();
        let decide = |((probability, pair), [left, right]): ((f64, &Pair), &Encoded)| {
            let is_same = left == right && are_identical([&pair.left, &pair.right]);
            self.decide(if is_same { 1.0 } else { probability }, self.threshold())
        };
        let probabilities = self.probabilities(&questions)?.into_iter();
        probabilities.zip(pairs).zip(encoded).map(decide).collect()
    }

    pub(crate) fn decide(&self, probability: f64, threshold: f64) -> Result<Prediction> {
        ensure_model!(
            !probability.is_nan(),
            "{}: the model is damaged: it gives scores that are not numbers",
            self.path.display()
        );
        Ok(Prediction {
            probability,
            is_duplicate: probability >= threshold,
        })
    }

    /// For each two of `questions`.
    pub(crate) fn probabilities(&self, questions: &[&[u32]]) -> Result<Vec<f64>> {
        let mut all = Vec::with_capacity(questions.len() / 2);
        for batch in questions.chunks(2 * BATCH) {
            let logits = self.model.logits(&self.model.pack(batch)?, None)?;
            all.extend(probabilities_of(&logits)?);
        }
        Ok(all)
    }
}
