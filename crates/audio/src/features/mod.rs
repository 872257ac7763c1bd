//! Speech features, and the steps that make and change them.

mod config;
mod deltas;
mod extractor;
mod masking;
mod mel;
mod normalization;
mod npy;
mod warping;

pub use config::{FeatureConfig, FeatureKind};
pub use extractor::Extractor;
pub(crate) use extractor::FeatureStream;
pub use masking::Masking;
pub use normalization::{Normalization, Statistics};

use std::ops::Range;

use crate::Error;

/// A row-major `[frames, width]` matrix. It may have no frames, but always has a width.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    values: Vec<f32>,
    width: usize,
}

impl Features {
    /// Wraps values that are a whole number of frames.
    pub fn new(values: Vec<f32>, width: usize) -> Result<Self, Error> {
        if values.len().checked_rem(width) != Some(0) {
            let count = values.len();
            let message = format!("{count} values do not divide into frames of {width}");
            return Err(Error::Features(message));
        }
        Ok(Self { values, width })
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.values.len() / self.width
    }

    /// The number of values in a frame.
    pub fn width(&self) -> usize {
        self.width
    }

    /// All values, frame by frame.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// All values, without a copy.
    pub fn into_values(self) -> Vec<f32> {
        self.values
    }

    /// The frames in order.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.width)
    }

    /// A copy of those of these frames that exist.
    #[must_use]
    pub fn slice(&self, frames: Range<usize>) -> Self {
        let (end, width) = (frames.end.min(self.frames()), self.width);
        let values = self.values[frames.start.min(end) * width..end * width].to_vec();
        Self { values, width }
    }

    /// Adds frames of the same width at the end.
    pub fn append(&mut self, later: &Self) -> Result<(), Error> {
        let (own, other) = (self.width, later.width);
        if other != own {
            let message = format!("frames of {other} values cannot follow frames of {own}");
            return Err(Error::Features(message));
        }
        self.values.extend_from_slice(&later.values);
        Ok(())
    }

    fn rows_mut(&mut self) -> std::slice::ChunksExactMut<'_, f32> {
        self.values.chunks_exact_mut(self.width)
    }
}

impl AsRef<[f32]> for Features {
    fn as_ref(&self) -> &[f32] {
        &self.values
    }
}
