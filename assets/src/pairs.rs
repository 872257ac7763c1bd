//! The synthetic question pairs.

/// A header, then one line a pair: id, split, label and the two questions.
static PAIRS: &str = include_str!("../pairs/pairs.tsv");

/// Two synthetic English questions, generated from templates and word lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuestionPair {
    /// A name that no other pair has.
    pub id: &'static str,
    /// The first question.
    pub left: &'static str,
    /// The second question.
    pub right: &'static str,
    /// Whether both were generated from one meaning.
    pub is_duplicate: bool,
    /// Whether the pair is for scoring. No training pair has the same two questions.
    pub held_out: bool,
}

/// The synthetic question pairs, always in the same order.
pub fn question_pairs() -> impl Iterator<Item = QuestionPair> {
    let lines = PAIRS.lines().skip(1);
    lines.map(|line| parse(line).expect("each line has five cells"))
}

fn parse(line: &'static str) -> Option<QuestionPair> {
    let mut cells = line.split('\t');
    Some(QuestionPair {
        id: cells.next()?,
        held_out: cells.next()? == "held-out",
        is_duplicate: cells.next()? == "1",
        left: cells.next()?,
        right: cells.next()?,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_splits_are_balanced_and_no_pair_repeats() {
        assert!(PAIRS.len() < 600_000);
        for (held_out, count) in [(false, 5100), (true, 900)] {
            let split: Vec<_> = question_pairs()
                .filter(|pair| pair.held_out == held_out)
                .collect();
            assert_eq!(split.len(), count);
            let duplicates = split.iter().filter(|pair| pair.is_duplicate).count();
            assert!((45..55).contains(&(100 * duplicates / count)));
        }
        let ids: BTreeSet<_> = question_pairs().map(|pair| pair.id).collect();
        let texts: BTreeSet<_> = question_pairs()
            .map(|pair| BTreeSet::from([pair.left, pair.right]))
            .collect();
        assert_eq!((ids.len(), texts.len()), (6000, 6000));
    }

    #[test]
    fn no_threshold_on_word_overlap_does_well() {
        let words = |text: &'static str| {
            text.trim_end_matches('?')
                .split(' ')
                .collect::<BTreeSet<_>>()
        };
        let scored: Vec<_> = question_pairs()
            .map(|pair| {
                let (left, right) = (words(pair.left), words(pair.right));
                (
                    100 * (&left & &right).len() / (&left | &right).len(),
                    pair.is_duplicate,
                )
            })
            .collect();
        for threshold in 0..=100 {
            let right = scored
                .iter()
                .filter(|&&(overlap, label)| (overlap >= threshold) == label);
            assert!(
                (35..65).contains(&(100 * right.count() / scored.len())),
                "{threshold}"
            );
        }
    }
}
