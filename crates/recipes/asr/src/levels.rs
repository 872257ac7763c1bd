//! Finding the pauses of a recording by its level, whatever a model makes of them.

use refrain_audio::{FeatureConfig, FeatureKind, Features};

/// One decibel, in the natural logarithms that features have.
pub(crate) const DECIBEL: f32 = std::f32::consts::LN_10 / 10.0;
/// The frames that a level is the mean of.
const SMOOTHED: usize = 5;
/// The level of steady noise stays within this range, and that of speech within that noise does not.
const STEADY: f32 = 3.0 * DECIBEL;
/// A pause is this far below the loudest sound near it, or else steady.
const FAINT: f32 = 20.0 * DECIBEL;
/// And it is at least this long, which the closure of a stop consonant is not.
const PAUSE_SECONDS: f64 = 0.3;

/// A frame's level: the mean of its log-mel energies, its energy, or its first cepstrum.
pub(crate) fn level(row: &[f32], config: &FeatureConfig) -> f32 {
    match config.kind {
        FeatureKind::Fbank => row.iter().sum::<f32>() / row.len() as f32,
        FeatureKind::Samples => {
            // Steps between samples leave out hum and rumble, whose level sways from frame to frame.
            let steps = row.windows(2).map(|pair| (pair[1] - pair[0]).powi(2));
            steps.sum::<f32>().max(1e-12).ln()
        }
        _ => row[0],
    }
}

/// The level of some audio, from each frame on.
pub(crate) struct Levels {
    values: Vec<f32>,
    pause: usize,
}

fn range(values: &[f32]) -> (f32, f32) {
    let widen = |(low, high): (f32, f32), &value| (low.min(value), high.max(value));
    values.iter().fold((f32::MAX, f32::MIN), widen)
}

impl Levels {
    pub fn of(raw: &Features, config: &FeatureConfig) -> Self {
        let each = Vec::from_iter(raw.rows().map(|row| level(row, config)));
        let span = SMOOTHED.min(each.len()).max(1);
        let mean = |frame: usize| {
            let start = frame.min(each.len() - span);
            each[start..][..span].iter().sum::<f32>() / span as f32
        };
        Self {
            values: (0..each.len()).map(mean).collect(),
            pause: ((PAUSE_SECONDS / config.frame_seconds()) as usize).max(2),
        }
    }

    /// The frames at the start in which nothing happens, but for half a pause before the first
    /// sound. It is 0 unless they are two pauses long.
    pub fn idle(&self) -> usize {
        let (mut low, mut high) = (f32::MAX, f32::MIN);
        let steady = self.values.iter().take_while(|&&value| {
            (low, high) = (low.min(value), high.max(value));
            high - low < STEADY
        });
        match steady.count() {
            frames if frames < 2 * self.pause => 0,
            frames => frames - self.pause / 2,
        }
    }

    /// Whether nothing happens at all.
    pub fn is_idle(&self) -> bool {
        let (low, high) = range(&self.values);
        high - low < STEADY
    }

    /// The middle of the quietest pause that begins at the frame `first` or later.
    pub fn pause(&self, first: usize) -> Option<usize> {
        let (floor, peak) = range(&self.values);
        let stretches = self.values.windows(self.pause).enumerate().skip(first);
        let loudest = stretches.map(|(start, stretch)| (start, range(stretch).1));
        let (start, loudest) = loudest.rev().min_by(|a, b| a.1.total_cmp(&b.1))?;
        (loudest <= (peak - FAINT).max(floor + STEADY)).then_some(start + self.pause / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stretch has so many frames at so many decibels.
    fn levels(stretches: &[(usize, f32)]) -> Levels {
        let values = stretches
            .iter()
            .flat_map(|&(frames, level)| vec![level * DECIBEL; frames]);
        Levels::of(
            &Features::new(values.collect(), 1).unwrap(),
            &FeatureConfig::default(),
        )
    }

    #[test]
    fn a_pause_is_long_and_quiet() {
        let words = levels(&[
            (100, 0.0),
            (50, 12.0),
            (10, 0.0),
            (50, 12.0),
            (40, 1.0),
            (50, 12.0),
        ]);
        assert!((80..=85).contains(&words.idle()));
        assert!((225..=235).contains(&words.pause(100).unwrap()));
        let unbroken = levels(&[(50, 30.0), (10, 0.0), (90, 15.0), (50, 30.0)]);
        assert_eq!((unbroken.idle(), unbroken.pause(0)), (0, None));
    }
}
