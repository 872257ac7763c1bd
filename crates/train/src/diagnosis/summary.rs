//! Where the time went and what would help, in sentences.

use refrain_report::words::{counted, duration, number, percent};
use refrain_tensor::{Backend, LayerTime};

use crate::TrainSettings;
use crate::records::Totals;

/// A part of the time that is not the model's own is worth advice from this share on.
const NOTABLE: f64 = 0.2;
/// And only if it took this many seconds, since less is not worth a second run.
const WORTH_SAVING: f64 = 30.0;

/// The time of a run, and its circumstances.
pub(crate) struct Account<'a> {
    pub totals: Totals,
    /// The seconds before the first step, in which the application read its data.
    pub preparing: f64,
    pub item: &'a str,
    pub settings: &'a TrainSettings,
    /// Whether the user wrote the code that loads batches.
    pub owns_loader: bool,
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
        for time in layers {
            let name = match time.layer.is_empty() {
                true => time.operation.to_owned(),
                false => format!("{} ({})", time.layer, time.operation),
            };
            rows.push((name, [time.forward, time.backward]));
            rest = [rest[0] - time.forward, rest[1] - time.backward];
        }
        let rest = rest.map(|seconds| seconds.max(0.0));
        rows.push(("other operations".into(), rest));
        rows
    }

    /// [`layers`](Self::layers) with the two passes added up.
    pub fn layer_totals(&self) -> Vec<(String, f64)> {
        let total = |(name, [forward, backward]): (String, [f64; 2])| (name, forward + backward);
        self.layers().into_iter().map(total).collect()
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
        let mut lines = vec![line("layer", ["forward", "backward", "share"])];
        for (name, [forward, backward]) in rows {
            let share = percent(forward + backward, whole);
            let (forward, backward) = (duration(forward), duration(backward));
            lines.push(line(&name, [&forward, &backward, &share]));
        }
        lines
    }

    pub fn sentences(&self) -> Vec<String> {
        let (totals, whole, item) = (&self.totals, self.whole(), self.item);
        if totals.steps == 0 {
            return Vec::new();
        }
        let mut parts = self.parts();
        parts.retain(|(_, seconds)| *seconds >= 0.005 * whole);
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        let share = |(name, seconds)| format!("{} {name}", percent(seconds, whole));
        let parts: Vec<String> = parts.into_iter().map(share).collect();
        let at_most = |memory: f32| format!(", in at most {} MB", number(memory.into()));
        let mut sentences = vec![
            format!("The run took {}: {}.", duration(whole), parts.join(", ")),
            format!(
                "A step of {} took {} on {}, which is {} {item}s a second{}.",
                counted(totals.items / totals.steps, item),
                duration(totals.times.steps() / totals.steps as f64),
                self.hardware(),
                number(totals.items_per_second()),
                totals.memory_mb.map_or_else(String::new, at_most)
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

    /// What the user can change, where that would save real time.
    fn advice(&self) -> Vec<String> {
        let (times, threads, cores) = (self.totals.times, self.threads, self.cores);
        let only = |applies: bool, seconds: f64| if applies { seconds } else { 0.0 };
        let model = only(self.backend == Backend::Cpu, times.forward + times.backward);
        let savings = [
            (only(self.owns_loader, times.load), "The model waited for batches: read and compute what you can once, before training.".into()),
            (times.update, "Updating costs the same for any batch: a larger `train.batch_size` or `train.accumulate` would spread it, and `train.freeze` would shrink it.".into()),
            (times.communicate, "Ranks exchange all gradients whatever the batch, and wait for the slowest: a larger `train.batch_size`, or fewer ranks with more threads, would shrink that part.".into()),
            (times.save, "Saving is a large part: put the run folder on a faster disk, and keep train.checkpoint_seconds high.".into()),
            (only(threads > cores, model / 2.0), format!("There are more threads than the machine's {}, so they wait for each other: use `run.threads = {cores}`.", counted(cores, "core"))),
            // Beyond a few threads, a small model may gain nothing from more.
            (only(self.ranks == 1 && 2 * threads <= cores.min(4), model / 2.0), format!("The machine has {}: more `run.threads` would be faster.", counted(cores, "core"))),
            (only(self.settings.batch_size == 1, model / 2.0), "Batches of one leave the cores idle: a `train.batch_size` of 8 or more would be faster.".into()),
        ];
        let least = WORTH_SAVING.max(NOTABLE * self.whole());
        let worthwhile = savings.into_iter().filter(|(seconds, _)| *seconds >= least);
        let mut advice = Vec::from_iter(worthwhile.map(|(_, advice)| advice));
        let layers = self.layer_totals();
        if let Some((name, seconds)) = layers.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
            let share = percent(*seconds, layers.iter().map(|layer| layer.1).sum());
            advice.push(format!(
                "The largest share of the model's time, {share}, is in {name}."
            ));
        }
        advice
    }
}
