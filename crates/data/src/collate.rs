//! Joining sequences into one batch, packed or padded.

use crate::{Error, Packing};

/// A batch in which every sequence is as long as the longest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Padded<T> {
    /// Row-major `[sequences, steps, width]`, in the caller's order.
    pub values: Vec<T>,
    /// The real length of each sequence.
    pub lengths: Vec<usize>,
    /// The length of the longest sequence.
    pub steps: usize,
}

/// Packs row-major `[steps, width]` sequences into `[packing.rows(), width]`.
///
/// The sequences may be empty and in any order. The [`Packing`] says where each step went.
pub fn collate<T: Copy>(
    sequences: &[impl AsRef<[T]>],
    width: usize,
) -> Result<(Vec<T>, Packing), Error> {
    let packing = Packing::new(&lengths(sequences, width)?);
    let mut rows = Vec::with_capacity(packing.rows() * width);
    for step in 0..packing.steps() {
        for &sequence in &packing.order()[..packing.rows_at(step).len()] {
            rows.extend_from_slice(&sequences[sequence].as_ref()[step * width..][..width]);
        }
    }
    Ok((rows, packing))
}

/// Extends row-major `[steps, width]` sequences at their ends with `fill`.
pub fn pad<T: Copy>(
    sequences: &[impl AsRef<[T]>],
    width: usize,
    fill: T,
) -> Result<Padded<T>, Error> {
    let lengths = lengths(sequences, width)?;
    let steps = lengths.iter().copied().max().unwrap_or(0);
    let mut values = Vec::with_capacity(sequences.len() * steps * width);
    for sequence in sequences {
        let end = values.len() + steps * width;
        values.extend_from_slice(sequence.as_ref());
        values.resize(end, fill);
    }
    Ok(Padded {
        values,
        lengths,
        steps,
    })
}

fn lengths<T>(sequences: &[impl AsRef<[T]>], width: usize) -> Result<Vec<usize>, Error> {
    let length = |(sequence, values): (_, usize)| match values.checked_rem(width) {
        Some(0) => Ok(values / width),
        _ => Err(Error::Shape {
            sequence,
            values,
            width,
        }),
    };
    let sizes = sequences.iter().map(|sequence| sequence.as_ref().len());
    sizes.enumerate().map(length).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn padding_follows_each_sequence() {
        let padded = pad(&[vec![1, 2], vec![], vec![3, 4, 5, 6]], 2, 9).unwrap();
        assert_eq!(padded.values, [1, 2, 9, 9, 9, 9, 9, 9, 3, 4, 5, 6]);
        assert_eq!((padded.lengths, padded.steps), (vec![1, 0, 2], 2));
    }

    #[test]
    fn a_partial_step_is_an_error() {
        let sequences = [vec![1, 2], vec![3]];
        assert!(matches!(
            collate(&sequences, 2),
            Err(Error::Shape { sequence: 1, .. })
        ));
        assert!(matches!(
            pad(&sequences, 0, 0),
            Err(Error::Shape { sequence: 0, .. })
        ));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn the_packing_finds_every_step(steps in vec(vec(any::<[u16; 3]>(), 0..6), 0..6)) {
            let sequences: Vec<&[u16]> = steps.iter().map(|steps| steps.as_flattened()).collect();
            let (rows, packing) = collate(&sequences, 3).unwrap();
            prop_assert_eq!(rows.len(), packing.rows() * 3);
            for (index, sequence) in sequences.iter().enumerate() {
                let found = packing.rows_of(index).flat_map(|row| &rows[row * 3..][..3]);
                prop_assert!(found.eq(*sequence));
            }
        }
    }
}
