//! CTC training, as a task for the trainer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use candle_core::{Device, Tensor};
use refrain_decode::{Decoder, ErrorCounts, Word};
use refrain_models::{Acoustic, mean_loss};
use refrain_recipes_core::odds::Odds;
use refrain_recipes_core::{Result, interval};
use refrain_report::Figure;
use refrain_report::words::counted;
use refrain_tensor::{
    CrossEntropy, Loss, Packed, Packing, Parameters, Seed, ctc, ctc_min_frames, pick_rows,
};
use refrain_train::{Evidence, Goal, Scores, Step, Tally, Task, TaskResult};

use crate::Errors;
use crate::examples::Examples;
use crate::figures::Heard;
use crate::screening::Entry;
use crate::transcriber::text_of;
use crate::vocabulary::Vocabulary;

/// With less speech than this and a higher error rate, the verdict suggests an encoder.
const LITTLE_HOURS: f64 = 50.0;
const POOR_RATE: f64 = 0.1;

/// What is said in an example, and at which of its frames. The others are added silence.
#[derive(Default)]
pub(crate) struct Said {
    classes: Vec<u32>,
    spans: Vec<Range<usize>>,
}

pub(crate) struct CtcTask {
    pub examples: Examples,
    pub vocabulary: Vocabulary,
    pub decoder: Decoder,
    /// The symbols of a training utterance, on average.
    pub symbols: f64,
}

impl CtcTask {
    /// Added silence must be blank. CTC alone would let a bidirectional model give a word at any
    /// step, and it would settle on the first.
    fn loss_of(&self, logits: &Packed, said: &[Said]) -> TaskResult<Loss> {
        let stack = self.examples.settings.input.stack;
        let (mut spoken, mut silent) = (vec![Vec::new(); said.len()], Vec::new());
        for (sequence, Said { spans, .. }) in said.iter().enumerate() {
            let steps = |span: &Range<usize>| span.start / stack..span.end.div_ceil(stack);
            for (step, row) in logits.packing().rows_of(sequence).enumerate() {
                if spans.is_empty() || spans.iter().any(|span| steps(span).contains(&step)) {
                    spoken[sequence].push(row);
                } else {
                    silent.push(row);
                }
            }
        }
        let targets = Vec::from_iter(said.iter().map(|said| &said.classes));
        if silent.is_empty() {
            return Ok(ctc(logits, &targets, Acoustic::BLANK)?.loss);
        }
        let packing = Packing::new(&Vec::from_iter(spoken.iter().map(Vec::len)));
        let mut order = vec![0; packing.rows()];
        for (sequence, rows) in spoken.iter().enumerate() {
            for (to, &from) in packing.rows_of(sequence).zip(rows) {
                order[to] = from;
            }
        }
        let pick = |rows: &[usize]| {
            let shape = (rows.len(), self.vocabulary.classes());
            pick_rows(&[logits.rows()], rows.iter().copied(), shape)
        };
        let speech = Packed::new(pick(&order)?, packing)?;
        let words = ctc(&speech, &targets, Acoustic::BLANK)?.loss;
        let blanks = Tensor::new(vec![Acoustic::BLANK; silent.len()], &Device::Cpu)?;
        let silence = CrossEntropy::default().of_logits(&pick(&silent)?, &blanks)?;
        let silence = (silence.sum().to_device(words.sum().device())? / self.symbols)?;
        Ok(Loss::new((words.sum() + silence)?, words.weight())?)
    }

    /// The words of each sequence.
    fn decode(&self, hidden: &Packed) -> Result<Vec<Vec<Word>>> {
        let words = |hidden| {
            let scores = self.examples.recognizer.log_probabilities(hidden)?;
            Ok(self.decoder.decode(&scores)?)
        };
        hidden.to_sequences()?.iter().map(words).collect()
    }

    pub fn hear_held_out(&self) -> Result<Vec<Heard>> {
        let (examples, mut all) = (&self.examples, Vec::new());
        for batch in examples.validation_batches() {
            for (&index, words) in batch.iter().zip(self.decode(&examples.hidden(&batch)?)?) {
                let errors = Errors::default().add(examples.valid[index].text(), &text_of(&words));
                all.push(Heard {
                    index,
                    words,
                    errors,
                });
            }
        }
        Ok(all)
    }

    /// What turns the confidence of the held-out words into the share of them that is right.
    pub fn odds(&self, heard: &[Heard]) -> Odds {
        let mut trials = Vec::new();
        for Heard { index, words, .. } in heard {
            let said = Vec::from_iter(self.examples.valid[*index].text().split_whitespace());
            let found = Vec::from_iter(words.iter().map(|word| word.text.as_str()));
            let pairs = ErrorCounts::aligned(&said, &found).into_iter();
            let are_right = pairs.filter_map(|[said, found]| Some(said == Some(found?)));
            let confidences = words.iter().map(|word| word.confidence.into());
            trials.extend(confidences.zip(are_right));
        }
        Odds::fit(&trials)
    }

    pub fn evidence(&self, heard: &[Heard]) -> Evidence {
        let rate = |all: &[&ErrorCounts]| all.iter().map(|&&own| own).sum::<ErrorCounts>().rate();
        let (train, valid) = (&self.examples.train, &self.examples.valid);
        let mut times = BTreeMap::<&str, usize>::new();
        for entry in &train[..self.examples.own] {
            *times.entry(entry.text()).or_default() += 1;
        }
        let commonest = times.into_iter().max_by_key(|(_, count)| *count);
        let [silent, constant] = ["", commonest.unwrap_or_default().0].map(|guess| {
            let texts = valid.iter().map(Entry::text);
            let errors = texts.map(|text| ErrorCounts::words(text, guess));
            errors.sum::<ErrorCounts>().rate()
        });
        let errors = Vec::from_iter(heard.iter().map(|heard| heard.errors.words));
        let value = rate(&Vec::from_iter(&errors));
        let words = errors.iter().map(|counts| counts.reference_length).sum();
        let resampled = interval::resampled(&errors, rate);
        let [low, high] = interval::widest(resampled, interval::of_share(value, words));
        let settings = &self.examples.settings;
        let frames: usize = train.iter().map(Entry::frames).sum();
        let hours = frames as f64 * settings.features.frame_seconds() / 3600.0;
        let can_encode = settings.pretrained.encoder.is_none()
            && settings.model.bidirectional
            && !self.examples.recognizer.description.front_end.archives;
        let shortcut = "`pretrained.encoder = openai/whisper-tiny`, which needs far less speech";
        let check =
            "that each transcript is that of its recording, and that each word is said many times";
        let is_little = can_encode && hours < LITTLE_HOURS && value > POOR_RATE;
        Evidence {
            shortcut: is_little.then(|| shortcut.into()),
            doubt: None,
            score: "WER".into(),
            is_error: true,
            is_percent: true,
            value,
            interval: [low.max(0.0), high],
            examples: counted(valid.len(), "held-out utterance"),
            baselines: vec![match constant < silent {
                true => ("always the commonest transcript".into(), constant),
                false => ("no words at all".into(), silent),
            }],
            data: "recordings".into(),
            check: check.into(),
        }
    }
}

impl Task for CtcTask {
    type Batch = (Packed, Vec<Said>);

    fn parameters(&self) -> &Parameters {
        &self.examples.parameters
    }

    fn batches(&self, batch_size: usize, seed: Seed) -> Vec<Vec<usize>> {
        self.examples.batches(batch_size, seed)
    }

    fn refit_batches(&self, batch_size: usize, seed: Seed) -> Option<Vec<Vec<usize>>> {
        self.examples.refit_batches(batch_size, seed)
    }

    fn load(&self, examples: &[usize], seed: Seed) -> TaskResult<Self::Batch> {
        // One step more, for the break before it.
        let least = |entry: &Entry| {
            (ctc_min_frames(&entry.target) + 1) * self.examples.settings.input.stack
        };
        let label = |said: &mut Said, entry: &Entry, span| {
            said.spans.extend((!entry.is_negative).then_some(span));
            if !said.classes.is_empty() && !entry.target.is_empty() {
                said.classes.extend(self.vocabulary.space());
            }
            said.classes.extend(&entry.target);
        };
        Ok(self.examples.load(examples, seed, least, label)?)
    }

    fn loss(&self, (frames, said): Self::Batch, step: &mut Step) -> TaskResult<Loss> {
        let (model, seed) = (&self.examples.model, Some(step.seed()));
        let each = model.each_logits(&frames, seed)?;
        let each = each.iter().map(|logits| self.loss_of(logits, &said));
        Ok(mean_loss(&each.collect::<TaskResult<Vec<_>>>()?)?)
    }

    fn validation_batches(&self) -> Vec<Vec<usize>> {
        self.examples.validation_batches()
    }

    fn validate(&self, examples: &[usize], tally: &mut Tally) -> TaskResult<()> {
        let (hidden, mut errors) = (self.examples.hidden(examples)?, Errors::default());
        let valid = &self.examples.valid;
        let texts = Vec::from_iter(examples.iter().map(|&example| valid[example].text()));
        for (text, words) in texts.iter().zip(self.decode(&hidden)?) {
            errors.add(text, &text_of(&words));
        }
        for (name, counts) in [("wer", errors.words), ("cer", errors.characters)] {
            tally.add(name, counts.errors() as f64, counts.reference_length as f64);
        }

        // A transcript with a symbol that training never saw counts in the error rates alone.
        let targets = Vec::from_iter(texts.iter().map(|text| self.vocabulary.encode(text).ok()));
        let known = targets.iter().map(Option::as_deref);
        let spelt = Vec::from_iter(known.map(Option::unwrap_or_default));
        let logits = hidden.apply(&self.examples.recognizer.model.head()?)?;
        let losses = ctc(&logits, &spelt, Acoustic::BLANK)?.per_sequence;
        tally.add(Tally::LOSS, 0.0, 0.0);
        for (loss, target) in losses.into_iter().zip(&targets) {
            if let (Some(loss), Some(target)) = (loss, target) {
                tally.add(Tally::LOSS, loss / target.len().max(1) as f64, 1.0);
            }
        }
        Ok(())
    }

    /// As in `eval`, errors against references that are all empty are counted, not divided.
    fn scores(&self, tally: &Tally) -> Scores {
        let rate = |name: &str| tally.get(name).0 / tally.get(name).1.max(1.0);
        let rates = ["wer", "cer"].map(|name| (name.to_owned(), rate(name)));
        tally.means().into_iter().chain(rates).collect()
    }

    fn goals(&self) -> Vec<Goal<'_>> {
        ["wer", Tally::LOSS].map(Goal::Lowest).into()
    }

    fn figures(&self) -> TaskResult<Vec<Figure>> {
        Ok(crate::figures::draw(self.hear_held_out()?, &self.examples)?)
    }

    fn name(&self, example: usize) -> String {
        self.examples.name(example)
    }

    fn size(&self, example: usize) -> usize {
        self.examples.frames(example)
    }

    fn item(&self) -> &str {
        "frame"
    }

    fn save(&self, path: &Path) -> TaskResult<()> {
        Ok(self.examples.save(path, None)?)
    }
}
