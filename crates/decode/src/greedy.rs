//! Best-path decoding of CTC scores.

use crate::Error;

/// A decoded class and the frames that emitted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    /// The class index, never the blank.
    pub class: usize,
    /// The first frame of its run.
    pub first_frame: usize,
    /// The last frame of its run, inclusive.
    pub last_frame: usize,
}

impl Token {
    /// A run of one frame.
    pub(crate) fn at(class: usize, frame: usize) -> Self {
        Self {
            class,
            first_frame: frame,
            last_frame: frame,
        }
    }
}

/// Takes the best class of each frame, merges runs and drops blanks.
///
/// `scores` is row-major `[frames, classes]`. Logits, probabilities and log-probabilities give the
/// same result. Of equal scores, the lowest class wins.
pub fn greedy(scores: &[f32], classes: usize, blank: usize) -> Result<Vec<Token>, Error> {
    check(scores, classes, blank, 0)?;
    let mut tokens: Vec<Token> = Vec::new();
    for (frame, row) in scores.chunks_exact(classes).enumerate() {
        let class = best_class(row);
        match tokens.last_mut() {
            _ if class == blank => {}
            Some(token) if token.class == class && token.last_frame + 1 == frame => {
                token.last_frame = frame;
            }
            _ => tokens.push(Token::at(class, frame)),
        }
    }
    Ok(tokens)
}

/// `first` is the number of the first frame of `scores`.
pub(crate) fn check(
    scores: &[f32],
    classes: usize,
    blank: usize,
    first: usize,
) -> Result<(), Error> {
    if blank >= classes {
        return Err(Error::Blank { blank, classes });
    }
    if !scores.len().is_multiple_of(classes) {
        let scores = scores.len();
        return Err(Error::Shape { scores, classes });
    }
    let index = scores.iter().position(|score| score.is_nan());
    let frame = index.map(|index| first + index / classes);
    frame.map_or(Ok(()), |frame| Err(Error::NotANumber { frame }))
}

pub(crate) fn best_class(row: &[f32]) -> usize {
    let better = |best: usize, class: usize| if row[class] > row[best] { class } else { best };
    (0..row.len()).fold(0, better)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(path: &[usize], blank: usize) -> Vec<(usize, usize, usize)> {
        let mut scores = vec![f32::NEG_INFINITY; path.len() * 3];
        for (frame, class) in path.iter().enumerate() {
            scores[frame * 3 + class] = -1.0;
        }
        let tokens = greedy(&scores, 3, blank).unwrap();
        tokens
            .iter()
            .map(|token| (token.class, token.first_frame, token.last_frame))
            .collect()
    }

    #[test]
    fn runs_merge_unless_a_blank_parts_them() {
        let path = [0, 1, 1, 0, 1, 2, 2];
        assert_eq!(decode(&path, 0), [(1, 1, 2), (1, 4, 4), (2, 5, 6)]);
        assert_eq!(
            decode(&path, 2),
            [(0, 0, 0), (1, 1, 2), (0, 3, 3), (1, 4, 4)]
        );
        assert_eq!(decode(&[0, 0], 0), []);
        assert_eq!(decode(&[], 0), []);
    }

    #[test]
    fn the_lowest_class_wins_a_tie() {
        assert_eq!(greedy(&[0.0, 1.0, 1.0], 3, 0).unwrap()[0].class, 1);
    }

    #[test]
    fn bad_scores_are_errors() {
        assert_eq!(
            greedy(&[], 0, 0),
            Err(Error::Blank {
                blank: 0,
                classes: 0
            })
        );
        assert_eq!(
            greedy(&[0.0; 3], 2, 0),
            Err(Error::Shape {
                scores: 3,
                classes: 2
            })
        );
        assert_eq!(
            greedy(&[0.0, 1.0, 1.0, f32::NAN], 2, 0),
            Err(Error::NotANumber { frame: 1 })
        );
    }
}
