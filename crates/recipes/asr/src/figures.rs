//! The report's pictures of a speech model.

use std::cmp::Reverse;

use refrain_audio::{FeatureKind, Normalization};
use refrain_decode::Word;
use refrain_recipes_core::Result;
use refrain_report::words::{counted, number};
use refrain_report::{Figure, Heatmap};

use crate::Errors;
use crate::examples::Examples;
use crate::transcriber::text_of;

const WORST_LISTED: usize = 10;

/// What the model makes of a held-out entry.
pub(crate) struct Heard {
    /// Its position among those entries.
    pub index: usize,
    pub words: Vec<Word>,
    pub errors: Errors,
}

/// The median and the worst of the held-out utterances as spectrograms, and a list of the worst.
pub(crate) fn draw(mut all: Vec<Heard>, examples: &Examples) -> Result<Vec<Figure>> {
    let badness = |errors: &Errors| (errors.words.errors(), errors.characters.errors());
    all.sort_by_key(|heard| Reverse(badness(&heard.errors)));
    let wrong = &all[..all.partition_point(|heard| heard.errors.words.errors() > 0)];

    let mut figures = Vec::new();
    if let Some(heard) = all.get(all.len() / 2) {
        figures.push(spectrogram("A typical utterance", heard, examples)?);
    }
    if let Some(heard) = wrong.first() {
        figures.push(spectrogram("The worst utterance", heard, examples)?);
    }
    let rows = wrong.iter().take(WORST_LISTED).map(|heard| {
        let (entry, words) = (&examples.valid[heard.index], heard.errors.words);
        let id = entry.utterance.id.clone();
        let count = format!("{} of {}", words.errors(), words.reference_length);
        vec![id, entry.text().into(), text_of(&heard.words), count]
    });
    let header: &[&str] = match wrong {
        [] => &[],
        _ => &["Utterance", "Said", "Heard", "Wrong words"],
    };
    let total = counted(all.len(), "utterance");
    let note = format!("With errors: {} of {total} held out.", wrong.len());
    let table = Figure::table("The worst utterances", header, rows);
    figures.push(table.note(&note).wide());
    Ok(figures)
}

fn spectrogram(title: &str, heard: &Heard, examples: &Examples) -> Result<Figure> {
    let front_end = &examples.recognizer.description.front_end;
    let entry = &examples.valid[heard.index];
    let features = &front_end.features;
    let width = front_end.raw_width;
    let frames = examples.held_out(heard.index)?;
    let values = Vec::from_iter(frames.rows().flat_map(|row| &row[..width]).copied());
    let seconds = frames.frames() as f64 * features.frame_seconds();
    let mut heatmap = Heatmap::new(&values, width, &format!("{} s", number(seconds)));
    for word in &heard.words {
        let place = (word.first_frame * front_end.stack) as f64 / frames.frames() as f64;
        heatmap = heatmap.mark(place, &word.text);
    }
    let kind = match features.kind {
        FeatureKind::Fbank if front_end.takes_audio => "Log-mel energies",
        FeatureKind::Mfcc if front_end.takes_audio => "Cepstra",
        _ => "Features",
    };
    let scale = match features.normalization {
        Normalization::None => "",
        _ => ", normalised",
    };
    let legend = format!("{kind}{scale}. Each word stands where the model gave it.");
    let figure = Figure::heatmap(&format!("{title}: {}", entry.utterance.id), &heatmap)
        .note(&format!("Said: {}", entry.text()))
        .note(&format!("Heard: {}", text_of(&heard.words)));
    Ok(figure.note(&legend).wide())
}
