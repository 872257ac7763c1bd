//! From probabilities to labels, so that each class is said about as often as it occurs.
//!
//! The likeliest class of each step would leave rare classes short, and with them their minutes.

/// The rounds in which each class's offset is set in turn.
const ROUNDS: usize = 6;
/// The largest offset, in natural logarithms. A class that a model cannot find is left unsaid.
const FURTHEST: f32 = 2.5;

/// The first of the classes with the highest log-probability plus offset. `offsets` may be empty.
pub(crate) fn decide(scores: &[f32], offsets: &[f32]) -> usize {
    let score = |class: usize| scores[class] + offsets.get(class).unwrap_or(&0.0);
    let mut best = 0;
    for class in 1..scores.len() {
        if score(class) > score(best) {
            best = class;
        }
    }
    best
}

/// The offsets nearest to 0 with which rows of log-probabilities give each class its `counts`.
pub(crate) fn matching_offsets(scores: &[f32], counts: &[usize]) -> Vec<f32> {
    let mut offsets = vec![0.0; counts.len()];
    let rounds = (0..counts.len()).cycle().take(ROUNDS * counts.len());
    for class in rounds.filter(|&class| counts[class] > 0) {
        // What each row needs for this class to win.
        let needed = |row: &[f32]| {
            let others = (0..row.len()).filter(|&other| other != class);
            let scores = others.map(|other| row[other] + offsets[other]);
            scores.fold(f32::MIN, f32::max) - row[class]
        };
        let mut needed = Vec::from_iter(scores.chunks_exact(counts.len()).map(needed));
        let (_, &mut least, rest) =
            needed.select_nth_unstable_by(counts[class] - 1, f32::total_cmp);
        let most = rest.iter().copied().fold(f32::MAX, f32::min);
        offsets[class] = 0f32.max(least).min(most).clamp(-FURTHEST, FURTHEST);
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_that_is_never_the_likeliest_gets_its_share() {
        let rows = Vec::from_iter(
            (0..100)
                .map(|row| 0.004 * row as f32 + 0.002)
                .flat_map(|rare| [(1.0 - rare).ln(), rare.ln()]),
        );
        let rare = |offsets: &[f32]| {
            rows.chunks(2)
                .filter(|row| decide(row, offsets) == 1)
                .count()
        };
        assert_eq!(rare(&[]), 0);
        assert!((19..=21).contains(&rare(&matching_offsets(&rows, &[80, 20]))));
        assert_eq!(
            matching_offsets(&[-0.1, -2.3, -2.3, -0.1], &[1, 1]),
            [0.0; 2]
        );
    }
}
