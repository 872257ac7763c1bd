//! What a loss returns: a sum, its weight and perhaps its gradient.

/// A loss as a sum and a weight, so that those of several batches add up exactly.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summed<G = Vec<f32>> {
    /// The weighted sum of the items' losses.
    pub sum: f64,
    /// What the sum is divided by to give the mean.
    pub weight: f64,
    /// The gradient of the sum, if it was asked for.
    pub gradient: Option<G>,
}

/// `values` in pieces of `size`, or as many `None` as are asked for.
pub(super) fn optional_chunks(
    values: &mut Option<Vec<f32>>,
    size: usize,
) -> impl Iterator<Item = Option<&mut [f32]>> {
    let pieces = values.iter_mut().flat_map(move |all| all.chunks_mut(size));
    pieces.map(Some).chain(std::iter::repeat_with(|| None))
}
