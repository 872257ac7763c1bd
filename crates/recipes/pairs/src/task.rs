//! Telling duplicates, as a task for the trainer.

use std::borrow::Cow;
use std::path::Path;

use candle_core::{Device, Tensor};
use rand::Rng;
use rand::seq::SliceRandom;
use refrain_models::{Siamese, SiameseKind};
use refrain_recipes_core::{Description, Result, interval};
use refrain_report::Figure;
use refrain_report::words::counted;
use refrain_tensor::{CrossEntropy, Loss, Parameters, Seed};
use refrain_text::files::Pair;
use refrain_train::{Evidence, Goal, Scores, Step, Tally, Task, TaskResult};

use crate::evaluation::{Trial, ranking};
use crate::figures::{draw, furthest};
use crate::labels::is_duplicate;
use crate::matcher::{BATCH, Batch, Matcher};
use crate::negatives::Strangers;
use crate::ranking::Ranking;
use crate::study::LOOK_ALIKE;
use crate::tokens::{Encoded, Tokens};
use crate::{Grades, Labels, NegativeSettings};

/// The tally's lists of what the model says, and of the labels.
const LISTS: [&str; 2] = ["said", "truth"];
/// With fewer pairs than this and a lower score, the verdict suggests an encoder.
const LITTLE_PAIRS: usize = 100_000;
const GOOD_SCORE: f64 = 0.9;
/// The threshold of a search is fitted to the first held-out pairs, up to this many.
const SEARCHED_PAIRS: usize = 1000;
/// It lets one question in this many be called a duplicate of a look-alike.
const FALSE_ONE_IN: usize = 3;

pub(crate) struct Example {
    pub id: String,
    pub questions: Encoded,
    /// That of its [label](crate::Labels::value).
    pub value: f64,
}

pub(crate) struct PairTask {
    pub parameters: Parameters,
    pub model: Siamese,
    /// The same model on the same memory, without a graph.
    pub matcher: Matcher,
    /// The pairs that every epoch trains on, and then the held-out ones that a refit adds.
    pub train: Vec<Example>,
    /// The number of the former.
    pub own: usize,
    pub negatives: NegativeSettings,
    /// Among the former.
    pub strangers: Strangers,
    pub valid: Vec<Pair>,
    pub encoded: Vec<Encoded>,
    /// Whether there are enough of those to choose a threshold. Otherwise the matcher's is kept.
    pub fits_threshold: bool,
}

impl PairTask {
    /// Those of some validation pairs.
    fn trials(&self, chosen: impl Iterator<Item = usize>) -> Result<Vec<Trial>> {
        let copy = |pair: usize| (self.valid[pair].clone(), self.encoded[pair].clone());
        let (pairs, encoded): (Vec<_>, Vec<_>) = chosen.map(copy).unzip();
        self.matcher.trials(&pairs, &encoded)
    }

    fn threshold(&self, ranking: &Ranking) -> f64 {
        match self.fits_threshold {
            true => ranking.best_threshold(),
            false => self.matcher.threshold(),
        }
    }

    /// The probability that few of the held-out questions' look-alikes reach, and at least `least`.
    fn search_threshold(&self, least: f64) -> Result<f64> {
        let searched = self.encoded.iter().take(SEARCHED_PAIRS);
        let texts = Vec::from_iter(searched.flatten());
        let questions = Vec::from_iter(texts.iter().map(|own| &own.ids[..]));
        let labels = self.valid.iter().take(SEARCHED_PAIRS).map(is_duplicate);
        let strangers = Strangers::new(&questions, labels, 1.0, Seed::new(0));
        let mut pairs = Vec::new();
        for (question, &own) in texts.iter().enumerate() {
            for other in strangers.alike(question) {
                pairs.extend([own, texts[other]]);
            }
        }
        let mut scores = Vec::from_iter(self.matcher.read(&pairs)?.iter().map(|own| own[0]));
        scores.sort_by(|a, b| b.total_cmp(a));
        let rare = scores.get(questions.len() / FALSE_ONE_IN);
        Ok(rare.map_or(least, |score| score.max(least)))
    }

    pub fn evidence(&self) -> Result<Evidence> {
        let (trials, labels) = (self.trials(0..self.valid.len())?, self.matcher.labels());
        let has_encoder = self.matcher.description.encoder.is_some();
        let (name, plainest) = match labels {
            Labels::Duplicates => ("AUC", "chance"),
            Labels::Scores(_) => ("pearson", "chance"),
            Labels::Classes(_) => ("accuracy", "always the commonest class"),
        };
        let score = |trials: &[&Trial], said: fn(&Trial) -> f64| {
            let pairs = trials.iter().map(|own| [said(own), own.truth]);
            match labels.are_duplicates() {
                true => Ranking::new(pairs.map(|[said, truth]| (said, truth == 1.0))).auc(),
                false => Grades::of(labels, &Vec::from_iter(pairs)).scores[name],
            }
        };
        let all = Vec::from_iter(&trials);
        let mut baselines = match labels {
            Labels::Classes(_) => vec![(plainest, score(&all, |_| 0.0))],
            _ => vec![
                (plainest, f64::from(labels.are_duplicates()) / 2.0),
                ("word overlap", score(&all, |own| own.overlap)),
            ],
        };
        baselines.extend(has_encoder.then(|| ("the encoder alone", score(&all, |own| own.alone))));
        let value = score(&all, |own| own.model);
        let made_up = self.valid.iter().any(|own| own.id.ends_with(LOOK_ALIKE));
        let is_little = !has_encoder && self.train.len() < LITTLE_PAIRS && value < GOOD_SCORE;
        Ok(Evidence {
        shortcut: is_little.then(|| "`pretrained.encoder = sentence-transformers/all-MiniLM-L6-v2`, which needs far fewer labels".into()),
        doubt: made_up.then(|| [
            "no pair was labelled as different. The score sets duplicates against look-alikes that were chosen by their words, and real near misses are much harder".into(),
            "Label a few hundred look-alikes, and score the model on those.".into(),
        ]),
        score: name.replace("pearson", "Pearson correlation"),
        is_error: false,
        is_percent: name == "accuracy",
        value,
        interval: match labels {
            Labels::Duplicates => ranking(&trials, |own| own.model).auc_interval(),
            Labels::Scores(_) => interval::resampled(&trials, |own| score(own, |own| own.model)),
            Labels::Classes(_) => interval::of_share(value, trials.len()),
        },
        examples: counted(trials.len(), "held-out pair"),
        baselines: baselines.into_iter().map(|(name, own)| (name.into(), own)).collect(),
        data: "labelled pairs".into(),
        check: "that `text.columns` names the two questions and the label".into(),
    })
    }

    /// With `n` labelled pairs, the example `n + q × 2n + r` is the questions `q` and `r`, which are
    /// no duplicates. Pair `p` has the questions `2p` and `2p + 1`. If `r` is `q`, it stands for the
    /// partner of `q`, altered.
    fn example(&self, example: usize) -> ([usize; 2], f64) {
        let questions = 2 * self.train.len();
        match example.checked_sub(self.train.len()) {
            None => ([2 * example, 2 * example + 1], self.train[example].value),
            Some(number) => ([number / questions, number % questions], 0.0),
        }
    }

    fn question(&self, question: usize) -> &Tokens {
        &self.train[question / 2].questions[question % 2]
    }

    /// A question with a rare word of another in place of one of its own, or beside them.
    fn altered(&self, question: usize, rng: &mut impl Rng) -> Tokens {
        // A vocabulary has its common words first.
        let rare = |ids: &[u32], rng: &mut dyn rand::RngCore| {
            let places = (0..4).map(|_| rng.random_range(0..ids.len().max(1)));
            places.max_by_key(|&at| ids.get(at)).unwrap_or(0)
        };
        let mut ids = self.question(question).ids.clone();
        let other = &self.question(rng.random_range(0..2 * self.own)).ids;
        let (place, first) = (rare(&ids, rng), rare(other, rng));
        let length = rng.random_range(1..=2);
        let end = (place + usize::from(rng.random_bool(0.6))).min(ids.len());
        ids.splice(place..end, other.iter().skip(first).take(length).copied());
        Tokens::new(ids)
    }

    /// The first `count` pairs, and new negatives. Packing costs nothing, so batches need not be
    /// of one length.
    fn batches_of(&self, count: usize, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        let mut order = Vec::from_iter(0..count);
        let mut rng = seed.named("negatives").rng();
        let all = self.train.len();
        for (share, is_mined) in [(self.negatives.random, false), (self.negatives.mined, true)] {
            for _ in 0..(share * count as f64) as usize {
                let question = rng.random_range(0..2 * self.own);
                let other = self.strangers.draw(question, is_mined, &mut rng);
                order.extend(other.map(|other| all + question * 2 * all + other));
            }
        }
        for _ in 0..(self.negatives.altered * count as f64) as usize {
            let question = rng.random_range(0..2 * self.own);
            order.push(all + question * 2 * all + question);
        }
        order.shuffle(&mut seed.rng());
        order.chunks(batch_size).map(Vec::from).collect()
    }
}

impl Task for PairTask {
    type Batch = (Batch, Vec<f64>);

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.batches_of(self.own, batch_size, seed)
    }

    fn refit_batches(&self, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        (self.train.len() > self.own).then(|| self.batches_of(self.train.len(), batch_size, seed))
    }

    /// `concat` is not symmetric, so it sees each pair in either order.
    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        let may_swap = self.model.config().kind == SiameseKind::Concat;
        let (mut questions, mut labels) = (Vec::new(), Vec::new());
        for &example in examples {
            let (mut pair, value) = self.example(example);
            let mut rng = seed.at(example as u64).rng();
            if may_swap && rng.random() {
                pair.reverse();
            }
            let other = match pair[0] == pair[1] {
                true => Cow::Owned(self.altered(pair[1] ^ 1, &mut rng)),
                false => Cow::Borrowed(self.question(pair[1])),
            };
            questions.extend([Cow::Borrowed(self.question(pair[0])), other]);
            labels.push(value);
        }
        let texts = Vec::from_iter(questions.iter().map(|own| &**own));
        Ok((self.matcher.batch(&texts)?, labels))
    }

    fn loss(&self, (batch, values): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        let (likenesses, seed) = (batch.likenesses.as_ref(), Some(step.seed()));
        let mut each = self.model.each_logits(&batch.tokens, likenesses, seed)?;
        if let Some(prior) = batch.prior {
            for logits in &mut each {
                *logits = (&*logits + prior.to_device(logits.device())?)?;
            }
        }
        let (logits, values) = (Tensor::cat(&each, 0)?, values.repeat(each.len()));
        let labels @ Labels::Scores(_) = self.matcher.labels() else {
            let classes = Tensor::from_iter(values.iter().map(|&own| own as u32), &Device::Cpu)?;
            return Ok(CrossEntropy::default().of_logits(&logits, &classes)?);
        };
        let targets = values.iter().flat_map(|&own| labels.target(own));
        let targets = Tensor::from_iter(targets, logits.device())?;
        let losses = (candle_nn::ops::log_softmax(&logits, 1)?.flatten_all()? * targets)?;
        Ok(Loss::new(losses.sum_all()?.neg()?, values.len() as f64)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        let all = Vec::from_iter(0..self.valid.len());
        all.chunks(BATCH).map(Vec::from).collect()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        for trial in self.trials(examples.iter().copied())? {
            tally.extend(LISTS[0], [trial.model]);
            tally.extend(LISTS[1], [trial.truth]);
        }
        Ok(())
    }

    fn scores(&self, tally: &Tally) -> Scores {
        let pairs = tally.list(LISTS[0]).iter().zip(tally.list(LISTS[1]));
        if !self.matcher.labels().are_duplicates() {
            let pairs = Vec::from_iter(pairs.map(|(&said, &truth)| [said, truth]));
            return Grades::of(self.matcher.labels(), &pairs).scores;
        }
        let ranking = Ranking::new(pairs.map(|(&said, &truth)| (said, truth == 1.0)));
        let decisions = ranking.decide(self.threshold(&ranking));
        let scores = [
            ("accuracy", decisions.accuracy),
            ("f1", decisions.f1),
            ("auc", ranking.auc()),
            (Tally::LOSS, ranking.log_loss()),
        ];
        scores.map(|(name, score)| (name.to_owned(), score)).into()
    }

    /// The area under the curve needs no threshold, and varies less by chance than accuracy does.
    fn goals(&self) -> Vec<Goal<'_>> {
        use Goal::{Highest, Lowest};
        match self.matcher.labels() {
            Labels::Duplicates => {
                let loss = Lowest(Tally::LOSS);
                vec![Highest("auc"), loss, Highest("accuracy"), Highest("f1")]
            }
            Labels::Scores(_) => vec![Highest("pearson"), Highest("spearman"), Lowest("rmse")],
            Labels::Classes(_) => vec![Highest("accuracy"), Highest("macro_f1")],
        }
    }

    fn name(&self, example: usize) -> String {
        let (questions, _) = self.example(example);
        match questions.map(|question| &self.train[question / 2].id) {
            [id, _] if example < self.train.len() => format!("pair {id}"),
            [one, other] => format!("a question each of the pairs {one} and {other}"),
        }
    }

    fn size(&self, example: usize) -> usize {
        let steps = |question| self.model.steps(self.question(question).ids.len());
        self.example(example).0.into_iter().map(steps).sum()
    }

    fn item(&self) -> &str {
        "token"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        let trials = self.trials(0..self.valid.len())?;
        if !self.matcher.labels().are_duplicates() {
            return Ok(vec![furthest(&self.valid, &trials, self.matcher.labels())]);
        }
        let scored = Vec::from_iter(trials.iter().map(|own| (own.model, own.truth == 1.0)));
        let threshold = self.threshold(&ranking(&trials, |own| own.model));
        Ok(draw(&self.valid, &scored, threshold))
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        let mut description = self.matcher.description.clone();
        if description.labels.are_duplicates() {
            let trials = self.trials(0..self.valid.len())?;
            description.threshold = self.threshold(&ranking(&trials, |own| own.model));
            if description.encoder.is_none() {
                description.search_threshold = Some(self.search_threshold(description.threshold)?);
            }
        }
        Ok(description.save(path, &self.parameters)?)
    }
}
