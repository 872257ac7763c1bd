//! What watches the steps of a run for one kind of trouble.

use crate::StepRecord;

pub(super) trait Detector {
    /// Takes the next step, and returns a warning once it is sure.
    fn observe(&mut self, record: &StepRecord) -> Option<String>;
}
