//! Running a model over a stream or a recording of any length, in bounded memory.

use refrain_audio::{Features, Frames};
use refrain_models::Acoustic;
use refrain_recipes_core::Result;

use crate::levels::Levels;
use crate::recognizer::Recognizer;

/// The shortest and the longest window, in seconds.
const WINDOW_SECONDS: [f64; 2] = [4.0, 30.0];
/// One part in this many of a window, at each end, is only context.
const MARGIN_PARTS: usize = 8;

/// The frames of a file that a model which can stream takes at once.
pub(crate) const FILE_FRAMES: usize = 2000;
/// The log-probability of any symbol where nothing can be heard.
const UNHEARD: f32 = -30.0;

/// Takes the log-probabilities of the next steps.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(&[f32]) -> Result<()>;

impl Recognizer {
    /// Whether a step's output depends on no more than a few later frames.
    pub fn can_stream(&self) -> bool {
        self.description.can_stream()
    }

    /// The steps that any other model hears at once: half as many again as training has shown it.
    fn window_steps(&self) -> usize {
        let front_end = &self.description.front_end;
        let seconds = 1.5 * self.description.longest as f64 * front_end.features.frame_seconds();
        let seconds = seconds.clamp(WINDOW_SECONDS[0], WINDOW_SECONDS[1]);
        ((seconds / front_end.step_seconds()) as usize).max(MARGIN_PARTS)
    }

    pub(crate) fn window_seconds(&self) -> f64 {
        self.window_steps() as f64 * self.description.front_end.step_seconds()
    }

    /// A model that can stream runs once `least` frames are waiting. Returns the frames in all.
    pub(crate) fn listen(&self, blocks: Frames, least: usize, emit: Emit) -> Result<usize> {
        let front_end = &self.description.front_end;
        let mut raw = Features::new(Vec::new(), front_end.features.raw_width())?;
        let mut state = None;
        // The frames at the start of `raw` that have been heard, and are kept as context.
        let (mut heard, mut total) = (0, 0);
        let stack = front_end.stack;
        let context = 2 * front_end.features.deltas;
        let window = self.window_steps();
        let look_ahead = self.description.network.look_ahead;
        let classes = self.description.output.classes();
        let mut early = look_ahead;
        let mut advance = |frames: &Features, emit: Emit| {
            let input = front_end.pack([frames].into_iter())?;
            let hidden = self.model.hidden_after(&input, &mut state)?;
            let skipped = early.min(hidden.packing().rows());
            early -= skipped;
            emit(&self.log_probabilities(hidden.rows())?[skipped * classes..])
        };
        for block in blocks.map(Some).chain([None]) {
            let is_last = block.is_none();
            if let Some(block) = block.transpose()? {
                raw.append(&block)?;
                total += block.frames();
            }
            if self.can_stream() {
                let waiting = raw.frames() - heard;
                let ready = match is_last {
                    true => waiting,
                    false => waiting.saturating_sub(context) / stack * stack,
                };
                if ready > 0 && (is_last || ready >= least) {
                    advance(&front_end.finish(&raw)?.slice(heard..heard + ready), emit)?;
                    let kept = context.min(heard + ready);
                    (raw, heard) = (raw.slice(heard + ready - kept..usize::MAX), kept);
                }
                if is_last && look_ahead > 0 {
                    let zeros = vec![0.0; look_ahead * front_end.width()];
                    advance(&Features::new(zeros, front_end.frame_width())?, emit)?;
                }
                continue;
            }
            while raw.frames() > window * stack || is_last && raw.frames() > heard {
                let is_end = raw.frames() <= window * stack;
                let (part, first) = (raw.slice(0..window * stack), heard / stack);
                let levels = Levels::of(&part, &front_end.features);
                // A recording that fits one window is heard whole, as it is in a batch.
                let is_long = total > window * stack;
                let idle = if is_long { levels.idle() / stack } else { 0 };
                let pause = levels.pause(window * stack / 2).map(|frame| frame / stack);
                // What follows a pause is heard as a new utterance, for a model may give a word
                // at any step of its input, and context that is dropped would take words along.
                let hear = |part: &Features, is_last, emit: Emit| {
                    self.hear_window(part, first, is_last, emit)
                };
                let (cut, context) = match pause {
                    _ if idle > first => {
                        let (is_over, all) = (is_end && levels.is_idle(), front_end.steps(&part));
                        let cut = if is_over { all } else { idle };
                        let mut row = vec![UNHEARD; classes];
                        row[Acoustic::BLANK as usize] = 0.0;
                        emit(&row.repeat(cut - first))?;
                        (cut, 0)
                    }
                    _ if is_end => (hear(&part, true, emit)?, 0),
                    Some(cut) => (hear(&part.slice(0..cut * stack), true, emit)?, 0),
                    None => (hear(&part, false, emit)?, window / MARGIN_PARTS),
                };
                raw = raw.slice((cut - context) * stack..usize::MAX);
                heard = context * stack;
            }
        }
        Ok(total)
    }

    /// Emits the steps from `first` to the end, or else to the middle of the longest silence in the
    /// second half, where no word is cut. Returns that step.
    fn hear_window(&self, raw: &Features, first: usize, to_end: bool, emit: Emit) -> Result<usize> {
        let front_end = &self.description.front_end;
        let frames = front_end.finish(&front_end.encoded(raw.clone())?)?;
        let scores = self.log_probabilities(self.hidden([&frames].into_iter())?.rows())?;
        let classes = self.description.output.classes();
        let steps = scores.len() / classes;
        let latest = steps - steps / MARGIN_PARTS;
        let (mut cut, mut longest, mut run) = (latest, 0, 0);
        for step in steps / 2..latest {
            let is_blank = scores[step * classes + Acoustic::BLANK as usize] > 0.5f32.ln();
            run = if is_blank { run + 1 } else { 0 };
            if run > longest {
                (cut, longest) = (step - run / 2, run);
            }
        }
        let end = if to_end { steps } else { cut };
        emit(&scores[first * classes..end * classes])?;
        Ok(end)
    }
}
