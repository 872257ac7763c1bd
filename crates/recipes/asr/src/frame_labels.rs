//! Alignments beside their features, and how well a model predicts them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use refrain_audio::{Utterance, kaldi};
use refrain_recipes_core::{Result, ensure_data, ensure_settings, fault};
use refrain_train::Progress;

use crate::corpus::name;
use crate::recognizer::{Output, Recognizer};
use crate::screening::{Target, tolerate};
use crate::settings::MOST_CLASSES;

/// Toolkits treat the ends of an utterance differently, by up to this many frames.
const MOST_TRIMMED: usize = 2;

/// The labels of each utterance, with the file that has them.
pub(crate) struct Alignments {
    labels: HashMap<String, (Vec<u32>, usize)>,
    files: Vec<PathBuf>,
}

impl Alignments {
    /// A folder stands for what `align` or Kaldi wrote into it. `classes` is 0 if it is not known.
    pub fn read(paths: &[impl AsRef<Path>], classes: usize) -> Result<Self> {
        let mut files = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            let Ok(entries) = path.read_dir() else {
                files.push(path.into());
                continue;
            };
            let is_wanted = |name: &str| {
                name == "alignments.txt" || name.starts_with("ali.") && name.ends_with(".gz")
            };
            let entries = entries.flatten();
            let wanted = entries.filter(|entry| is_wanted(&entry.file_name().to_string_lossy()));
            let mut own = Vec::from_iter(wanted.map(|entry| entry.path()));
            let (path, has_any) = (path.display(), !own.is_empty());
            ensure_data!(has_any, "{path}: it has no alignments.txt or ali.N.gz");
            own.sort();
            files.extend(own);
        }
        let mut labels = HashMap::new();
        for (file, path) in files.iter().enumerate() {
            for (key, own) in kaldi::read_alignments(path)? {
                if let Some((_, first)) = labels.insert(key.clone(), (own, file)) {
                    let (path, first) = (path.display(), files[first].display());
                    return Err(fault!(Data, "{path}: {key} is in {first} too"));
                }
            }
        }
        let all = Self { labels, files };
        all.check_pdfs(classes)?;
        Ok(all)
    }

    /// Kaldi's aligners write transition ids beside their model. Those count from 1, and outnumber
    /// its pdfs.
    fn check_pdfs(&self, classes: usize) -> Result<()> {
        let is_kaldi = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("ali.") && path.with_file_name("final.mdl").exists()
        };
        let suspects = Vec::from_iter(self.files.iter().map(is_kaldi));
        let own = self.labels.values().filter(|(_, file)| suspects[*file]);
        let mut labels = own.flat_map(|(labels, _)| labels);
        if let Some(path) = self.files.iter().find(|path| is_kaldi(path)) {
            ensure_data!(
                self.classes() <= classes || labels.any(|&label| label == 0),
                "{}: it lies beside final.mdl, and seems to hold transition ids; convert them with ali-to-pdf, or give the number of pdfs as `output.classes` if that is done",
                path.display()
            );
        }
        Ok(())
    }

    /// One more than the highest label.
    pub fn classes(&self) -> usize {
        let highest = self.labels.values().flat_map(|(labels, _)| labels).max();
        highest.map_or(1, |&highest| (highest as usize + 1).min(MOST_CLASSES))
    }

    /// An utterance's labels, which are no more than its `frames`, or why it can be skipped.
    pub fn of(&self, utterance: &Utterance, frames: usize, classes: usize) -> Result<Target> {
        let Some((labels, file)) = self.labels.get(&utterance.key()) else {
            let more = match self.files.len() {
                2.. => " or the other files",
                _ => "",
            };
            let (name, first) = (name(utterance), self.files[0].display());
            return Ok(Err(format!("{name}: it has no alignment in {first}{more}")));
        };
        let place = format!("{}: {}", self.files[*file].display(), utterance.id);
        ensure_data!(
            labels.len().abs_diff(frames) <= MOST_TRIMMED,
            "{place} has {} labels for {frames} frames; the alignments must be made from the same audio, with the same frame shift",
            labels.len()
        );
        if let Some(frame) = labels.iter().position(|&label| label as usize >= classes) {
            return Err(fault!(
                Data,
                "{place} has the label {} at frame {frame}, but the {classes} classes are 0 to {}",
                labels[frame],
                classes - 1
            ));
        }
        Ok(match labels.len().min(frames) {
            0 => Err(format!("{}: it has no labelled frame", name(utterance))),
            length => Ok(labels[..length].to_vec()),
        })
    }
}

/// How well a model labels frames.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FrameEvaluation {
    /// The number of utterances.
    pub count: usize,
    /// The number of frames.
    pub frames: usize,
    /// The share of them whose label the model finds the most probable.
    pub accuracy: f64,
    /// The share that have the commonest label among them.
    pub majority_accuracy: f64,
}

impl Recognizer {
    /// Scores a model of frame labels. A few utterances without an alignment are named and skipped.
    pub fn evaluate_frames(
        &self,
        utterances: &[Utterance],
        alignments: &[impl AsRef<Path>],
        progress: &dyn Progress,
    ) -> Result<FrameEvaluation> {
        let Output::Labels { counts } = &self.description.output else {
            return Err(fault!(
                Settings,
                "`files.alignments` is for a model trained with `output.loss = frame`"
            ));
        };
        ensure_settings!(
            !alignments.is_empty(),
            "a model trained with `output.loss = frame` is scored against `files.alignments`"
        );
        let (alignments, mut faults) = (Alignments::read(alignments, counts.len())?, Vec::new());
        let (mut counts, mut right) = (vec![0; counts.len()], 0);
        self.hear_whole(utterances, progress, |utterance, heard| {
            match alignments.of(utterance, heard.frames, counts.len())? {
                Err(fault) => faults.push(fault),
                Ok(labels) => {
                    right += self.right_frames(&heard.hidden, &labels)?;
                    labels.iter().for_each(|&label| counts[label as usize] += 1);
                }
            }
            Ok(())
        })?;
        tolerate(&faults, utterances.len(), progress)?;
        let frames: usize = counts.iter().sum();
        let share = |part: usize| part as f64 / frames as f64;
        Ok(FrameEvaluation {
            count: utterances.len() - faults.len(),
            frames,
            accuracy: share(right),
            majority_accuracy: share(counts.into_iter().max().unwrap_or(0)),
        })
    }

    /// How many of an utterance's `labels` are the best class of their step.
    pub(crate) fn right_frames(&self, hidden: &Tensor, labels: &[u32]) -> Result<usize> {
        let (mut steps, mut right) = (labels.chunks(self.description.front_end.stack), 0);
        let classes = self.description.output.classes();
        self.each_logits(hidden, |logits| {
            for (row, labels) in logits.chunks_exact(classes).zip(&mut steps) {
                let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let best = row.iter().position(|&logit| logit == top);
                let is_best = |label: &&u32| Some(**label as usize) == best;
                right += labels.iter().filter(is_best).count();
            }
            Ok(())
        })?;
        Ok(right)
    }
}
