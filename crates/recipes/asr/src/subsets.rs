//! Which entries of a divided manifest a command takes.

use refrain_audio::{Subset, Utterance};
use refrain_report::words::counted;
use refrain_train::Progress;

/// Leaves out the utterances that their manifest sets aside for none of the `wanted` subsets, with
/// a note. If none has a transcript they all stay, for the error that says so.
pub fn keep_subsets(utterances: &mut Vec<Utterance>, wanted: &[Subset], progress: &dyn Progress) {
    if utterances.iter().all(|own| own.text.is_none()) {
        return;
    }
    for (subset, reason) in [
        (Subset::Train, "of the train split"),
        (Subset::Valid, "of the dev split"),
        (Subset::Test, "of the test split"),
        (Subset::Untranscribed, "that nobody has transcribed"),
    ] {
        let is_left = |own: &mut Utterance| own.subset == Some(subset) && !wanted.contains(&subset);
        if let count @ 1.. = utterances.extract_if(.., is_left).count() {
            let count = counted(count, "utterance");
            progress.note(&format!("leaving out {count} {reason}"));
        }
    }
}

/// Leaves the utterances to score: of a divided manifest, those of the `preferred` subset if it has
/// any, and else its other held-out ones.
pub fn keep_held_out(utterances: &mut Vec<Utterance>, preferred: Subset, progress: &dyn Progress) {
    match utterances.iter().any(|own| own.subset == Some(preferred)) {
        true => keep_subsets(utterances, &[preferred], progress),
        false => keep_subsets(utterances, &[Subset::Valid, Subset::Test], progress),
    }
}
