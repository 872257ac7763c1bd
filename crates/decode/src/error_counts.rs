//! Word and character error rates.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

/// The fewest edits that turn a reference into a hypothesis.
///
/// Of several alignments that are equally short, it takes the one that jiwer takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErrorCounts {
    /// Reference units that came out as another unit.
    pub substitutions: usize,
    /// Hypothesis units that the reference lacks.
    pub insertions: usize,
    /// Reference units that the hypothesis lacks.
    pub deletions: usize,
    /// The number of units in the reference.
    pub reference_length: usize,
}

impl ErrorCounts {
    /// Compares words, which white space separates. Case and punctuation count.
    pub fn words(reference: &str, hypothesis: &str) -> Self {
        let [reference, hypothesis] =
            [reference, hypothesis].map(|text| text.split_whitespace().collect::<Vec<_>>());
        Self::between(&reference, &hypothesis)
    }

    /// Compares Unicode code points. White space counts, except at the ends.
    pub fn characters(reference: &str, hypothesis: &str) -> Self {
        let [reference, hypothesis] =
            [reference, hypothesis].map(|text| text.trim().chars().collect::<Vec<_>>());
        Self::between(&reference, &hypothesis)
    }

    /// Compares sequences of any unit, in memory proportional to the hypothesis.
    pub fn between<T: PartialEq>(reference: &[T], hypothesis: &[T]) -> Self {
        Self::search(reference, hypothesis, |_| ()).0
    }

    /// The same alignment, as pairs in order. A deleted or inserted unit has no partner.
    pub fn aligned<T: PartialEq + Copy>(reference: &[T], hypothesis: &[T]) -> Vec<[Option<T>; 2]> {
        let mut moves = Vec::new();
        let (_, [start, end]) = Self::search(reference, hypothesis, |own| moves.push(own));
        let (mut left, mut pairs) = ([reference.len(), hypothesis.len()], Vec::new());
        let width = hypothesis.len() - start - end;
        while left != [0, 0] {
            let takes = match left.map(|own| own.saturating_sub(start)) {
                _ if pairs.len() < end => [true; 2],
                [0, 0] => [true; 2],
                [row, column] if row * column == 0 => [row > 0, column > 0],
                [row, column] => moves[(row - 1) * width + column - 1],
            };
            left = [0, 1].map(|side| left[side] - usize::from(takes[side]));
            let unit = |side: usize| [reference, hypothesis][side][left[side]];
            pairs.push([0, 1].map(|side| takes[side].then(|| unit(side))));
        }
        pairs.reverse();
        pairs
    }

    /// Also gives the units that agree at the start and at the end. For each pair of the others,
    /// `moved` is told from which sides the best way there takes its last unit.
    fn search<T: PartialEq>(
        reference: &[T],
        hypothesis: &[T],
        mut moved: impl FnMut([bool; 2]),
    ) -> (Self, [usize; 2]) {
        let (reference_length, same) = (reference.len(), |(left, right): &(&T, &T)| left == right);
        let start = reference.iter().zip(hypothesis).take_while(same).count();
        let (reference, hypothesis) = (&reference[start..], &hypothesis[start..]);
        let backwards = reference.iter().rev().zip(hypothesis.iter().rev());
        let end = backwards.take_while(same).count();
        let reference = &reference[..reference.len() - end];
        let hypothesis = &hypothesis[..hypothesis.len() - end];

        // `row[j]` aligns the reference so far with the first `j` units of the hypothesis.
        let mut row = vec![Self::default(); hypothesis.len() + 1];
        for (j, counts) in row.iter_mut().enumerate() {
            counts.insertions = j;
        }
        for expected in reference {
            let mut diagonal = row[0];
            row[0].deletions += 1;
            for (j, found) in hypothesis.iter().enumerate() {
                let (mut paired, mut deleted, mut inserted) = (diagonal, row[j + 1], row[j]);
                paired.substitutions += usize::from(expected != found);
                deleted.deletions += 1;
                inserted.insertions += 1;
                let prefers_insertion = row[j].errors() < diagonal.errors();
                let gapless = if prefers_insertion { inserted } else { paired };
                let is_deleted = deleted.errors() <= gapless.errors();
                moved([is_deleted || !prefers_insertion, !is_deleted]);
                diagonal = row[j + 1];
                row[j + 1] = if is_deleted { deleted } else { gapless };
            }
        }
        let mut counts = row[hypothesis.len()];
        counts.reference_length = reference_length;
        (counts, [start, end])
    }

    /// The edit distance: substitutions, insertions and deletions together.
    pub fn errors(&self) -> usize {
        self.substitutions + self.insertions + self.deletions
    }

    /// Errors per reference unit, which can exceed 1.
    ///
    /// For an empty reference it is the number of insertions, as in jiwer 4.
    pub fn rate(&self) -> f64 {
        self.errors() as f64 / self.reference_length.max(1) as f64
    }
}

impl AddAssign for ErrorCounts {
    fn add_assign(&mut self, other: Self) {
        self.substitutions += other.substitutions;
        self.insertions += other.insertions;
        self.deletions += other.deletions;
        self.reference_length += other.reference_length;
    }
}

impl Add for ErrorCounts {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Sum for ErrorCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_edit_is_counted() {
        let counts = ErrorCounts::words("a b c d e f g", "a x c e f g h i");
        let expected = ErrorCounts {
            substitutions: 1,
            insertions: 2,
            deletions: 1,
            reference_length: 7,
        };
        assert_eq!(counts, expected);
    }

    /// The expected rates are those of `jiwer.wer` and `jiwer.cer`, version 4.0.
    #[test]
    fn corpus_rates_equal_jiwers() {
        let pairs = [
            (" one  two ", "one too"),
            ("café au lait", "cafe lait"),
            ("", "uh"),
            ("six", ""),
        ];
        let rate = |count: fn(&str, &str) -> ErrorCounts| {
            let counts = pairs
                .iter()
                .map(|(reference, hypothesis)| count(reference, hypothesis));
            counts.sum::<ErrorCounts>().rate()
        };
        assert_eq!(rate(ErrorCounts::words), 5.0 / 6.0);
        assert_eq!(rate(ErrorCounts::characters), 11.0 / 23.0);
        assert_eq!(ErrorCounts::words("", "").rate(), 0.0);
        assert_eq!(ErrorCounts::words("", "a b").rate(), 2.0);
    }

    #[test]
    fn ties_are_broken_as_in_jiwer() {
        for (reference, hypothesis, expected) in [
            ("a b", "b c", [2, 0, 0]),
            ("a b", "c a", [0, 1, 1]),
            ("a b c", "b a b a", [1, 1, 0]),
            ("a b a", "b c a b", [0, 2, 1]),
        ] {
            let counts = ErrorCounts::words(reference, hypothesis);
            assert_eq!(
                [counts.substitutions, counts.insertions, counts.deletions],
                expected
            );
        }
    }

    fn distance(left: &[u8], right: &[u8]) -> usize {
        match (left, right) {
            ([], rest) | (rest, []) => rest.len(),
            ([a, left_rest @ ..], [b, right_rest @ ..]) => {
                let paired = distance(left_rest, right_rest) + usize::from(a != b);
                paired.min(1 + distance(left_rest, right).min(distance(left, right_rest)))
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn counts_are_a_shortest_alignment(left in vec(0..3u8, 0..7), right in vec(0..3u8, 0..7)) {
            let counts = ErrorCounts::between(&left, &right);
            prop_assert_eq!(counts.errors(), distance(&left, &right));
            prop_assert_eq!(left.len() + counts.insertions - counts.deletions, right.len());
        }
    }

    #[test]
    fn an_alignment_has_both_texts_and_the_counted_errors() {
        let text =
            |number: u32| Vec::from_iter(number.to_string().bytes().skip(1).map(|own| own % 3));
        for (said, heard) in
            (1..1400).flat_map(|one| (1..200).map(move |other| (text(one), text(other * 67))))
        {
            let (pairs, counts) = (
                ErrorCounts::aligned(&said, &heard),
                ErrorCounts::between(&said, &heard),
            );
            assert_eq!(
                [0, 1].map(|side| Vec::from_iter(pairs.iter().filter_map(|own| own[side]))),
                [said, heard]
            );
            assert_eq!(
                pairs.iter().filter(|own| own[0] != own[1]).count(),
                counts.errors()
            );
            assert_eq!(
                pairs.iter().filter(|own| own[0].is_none()).count(),
                counts.insertions
            );
        }
    }

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
}
