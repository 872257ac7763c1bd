//! How long work speaks to its user.

use crate::StepRecord;

/// Receives news of long work, from any thread. Every method does nothing by default.
pub trait Progress: Sync {
    /// A stage of `total` items begins, and any earlier one is over. A total of 0 is not known.
    fn begin(&self, _stage: &str, _total: usize) {}

    /// `items` more are done. `detail` is a few words on how it goes, or empty.
    fn advance(&self, _items: usize, _detail: &str) {}

    /// The stage is over.
    fn end(&self) {}

    /// A line that is worth keeping.
    fn note(&self, _line: &str) {}

    /// Something that the user may want to mend.
    fn warn(&self, _line: &str) {}

    /// A message in the user's terms, for the run's report and logs. Messages name a setting as
    /// `` `train.lr` `` or `` `train.epochs = 90` ``, which a command line words as its flag.
    fn worded(&self, message: &str) -> String {
        message.to_owned()
    }

    /// A training step is over.
    fn step(&self, _record: &StepRecord) {}

    /// Whether the user wants training to save and stop. The trainer asks between steps, and
    /// from then on it will soon ask again.
    fn should_stop(&self) -> bool {
        false
    }
}

/// Shows nothing.
#[derive(Clone, Copy, Debug)]
pub struct Quiet;

impl Progress for Quiet {}
