//! Telling duplicates, as a task for the trainer.

use std::path::Path;

use candle_core::{Device, Tensor};
use rand::Rng;
use rand::seq::SliceRandom;
use refrain_models::{Siamese, SiameseKind};
use refrain_recipes_core::Result;
use refrain_report::Figure;
use refrain_report::words::counted;
use refrain_tensor::{Loss, Packed, Parameters, Seed};
use refrain_text::files::Pair;
use refrain_train::{Evidence, Goal, Scores, Step, Tally, Task, TaskResult, save_model};

use crate::NegativeSettings;
use crate::corpus::is_duplicate;
use crate::evaluation::overlaps;
use crate::matcher::{BATCH, Description, Encoded, Matcher};
use crate::negatives::Strangers;
use crate::ranking::Ranking;

/// The tally's lists of probabilities, by label.
const LISTS: [&str; 2] = ["different", "duplicate"];
/// The threshold of a search is fitted to the first held-out pairs, up to this many.
const SEARCHED_PAIRS: usize = 1000;
/// It lets one question in this many be called a duplicate of a look-alike.
const FALSE_ONE_IN: usize = 3;

pub(crate) struct Example {
    pub id: String,
    pub questions: Encoded,
    pub is_duplicate: bool,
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
    /// The probabilities of some validation pairs, with their labels.
    fn scored(&self, chosen: impl Iterator<Item = usize>) -> Result<Vec<(f64, bool)>> {
        let (pairs, encoded): (Vec<_>, Vec<_>) = chosen
            .map(|pair| (self.valid[pair].clone(), self.encoded[pair].clone()))
            .unzip();
        self.matcher.scored(&pairs, &encoded)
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
        let questions = Vec::from_iter(searched.flatten().map(Vec::as_slice));
        let labels = self.valid.iter().take(SEARCHED_PAIRS).map(is_duplicate);
        let strangers = Strangers::new(&questions, labels, 1.0, Seed::new(0));
        let mut pairs = Vec::new();
        for (question, &ids) in questions.iter().enumerate() {
            for other in strangers.alike(question) {
                pairs.extend([ids, questions[other]]);
            }
        }
        let mut scores = self.matcher.probabilities(&pairs)?;
        scores.sort_by(|a, b| b.total_cmp(a));
        let rare = scores.get(questions.len() / FALSE_ONE_IN);
        Ok(rare.map_or(least, |score| score.max(least)))
    }

    pub fn evidence(&self) -> Result<Evidence> {
        let count = self.valid.len();
        let ranking = Ranking::new(self.scored(0..count)?);
        let overlap = Ranking::new(overlaps(&self.valid));
        Ok(Evidence {
            shortcut: None,
            doubt: None,
            score: "AUC".into(),
            is_error: false,
            is_percent: false,
            value: ranking.auc(),
            interval: ranking.auc_interval(),
            examples: counted(count, "held-out pair"),
            baselines: vec![
                ("chance".into(), 0.5),
                ("word overlap".into(), overlap.auc()),
            ],
            data: "labelled pairs".into(),
            check: "that `text.columns` names the two questions and the label, and give `files.vectors`"
                .into(),
        })
    }

    /// With `n` labelled pairs, the example `n + q × 2n + r` is the questions `q` and `r`, which are
    /// no duplicates. Pair `p` has the questions `2p` and `2p + 1`.
    fn example(&self, example: usize) -> ([usize; 2], bool) {
        let questions = 2 * self.train.len();
        match example.checked_sub(self.train.len()) {
            None => (
                [2 * example, 2 * example + 1],
                self.train[example].is_duplicate,
            ),
            Some(number) => ([number / questions, number % questions], false),
        }
    }

    fn question(&self, question: usize) -> &[u32] {
        &self.train[question / 2].questions[question % 2]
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
        order.shuffle(&mut seed.rng());
        order.chunks(batch_size).map(Vec::from).collect()
    }
}

impl Task for PairTask {
    type Batch = (Packed, Tensor);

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
            let (mut pair, is_duplicate) = self.example(example);
            if may_swap && seed.at(example as u64).rng().random() {
                pair.reverse();
            }
            questions.extend(pair.map(|question| self.question(question)));
            labels.push(u32::from(is_duplicate));
        }
        let ids = self.model.pack(&questions)?;
        Ok((ids, Tensor::from_iter(labels, &Device::Cpu)?))
    }

    fn loss(&self, (ids, labels): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        Ok(self.model.loss(&ids, &labels, Some(step.seed()))?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        let all = Vec::from_iter(0..self.valid.len());
        all.chunks(BATCH).map(Vec::from).collect()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        for (probability, label) in self.scored(examples.iter().copied())? {
            tally.extend(LISTS[usize::from(label)], [probability]);
        }
        Ok(())
    }

    fn scores(&self, tally: &Tally) -> Scores {
        let of = |label: bool| {
            let list = tally.list(LISTS[usize::from(label)]);
            list.iter().map(move |&probability| (probability, label))
        };
        let ranking = Ranking::new(of(false).chain(of(true)));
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
        vec![
            Goal::Highest("auc"),
            Goal::Lowest(Tally::LOSS),
            Goal::Highest("accuracy"),
            Goal::Highest("f1"),
        ]
    }

    fn name(&self, example: usize) -> String {
        let (questions, _) = self.example(example);
        match questions.map(|question| &self.train[question / 2].id) {
            [id, _] if example < self.train.len() => format!("pair {id}"),
            [one, other] => format!("a question each of the pairs {one} and {other}"),
        }
    }

    fn size(&self, example: usize) -> usize {
        let steps = |question| self.model.steps(self.question(question).len());
        self.example(example).0.into_iter().map(steps).sum()
    }

    fn item(&self) -> &str {
        "token"
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        let scored = self.scored(0..self.valid.len())?;
        let threshold = self.threshold(&Ranking::new(scored.iter().copied()));
        Ok(crate::figures::draw(self.valid.iter(), &scored, threshold))
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        let threshold = self.threshold(&Ranking::new(self.scored(0..self.valid.len())?));
        let description = Description {
            threshold,
            search_threshold: Some(self.search_threshold(threshold)?),
            ..self.matcher.description.clone()
        };
        save_model(path, crate::APPLICATION, description, &self.parameters)?;
        Ok(())
    }
}
