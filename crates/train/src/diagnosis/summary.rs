//! Where the time went and what would help, in sentences.

use refrain_report::words::{counted, duration, number, percent};
use refrain_tensor::{Backend, LayerTime};

use crate::TrainSettings;
use crate::records::Totals;

/// A part of the time that is not the model's own is worth advice from this share on.
const NOTABLE: f64 = 0.2;
/// Smaller batches leave the tiles part empty. On AN4, a batch of 32 is no faster than four of these.
const FULL_BATCH: usize = 8;
/// In a shorter step, the work that each step has whatever its size begins to count.
const SHORT_STEP: f64 = 1e-3;

/// The time of a run, and its circumstances.
pub(crate) struct Account<'a> {
    pub totals: Totals,
    /// The seconds before the first step, in which the application read its data.
    pub preparing: f64,
    pub item: &'a str,
    pub settings: &'a TrainSettings,
    /// The most examples that a batch has had.
    pub batch: usize,
    pub threads: usize,
    pub cores: usize,
    pub ranks: usize,
    pub backend: Backend,
    /// The profile, and the forward and backward seconds of the steps that it saw.
    pub profile: Option<(&'a [LayerTime], [f64; 2])>,
}

impl Account<'_> {
    pub fn parts(&self) -> Vec<(&'static str, f64)> {
        let times = self.totals.times;
        let mut parts = vec![
            ("preparing the data", self.preparing),
            ("waiting for batches", times.load),
            ("forward", times.forward),
            ("backward", times.backward),
            ("updating", times.update),
            ("validating", times.validate),
            ("saving and logging", times.save),
        ];
        parts.extend((times.communicate > 0.0).then_some(("communicating", times.communicate)));
        parts
    }

    fn whole(&self) -> f64 {
        self.preparing + self.totals.times.total()
    }

    /// Each layer's name and its forward and backward seconds, and then what no layer explains.
    pub fn layers(&self) -> Vec<(String, [f64; 2])> {
        let Some((layers, mut rest)) = self.profile.filter(|(_, [forward, _])| *forward > 0.0)
        else {
            return Vec::new();
        };
        let mut rows = Vec::new();
        for LayerTime {
            layer,
            operation,
            forward,
            backward,
            ..
        } in layers
        {
            let name = if layer.is_empty() {
                (*operation).to_owned()
            } else {
                format!("{layer} ({operation})")
            };
            rows.push((name, [*forward, *backward]));
            rest = [rest[0] - forward, rest[1] - backward];
        }
        rows.push((
            "other operations".into(),
            rest.map(|seconds| seconds.max(0.0)),
        ));
        rows
    }

    /// [`layers`](Self::layers) as lines of a table.
    pub fn layer_table(&self) -> Vec<String> {
        let rows = self.layers();
        let Some(width) = rows.iter().map(|(name, _)| name.chars().count()).max() else {
            return Vec::new();
        };
        let whole = rows.iter().flat_map(|(_, times)| times).sum();
        let line =
            |name: &str, [a, b, c]: [&str; 3]| format!("{name:width$}  {a:>10}  {b:>10}  {c:>5}");
        let lines = rows.iter().map(|(name, [forward, backward])| {
            line(
                name,
                [
                    &duration(*forward),
                    &duration(*backward),
                    &percent(forward + backward, whole),
                ],
            )
        });
        [line("layer", ["forward", "backward", "share"])]
            .into_iter()
            .chain(lines)
            .collect()
    }

    pub fn sentences(&self) -> Vec<String> {
        let (totals, whole, item) = (&self.totals, self.whole(), self.item);
        if totals.steps == 0 {
            return Vec::new();
        }
        let mut parts = self.parts();
        parts.retain(|(_, seconds)| *seconds >= 0.005 * whole);
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        let parts: Vec<String> = parts
            .iter()
            .map(|(name, seconds)| format!("{} {name}", percent(*seconds, whole)))
            .collect();
        let mut sentences = vec![
            format!("The run took {}: {}.", duration(whole), parts.join(", ")),
            format!(
                "A step of {} took {} on {}, which is {} {item}s a second{}.",
                counted(totals.items / totals.steps, item),
                duration(totals.times.steps() / totals.steps as f64),
                self.hardware(),
                number(totals.items_per_second()),
                totals.memory_mb.map_or_else(String::new, |memory| format!(
                    ", in at most {} MB",
                    number(memory.into())
                ))
            ),
        ];
        if totals.skipped > 0 {
            sentences.push(format!(
                "It skipped {} for a loss or gradient that was not finite.",
                counted(totals.skipped, "step")
            ));
        }
        sentences.extend(self.advice());
        sentences
    }

    fn hardware(&self) -> String {
        let each = match self.backend {
            Backend::Cuda(_) => "a GPU".into(),
            _ => counted(self.threads, "thread"),
        };
        match self.ranks {
            1 => each,
            ranks => format!("{ranks} ranks with {each} each"),
        }
    }

    fn advice(&self) -> Vec<String> {
        let (times, whole, item) = (self.totals.times, self.whole(), self.item);
        let overheads = [
            (
                self.preparing,
                "Preparing the data is paid once, however many epochs follow; a local disk and more threads shorten it.",
            ),
            (
                times.load,
                "The model waited for batches: read and compute what you can once, before training.",
            ),
            (
                times.update,
                "Updating costs the same for any batch: a larger --batch-size or --accumulate would spread it, and --freeze would shrink it.",
            ),
            (
                times.communicate,
                "Ranks exchange all gradients whatever the batch, and wait for the slowest: a larger --batch-size, or fewer ranks with more threads, would shrink that part.",
            ),
            (
                times.validate,
                "Validation is a large part: a smaller validation set would shorten every epoch.",
            ),
            (
                times.save,
                "Saving is a large part, as when epochs are very short or the disk is slow: put --out on a fast disk, and keep train.checkpoint_seconds high.",
            ),
        ];
        let notable = overheads
            .into_iter()
            .filter(|(seconds, _)| *seconds >= NOTABLE * whole);
        let mut advice: Vec<String> = notable.map(|(_, advice)| advice.to_owned()).collect();

        let (threads, cores) = (self.threads, self.cores);
        if threads > cores {
            advice.push(format!("There are more threads than the machine's {}, so they wait for each other: use --threads {cores}.", counted(cores, "core")));
        }
        let model = times.forward + times.backward;
        if model < whole / 2.0 || self.backend != Backend::Cpu {
            return advice;
        }
        let (batch_size, batches) = (
            self.settings.batch_size,
            self.totals.steps as f64 * self.settings.accumulate as f64,
        );
        advice.push(if (1..batch_size.min(FULL_BATCH)).contains(&self.batch) {
 format!("The data has too few sequences to keep the cores busy, with {} in a batch: more and shorter ones would be faster.", self.batch)
} else if batch_size < FULL_BATCH {
            format!("Batches of {batch_size} are too small to keep the cores busy: a --batch-size of {FULL_BATCH} or more would be faster, though it would take fewer steps and may learn less.")
        } else if model / batches < SHORT_STEP {
            "Steps are so short that their fixed costs count: a larger --batch-size would be somewhat faster.".into()
        } else {
            format!(
                "The model's own arithmetic is most of it, so a larger batch would add memory and save little time; a smaller model, fewer {item}s or {} would help.",
                if threads < cores { format!("all {cores} cores (--threads)") } else { "more cores".into() }
            )
        });
        let layers = self
            .layers()
            .into_iter()
            .map(|(name, [forward, backward])| (name, forward + backward));
        advice.push(match layers.clone().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((name, seconds)) => format!(
                "The largest share of the model's time, {}, is in {name}.",
                percent(seconds, layers.map(|layer| layer.1).sum())
            ),
            None => "--profile shows the time of each layer.".into(),
        });
        advice
    }
}
