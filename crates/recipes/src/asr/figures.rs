//! The report's pictures of a speech model.

use anyhow::Result;
use refrain_audio::{FeatureKind, Normalization};
use refrain_decode::Token;
use refrain_report::words::{counted, number};
use refrain_report::{Figure, Heatmap};

use super::Units;
use super::recogniser::{Evaluation, Recogniser, inference_batches};
use super::task::ValidationExample;

const WORST_LISTED: usize = 10;

struct Heard<'a> {
    example: &'a ValidationExample,
    tokens: Vec<Token>,
    text: String,
    errors: Evaluation,
}

/// The median and the worst of the held-out utterances as spectrograms, and a list of the worst.
pub(super) fn draw(recogniser: &Recogniser, valid: &[ValidationExample]) -> Result<Vec<Figure>> {
    let mut all = Vec::new();
    for batch in inference_batches(valid.iter().map(|example| &example.frames)) {
        let examples = batch.iter().map(|&index| &valid[index]);
        let logits = recogniser.logits(examples.clone().map(|example| &example.frames))?;
        for (example, tokens) in examples.zip(recogniser.tokens(&logits)?) {
            let (text, mut errors) = (recogniser.text(&tokens), Evaluation::default());
            errors.add(&example.text, &text);
            all.push(Heard {
                example,
                tokens,
                text,
                errors,
            });
        }
    }
    all.sort_by_key(|heard| {
        std::cmp::Reverse((
            heard.errors.words.errors(),
            heard.errors.characters.errors(),
        ))
    });
    let wrong = &all[..all.partition_point(|heard| heard.errors.words.errors() > 0)];

    let mut figures = Vec::new();
    figures.extend(
        all.get(all.len() / 2)
            .map(|heard| spectrogram("A typical utterance", heard, recogniser)),
    );
    figures.extend(
        wrong
            .first()
            .map(|heard| spectrogram("The worst utterance", heard, recogniser)),
    );
    let rows = wrong.iter().take(WORST_LISTED).map(
        |Heard {
             example,
             text,
             errors,
             ..
         }| {
            let count = format!(
                "{} of {}",
                errors.words.errors(),
                errors.words.reference_length
            );
            vec![
                example.id.clone(),
                example.text.clone(),
                text.clone(),
                count,
            ]
        },
    );
    let header: &[&str] = if wrong.is_empty() {
        &[]
    } else {
        &["Utterance", "Said", "Heard", "Wrong words"]
    };
    let note = format!(
        "With errors: {} of {} held out.",
        wrong.len(),
        counted(all.len(), "utterance")
    );
    figures.push(
        Figure::table("The worst utterances", header, rows)
            .note(&note)
            .wide(),
    );
    Ok(figures)
}

fn spectrogram(title: &str, heard: &Heard, recogniser: &Recogniser) -> Figure {
    let (front_end, frames) = (&recogniser.description.front_end, &heard.example.frames);
    let (features, width) = (&front_end.features, front_end.features.raw_width());
    let values: Vec<f32> = frames
        .rows()
        .flat_map(|row| &row[..width])
        .copied()
        .collect();
    let seconds = frames.frames() as f64 * features.frame_seconds();
    let mut heatmap = Heatmap::new(&values, width, &format!("{} s", number(seconds)));
    let is_break = |token: &Token| recogniser.text(&[*token]).is_empty();
    let words: Vec<&[Token]> = match recogniser.description.vocabulary.units() {
        Units::Words => heard.tokens.chunks(1).collect(),
        Units::Chars => heard
            .tokens
            .split(is_break)
            .filter(|word| !word.is_empty())
            .collect(),
    };
    for word in words {
        let at = (word[0].first_frame * front_end.stack) as f64 / frames.frames() as f64;
        heatmap = heatmap.mark(at, &recogniser.text(word));
    }
    let kind = if features.kind == FeatureKind::Fbank {
        "Log-mel energies"
    } else {
        "Cepstra"
    };
    let scale = if features.normalization == Normalization::None {
        ""
    } else {
        ", normalised"
    };
    Figure::heatmap(&format!("{title}: {}", heard.example.id), &heatmap)
        .note(&format!("Said: {}", heard.example.text))
        .note(&format!("Heard: {}", heard.text))
        .note(&format!(
            "{kind}{scale}. Each word stands where the model gave it."
        ))
        .wide()
}
