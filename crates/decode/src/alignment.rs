//! Forced alignment: the best CTC path that spells a given transcript.

use crate::greedy::check;
use crate::{Error, Token};

/// The most frames × states, each of which takes a byte.
const MOST_CELLS: usize = 1 << 30;

/// The frames of each class of `target`, in row-major `[frames, classes]` log-probabilities.
pub fn align(
    scores: &[f32],
    classes: usize,
    blank: usize,
    target: &[usize],
) -> Result<Vec<Token>, Error> {
    check(scores, classes, blank, 0)?;
    // Even states are the blanks around the symbols.
    let (frames, states) = (scores.len() / classes, 2 * target.len() + 1);
    if let Some(class) = target.iter().find(|&&own| own >= classes || own == blank) {
        return Err(Error::Alignment(format!("class {class} is not a symbol")));
    }
    if frames.saturating_mul(states) > MOST_CELLS {
        let cause = "it is too long to align in one piece; divide it into segments";
        return Err(Error::Alignment(cause.into()));
    }
    let class_of = |state: usize| match state % 2 {
        0 => blank,
        _ => target[state / 2],
    };
    let (mut best, mut moves) = (vec![f64::NEG_INFINITY; states], vec![0u8; frames * states]);
    best[0] = 0.0;
    let rows = scores.chunks_exact(classes);
    for (row, moves) in rows.zip(moves.chunks_exact_mut(states)) {
        for state in (0..states).rev() {
            let may_skip = state > 2 && class_of(state) != class_of(state - 2);
            let reach = if may_skip { 2 } else { state.min(1) };
            let better = |from: usize, own: usize| if best[own] > best[from] { own } else { from };
            let from = (state - reach..state).rev().fold(state, better);
            best[state] = best[from] + f64::from(row[class_of(state)]);
            moves[state] = (state - from) as u8;
        }
    }
    let ends_in_symbol = states > 1 && best[states - 2] > best[states - 1];
    let mut state = states - 1 - usize::from(ends_in_symbol);
    if best[state] == f64::NEG_INFINITY {
        return Err(Error::Alignment(format!(
            "its {frames} steps are too few for the {} symbols of its transcript",
            target.len()
        )));
    }
    let mut tokens = Vec::from_iter(target.iter().map(|&class| Token::at(class, 0)));
    for frame in (0..frames).rev() {
        if !state.is_multiple_of(2) {
            let token = &mut tokens[state / 2];
            (token.first_frame, token.last_frame) = (frame, token.last_frame.max(frame));
        }
        state -= usize::from(moves[frame * states + state]);
    }
    Ok(tokens)
}
