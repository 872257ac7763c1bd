//! Samples built into Refrain's applications, so that each can train with no download.
//!
//! [`spoken_digits`] is **synthetic** speech: strings of one to four English digit words, spoken
//! by the eSpeak NG synthesiser in many voices, speeds and pitches. It shows that training works.
//! A model trained on it will not recognise people. `scripts/make_digits.py` makes it.
//!
//! [`question_pairs`] is **synthetic** too: English questions that `scripts/make_pairs.py`
//! generates from templates and word lists. A model trained on it knows only those.
//!
//! [`soil_n2o`] is **simulated**: soil profiles and their N2O flux, computed from a seed when asked.
//! So are the [`simulated_nights`] of sleep.
//!
//! ```
//! let (held_out, training): (Vec<_>, Vec<_>) =
//!     refrain_assets::spoken_digits().partition(|clip| clip.held_out);
//! assert!(training.len() > held_out.len());
//! assert!(training[0].audio.starts_with(b"fLaC"));
//! ```

mod dice;
mod nights;
mod pairs;
mod soil;

pub use nights::{NIGHT_STEP_SECONDS, SLEEPERS, simulated_nights};
pub use pairs::{QuestionPair, question_pairs};
pub use soil::{SOIL_FEATURES, SOIL_SITES, soil_n2o};

/// The sample rate of every clip in [`spoken_digits`], in hertz.
pub const SPOKEN_DIGITS_RATE: u32 = 8000;

/// A header, then one line a clip: id, voice, split, size in bytes and text.
static INDEX: &str = include_str!("../digits/index.tsv");
/// Whole FLAC files end to end, in the order of the index.
static CLIPS: &[u8] = include_bytes!("../digits/clips.bin");

/// One synthetic utterance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Clip {
    /// A name that no other clip has.
    pub id: &'static str,
    /// Lower-case digit words, separated by single spaces.
    pub text: &'static str,
    /// The eSpeak NG accent and variant, such as `en-us+Alex`.
    pub voice: &'static str,
    /// Whether the clip is for scoring. No training clip shares its voice's variant.
    pub held_out: bool,
    /// A mono FLAC file.
    pub audio: &'static [u8],
}

/// The synthetic spoken digit strings, always in the same order.
pub fn spoken_digits() -> impl Iterator<Item = Clip> {
    let mut rest = CLIPS;
    let lines = INDEX.lines().skip(1);
    lines.map(move |line| take_clip(line, &mut rest).expect("the index describes the clips"))
}

fn take_clip(line: &'static str, rest: &mut &'static [u8]) -> Option<Clip> {
    let mut cells = line.split('\t');
    Some(Clip {
        id: cells.next()?,
        voice: cells.next()?,
        held_out: cells.next()? == "held-out",
        audio: rest.split_off(..cells.next()?.parse().ok()?)?,
        text: cells.next()?,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_index_covers_the_clips_within_the_budget() {
        let bytes: usize = spoken_digits().map(|clip| clip.audio.len()).sum();
        assert_eq!(bytes, CLIPS.len());
        assert!(CLIPS.len() + INDEX.len() <= 3_000_000);
        assert!(spoken_digits().all(|clip| clip.audio.starts_with(b"fLaC")));
        let ids: BTreeSet<_> = spoken_digits().map(|clip| clip.id).collect();
        assert_eq!(ids.len(), spoken_digits().count());
    }

    #[test]
    fn the_splits_share_every_digit_and_no_voice() {
        let [training, held_out] = [false, true].map(|held_out| {
            let clips = || spoken_digits().filter(move |clip| clip.held_out == held_out);
            let words: BTreeSet<_> = clips().flat_map(|clip| clip.text.split(' ')).collect();
            assert_eq!(words.len(), 10);
            clips()
                .map(|clip| clip.voice.split_once('+').unwrap().1)
                .collect::<BTreeSet<_>>()
        });
        assert!(training.is_disjoint(&held_out));
        assert_eq!((training.len(), held_out.len()), (41, 7));
    }
}
