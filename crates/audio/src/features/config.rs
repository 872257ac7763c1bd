//! The settings that a model must remember to see the same features again.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::Normalization;
use super::mel::MelBank;
use crate::Error;
use crate::limits::RATES;

/// Which features to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FeatureKind {
    /// Mel-frequency cepstral coefficients.
    #[default]
    Mfcc,
    /// Log-mel filter bank energies.
    Fbank,
    /// The samples themselves, from -1 to 1, for a pretrained encoder.
    Samples,
}

/// Feature settings. The defaults are Kaldi's, except that there is no dither.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FeatureConfig {
    /// MFCC or log-mel.
    pub kind: FeatureKind,
    /// The rate in hertz to which audio is resampled first.
    pub sample_rate: u32,
    /// The number of mel filters.
    pub mel_bins: usize,
    /// Where the lowest filter begins.
    pub low_hertz: f64,
    /// Where the highest filter ends. 0 or less is counted from half the sample rate.
    pub high_hertz: f64,
    /// The number of coefficients kept, for MFCC.
    pub cepstra: usize,
    /// Whether log energy takes the place of the first coefficient, for MFCC.
    pub energy: bool,
    /// The length of a frame, in milliseconds.
    pub window_ms: f64,
    /// The time from one frame to the next, in milliseconds.
    pub shift_ms: f64,
    /// The deviation of Gaussian noise added to each frame, in steps of a 16-bit sample.
    pub dither: f64,
    /// With the position of a frame, this decides the noise.
    pub dither_seed: u64,
    /// The order for [`Features::with_deltas`](crate::Features::with_deltas).
    pub deltas: usize,
    /// The method for [`Features::normalize`](crate::Features::normalize).
    pub normalization: Normalization,
}

impl Default for FeatureConfig {
    fn default() -> Self {
        Self {
            kind: FeatureKind::Mfcc,
            sample_rate: 16_000,
            mel_bins: 23,
            low_hertz: 20.0,
            high_hertz: 0.0,
            cepstra: 13,
            energy: true,
            window_ms: 25.0,
            shift_ms: 10.0,
            dither: 0.0,
            dither_seed: 0,
            deltas: 0,
            normalization: Normalization::None,
        }
    }
}

impl FeatureConfig {
    /// Checks every setting, and names the first that is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        within("sample_rate", self.sample_rate, RATES)?;
        within("mel_bins", self.mel_bins, 3..=512)?;
        if self.kind == FeatureKind::Mfcc {
            within("cepstra", self.cepstra, 1..=self.mel_bins)?;
        }
        let nyquist = f64::from(self.sample_rate) / 2.0;
        within("high_hertz", self.high_hertz, 1.0 - nyquist..=nyquist)?;
        let highest = self.highest_hertz();
        within("low_hertz", self.low_hertz, 0.0..=highest - 1.0)?;
        within("window_ms", self.window_ms, 2.0..=200.0)?;
        within("shift_ms", self.shift_ms, 1.0..=200.0)?;
        within("dither", self.dither, 0.0..=1000.0)?;
        within("deltas", self.deltas, 0..=3)?;
        if self.mel_bank().has_empty_filter() {
            return Err(Error::Config(format!(
                "{} mel bins are too many for {} ms at {} Hz; lower mel_bins or raise window_ms",
                self.mel_bins, self.window_ms, self.sample_rate
            )));
        }
        Ok(())
    }

    /// The values in a frame before deltas.
    pub fn raw_width(&self) -> usize {
        match self.kind {
            FeatureKind::Mfcc => self.cepstra,
            FeatureKind::Fbank => self.mel_bins,
            FeatureKind::Samples => self.window(),
        }
    }

    /// The values in a frame after deltas.
    pub fn width(&self) -> usize {
        self.raw_width()
            .saturating_mul(self.deltas.saturating_add(1))
    }

    /// The exact time between frames: `shift_ms` rounded down to whole samples.
    pub fn frame_seconds(&self) -> f64 {
        self.shift() as f64 / f64::from(self.sample_rate)
    }

    pub(super) fn mel_bank(&self) -> MelBank {
        let band = [self.low_hertz, self.highest_hertz()];
        let rate = f64::from(self.sample_rate);
        MelBank::new(self.mel_bins, band, rate, self.transform_length())
    }

    fn highest_hertz(&self) -> f64 {
        match self.high_hertz > 0.0 {
            true => self.high_hertz,
            false => f64::from(self.sample_rate) / 2.0 + self.high_hertz,
        }
    }

    pub(super) fn window(&self) -> usize {
        (f64::from(self.sample_rate) * self.window_ms / 1000.0) as usize
    }

    /// The samples from one frame to the next.
    pub fn shift(&self) -> usize {
        (f64::from(self.sample_rate) * self.shift_ms / 1000.0) as usize
    }

    pub(super) fn transform_length(&self) -> usize {
        self.window().next_power_of_two()
    }
}

fn within<T: PartialOrd + Debug>(
    name: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let message = format!("{name} is {value:?}; expected {least:?} to {most:?}");
    Err(Error::Config(message))
}
