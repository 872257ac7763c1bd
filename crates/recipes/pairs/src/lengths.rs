//! The questions that a model cannot read whole.

use refrain_report::words::counted;
use refrain_train::Progress;

use crate::description::Description;
use crate::tokens::Tokens;

/// As this much of a pair is tokens that an encoder lacks and the other text too, its probability falls to 0.
pub(crate) const UNREAD: [f64; 2] = [0.15, 0.4];

/// Counts the questions that a model does not see whole.
#[derive(Default)]
pub(crate) struct Lengths {
    cut: usize,
    empty: usize,
    /// Those of which an encoder knows too few tokens.
    unread: usize,
}

impl Lengths {
    pub fn add<'a>(&mut self, texts: impl IntoIterator<Item = &'a Tokens>, model: &Description) {
        let (tokenizer, has_encoder) = (&model.tokenizer, model.encoder.is_some());
        for Tokens { ids, .. } in texts {
            let unknown = ids.iter().filter(|&&id| tokenizer.is_unknown(id)).count() as f64;
            self.unread += usize::from(has_encoder && unknown > UNREAD[0] * ids.len() as f64);
            self.cut += usize::from(ids.len() > model.network.max_tokens);
            self.empty += usize::from(ids.is_empty());
        }
    }

    pub fn report(&self, model: &Description, progress: &dyn Progress) {
        if self.cut > 0 {
            let count = counted(self.cut, "long question");
            let limit = counted(model.network.max_tokens, "token");
            progress.note(&format!("cut {count} to {limit}"));
        }
        if self.unread > 0 {
            let count = counted(self.unread, "question");
            progress.warn(&format!("the encoder lacks many tokens of {count}, which it can match only where those are the same; for other scripts, train with a multilingual encoder"));
        }
        if self.empty > 0 {
            let count = counted(self.empty, "question");
            progress.note(&format!("kept {count} without any token"));
        }
    }
}
