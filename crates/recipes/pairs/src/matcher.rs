//! A trained model at work.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use rayon::prelude::*;
use refrain_data::Readable;
use refrain_models::{Siamese, SiameseKind, mean_output};
use refrain_recipes_core::{Model, Result, ensure_data, ensure_model};
use refrain_tensor::Packed;
use refrain_text::files::{Columns, Pair, PairReader, Question, read_questions};
use refrain_text::{Normalizer, Tokenizer};
use refrain_train::{Progress, Quiet};

use crate::description::Description;
use crate::encoder::{Encoder, Memory, contrast, embed, in_list, pack};
use crate::labels::Labels;
use crate::lengths::{Lengths, UNREAD};
use crate::prior::softmax;
use crate::tokens::{Encoded, Tokens};
use crate::wording::{Wording, stems};

/// The pairs of one forward pass.
pub(crate) const BATCH: usize = 256;
/// The pairs of a file that are in memory at once.
pub(crate) const CHUNK: usize = 16 * BATCH;

/// With an encoder, a duplicate in a list needs odds that are this much higher.
const LIST_ODDS: f64 = 1.5;

/// A share and a value, as the labels [read](Labels::read) them.
type Read = [f64; 2];

/// Some pairs, ready for the network.
pub(crate) struct Batch {
    pub tokens: Packed,
    /// With an encoder: their likenesses, and the logits that those give.
    pub likenesses: Option<Tensor>,
    pub prior: Option<Tensor>,
}

pub(crate) fn tokenize(tokenizer: &Tokenizer, texts: &[&str]) -> Result<Vec<Tokens>> {
    let tokens = |text: &&str| Ok(Tokens::new(tokenizer.encode(text)?));
    texts.par_iter().map(tokens).collect()
}

pub(crate) fn texts_of(pairs: &[Pair]) -> Vec<&str> {
    let texts = pairs.iter().flat_map(|pair| [&*pair.left, &*pair.right]);
    texts.collect()
}

pub(crate) fn in_pairs(texts: Vec<Tokens>) -> Vec<Encoded> {
    let mut texts = texts.into_iter();
    std::iter::from_fn(|| Some([texts.next()?, texts.next()?])).collect()
}

/// A text without what cannot change its meaning: case, spacing, and the form of its characters.
pub(crate) fn plain(text: &str) -> String {
    Normalizer::Unicode.apply(text)
}

/// What needs no model: a missing text is no duplicate of any, and the same texts are duplicates.
pub(crate) fn foregone(texts @ [left, right]: [&str; 2], has_same_ids: bool) -> Option<bool> {
    match texts.iter().any(|text| text.trim().is_empty()) {
        true => Some(false),
        false => (has_same_ids && plain(left) == plain(right)).then_some(true),
    }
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
    /// That the questions are duplicates. For a graded score it is the place in its range, from 0
    /// to 1, and for classes the probability of the likeliest.
    pub probability: f64,
    /// Whether that reaches the model's threshold.
    pub is_duplicate: bool,
    /// The graded score, or the place of the class in the model's [`Labels`]. Else the probability again.
    pub value: f64,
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

    /// What it says of a pair.
    pub fn labels(&self) -> &Labels {
        &self.description.labels
    }

    /// A vector for each text, near to those of texts that mean the same. With an encoder they are its own, of length 1.
    pub fn embed(&self, texts: &[&str], progress: &dyn Progress) -> Result<Vec<Vec<f32>>> {
        let mut all = Vec::new();
        progress.begin("encoding", texts.len());
        for texts in texts.chunks(CHUNK) {
            all.extend(self.vectors(&self.tokens(texts, &Quiet)?)?.to_vec2()?);
            progress.advance(texts.len(), "");
        }
        progress.end();
        Ok(all)
    }

    /// `[texts, values]`
    pub(crate) fn vectors(&self, texts: &[Tokens]) -> Result<Tensor> {
        let mut values = Vec::with_capacity(texts.len() * self.vector_width());
        for batch in texts.chunks(2 * BATCH) {
            if self.description.encoder.is_some() {
                values.extend(batch.iter().flat_map(Tokens::whole));
            } else {
                let ids = Vec::from_iter(batch.iter().map(AsRef::as_ref));
                let ids = self.model.pack(&ids)?;
                values.extend(self.model.encode(&ids)?.flatten_all()?.to_vec1::<f32>()?);
            }
        }
        let shape = (texts.len(), self.vector_width());
        Ok(Tensor::from_vec(values, shape, &Device::Cpu)?)
    }

    pub(crate) fn vector_width(&self) -> usize {
        let encoder = self.description.encoder.as_ref();
        encoder.map_or(self.model.encoding_width(), |own| own.bert.width())
    }

    pub(crate) fn tokens(&self, texts: &[&str], progress: &dyn Progress) -> Result<Vec<Tokens>> {
        let tokenizer = &self.description.tokenizer;
        let mut all = tokenize(tokenizer, texts)?;
        self.add_stems(&mut all, texts);
        if let Some(Encoder { bert, .. }) = &self.description.encoder {
            let (most, memory) = (self.description.network.max_tokens, Memory::default());
            embed(bert, tokenizer, most, all.iter_mut(), &memory, progress)?;
        }
        Ok(all)
    }

    pub(crate) fn add_stems(&self, tokens: &mut [Tokens], texts: &[&str]) {
        if self.description.wording.is_some() {
            let all = tokens.par_iter_mut().zip(texts);
            all.for_each(|(own, text)| own.stems = stems(text));
        }
    }

    pub(crate) fn encode(&self, pairs: &[Pair]) -> Result<Vec<Encoded>> {
        self.tokens(&texts_of(pairs), &Quiet).map(in_pairs)
    }

    /// The probability from which a pair is called a duplicate. It was chosen on validation data.
    pub fn threshold(&self) -> f64 {
        self.description.threshold
    }

    /// That from which [`Index`](crate::Index) does. Among many questions, far more look alike than
    /// are duplicates, so it is higher. A model that was saved without one uses the other.
    pub fn search_threshold(&self) -> f64 {
        if let (Some(encoder), Labels::Duplicates) = (&self.description.encoder, self.labels()) {
            let least = in_list(self.threshold(), encoder.threshold);
            return LIST_ODDS * least / (LIST_ODDS * least + 1.0 - least);
        }
        let own = self.description.search_threshold;
        own.unwrap_or(self.threshold())
    }

    /// The questions of a file to search. Unless `column` names them, a file with the columns
    /// that the model was trained on gives the distinct questions of its pairs.
    pub fn read_questions(
        &self,
        data: &(impl Readable + ?Sized),
        column: Option<&str>,
    ) -> Result<Vec<Question>> {
        let remembered = self.description.columns.get(..2);
        let usable = remembered
            .filter(|_| column.is_none() && (data.table().is_some() || data.path().is_file()));
        let open = |columns| PairReader::read(data, Columns::Given(columns), false);
        let Some(Ok(pairs)) = usable.map(open) else {
            return Ok(read_questions(data, column)?);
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
        let path = data.path().display();
        ensure_data!(!questions.is_empty(), "{path}: it has no questions");
        Ok(questions)
    }

    /// Scores some pairs. A pair's score does not depend on the others.
    pub fn predict(&self, pairs: &[Pair]) -> Result<Vec<Prediction>> {
        self.predict_encoded(pairs, &self.encode(pairs)?)
    }

    /// Scores each pair of some files, in order and in constant memory, and hands it to `take`.
    /// Without `columns`, it looks for those that it was trained on, and then for usual names.
    pub fn predict_files(
        &self,
        paths: &[impl Readable],
        columns: &[String],
        progress: &dyn Progress,
        mut take: impl FnMut(&Pair, Prediction) -> anyhow::Result<()>,
    ) -> Result<()> {
        let mut lengths = Lengths::default();
        progress.begin("predicting", 0);
        for path in paths {
            let mut reader = PairReader::read(path, self.columns(columns), false)?;
            while let chunk @ [_, ..] =
                &reader.by_ref().take(CHUNK).collect::<Result<Vec<_>, _>>()?[..]
            {
                let encoded = self.encode(chunk)?;
                lengths.add(encoded.iter().flatten(), &self.description);
                for (pair, prediction) in chunk.iter().zip(self.predict_encoded(chunk, &encoded)?) {
                    take(pair, prediction)?;
                }
                progress.advance(chunk.len(), "");
            }
        }
        progress.end();
        lengths.report(&self.description, progress);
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
        let decide = |((read, pair), [left, right]): ((Read, &Pair), &Encoded)| {
            let is_same = foregone([&pair.left, &pair.right], left.ids == right.ids);
            self.decide(read, is_same, self.threshold())
        };
        let all = self.read(&Vec::from_iter(encoded.iter().flatten()))?;
        let all = all.into_iter().zip(pairs).zip(encoded);
        all.map(decide).collect()
    }

    /// A [`foregone`] pair has the lowest or the highest probability or score, whatever the network says.
    pub(crate) fn decide(
        &self,
        read: Read,
        is_same: Option<bool>,
        threshold: f64,
    ) -> Result<Prediction> {
        let [probability, value] = match (self.labels(), is_same) {
            (Labels::Duplicates, Some(is_same)) => [f64::from(is_same); 2],
            (Labels::Scores(range), Some(is_same)) => {
                [f64::from(is_same), range[usize::from(is_same)]]
            }
            _ => read,
        };
        ensure_model!(
            !probability.is_nan(),
            "{}: the model is damaged: it gives scores that are not numbers",
            self.path.display()
        );
        let is_duplicate = probability >= threshold && !self.labels().are_classes();
        Ok(Prediction {
            probability,
            is_duplicate,
            value,
        })
    }

    /// Each two of `texts` are a pair.
    pub(crate) fn batch(&self, texts: &[&Tokens]) -> Result<Batch> {
        let Some(Encoder { bert, prior, .. }) = &self.description.encoder else {
            let ids = Vec::from_iter(texts.iter().map(|own| &own.ids[..]));
            return Ok(Batch {
                tokens: self.model.pack(&ids)?,
                likenesses: None,
                prior: None,
            });
        };
        let is_aligned = self.description.network.kind == SiameseKind::Aligned;
        let (tokens, all) = pack(texts, bert.width(), is_aligned)?;
        let rows = |values: Vec<f32>| Tensor::new(values, &Device::Cpu)?.reshape((all.len(), ()));
        let pairs = all.iter().zip(texts.chunks(2));
        let likenesses = pairs.flat_map(|(own, pair)| prior.scaled(own).chain(contrast(pair)));
        let logits = all.iter().flat_map(|own| prior.logits(own));
        Ok(Batch {
            tokens,
            likenesses: Some(rows(likenesses.collect())?),
            prior: Some(rows(logits.collect())?),
        })
    }

    /// What the labels read in each row of `logits`.
    pub(crate) fn read_logits(&self, logits: &Tensor) -> Result<Vec<Read>> {
        let read = |row: &Vec<f32>| self.labels().read(&softmax(row));
        Ok(logits.to_vec2()?.iter().map(read).collect())
    }

    /// To an encoder all unknown tokens are one, so that texts in a script that it lacks look alike.
    fn doubted(&self, read @ [share, value]: Read, pair: &[&Tokens]) -> Read {
        let is_unknown = |id: &&u32| self.description.tokenizer.is_unknown(**id);
        let unmatched = |own: &[u32], other: &[u32]| {
            let unknown = own.iter().filter(is_unknown);
            unknown.filter(|id| !other.contains(id)).count()
        };
        let (left, right) = (&pair[0].ids, &pair[1].ids);
        let lacking = unmatched(left, right) + unmatched(right, left);
        let unread = lacking as f64 / (left.len() + right.len()).max(1) as f64;
        let kept = ((UNREAD[1] - unread) / (UNREAD[1] - UNREAD[0])).clamp(0.0, 1.0);
        match self.labels() {
            _ if self.description.encoder.is_none() => read,
            Labels::Duplicates => [share * kept; 2],
            Labels::Scores([low, _]) => [share * kept, low + (value - low) * kept],
            Labels::Classes(_) => read,
        }
    }

    /// What the model says of each two of `texts`.
    pub(crate) fn read(&self, texts: &[&Tokens]) -> Result<Vec<Read>> {
        let mut all = Vec::with_capacity(texts.len() / 2);
        for texts in texts.chunks(2 * BATCH) {
            let batch = self.batch(texts)?;
            let likenesses = batch.likenesses.as_ref();
            let each = self.model.each_logits(&batch.tokens, likenesses, None)?;
            let mut logits = mean_output(&each)?;
            if let (Some(prior), Some(encoder)) = (batch.prior, &self.description.encoder) {
                logits = ((logits.to_device(&Device::Cpu)? * encoder.trust)? + prior)?;
            }
            if let Some(wording) = &self.description.wording {
                let own = |pair: &[&Tokens]| [0.0, wording.logit(&pair[0].stems, &pair[1].stems)];
                let own = Tensor::from_iter(texts.chunks_exact(2).flat_map(own), &Device::Cpu)?;
                let trusted = (logits.to_device(&Device::Cpu)? * Wording::TRUST)?;
                logits = (trusted + own.reshape(((), 2))?)?;
            }
            let reads = self.read_logits(&logits)?;
            let reads = reads.into_iter().zip(texts.chunks_exact(2));
            all.extend(reads.map(|(read, pair)| self.doubted(read, pair)));
        }
        Ok(all)
    }
}
