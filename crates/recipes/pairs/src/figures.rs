//! The report's pictures of a model of pairs.

use refrain_report::words::{counted, number};
use refrain_report::{Chart, Figure};
use refrain_text::files::Pair;

use crate::evaluation::Trial;
use crate::labels::Labels;
use crate::ranking::Ranking;

/// Of each kind of mistake.
const MISTAKES_LISTED: usize = 5;
const LONGEST_QUOTED: usize = 300;

/// `scored` has the probability and the label of each held-out pair.
pub(crate) fn draw(pairs: &[Pair], scored: &[(f64, bool)], threshold: f64) -> Vec<Figure> {
    let ranking = Ranking::new(scored.iter().copied());
    let diagonal = [(0.0, 0.0), (1.0, 1.0)];
    let chosen = ranking.decide(threshold);
    let curve = Chart::new("recall")
        .line("precision", ranking.precision_recall())
        .line("at the threshold", [(chosen.recall, chosen.precision)]);
    let calibration = Chart::new("probability")
        .line("share of duplicates", ranking.calibration())
        .line("ideal", diagonal);
    let note = format!("The threshold is {}.", number(threshold));
    let curve = Figure::chart("Precision and recall", &curve).note(&note);
    let mut figures = vec![curve, Figure::chart("Calibration", &calibration)];

    let mut mistakes = Vec::from_iter(pairs.iter().zip(scored));
    mistakes.retain(|(_, (probability, label))| (*probability >= threshold) != *label);
    mistakes.sort_by(|(_, a), (_, b)| (b.0 - threshold).abs().total_cmp(&(a.0 - threshold).abs()));
    let kinds = ["taken for duplicates", "duplicates that were missed"];
    for (label, kind) in [false, true].into_iter().zip(kinds) {
        let own = mistakes.iter().filter(|(_, scored)| scored.1 == label);
        let row = |(pair, (probability, _)): &(&Pair, &(f64, bool))| {
            let (left, right) = (quoted(&pair.left), quoted(&pair.right));
            vec![left, right, format!("{probability:.3}"), pair.id.clone()]
        };
        let rows: Vec<_> = own.clone().take(MISTAKES_LISTED).map(row).collect();
        let header: &[&str] = match rows.len() {
            0 => &[],
            _ => &["Question", "Other question", "Probability", "Id"],
        };
        let title = format!("The most confident mistakes: {kind}");
        let total = counted(scored.len(), "pair");
        let note = format!("{} of {total} held out.", own.count());
        figures.push(Figure::table(&title, header, rows).note(&note).wide());
    }
    figures
}

/// The held-out pairs whose score is furthest off, or some whose class is wrong.
pub(crate) fn furthest(pairs: &[Pair], trials: &[Trial], labels: &Labels) -> Figure {
    let mut wrong = Vec::from_iter(pairs.iter().zip(trials));
    wrong.retain(|(_, own)| own.model != own.truth);
    let off = |own: &Trial| (own.model - own.truth).abs();
    wrong.sort_by(|a, b| off(b.1).total_cmp(&off(a.1)));
    let shown = |value: f64| match labels {
        Labels::Classes(names) => names[value as usize].clone(),
        _ => number(value),
    };
    let row = |(pair, own): &(&Pair, &Trial)| {
        let (left, right) = (quoted(&pair.left), quoted(&pair.right));
        let (truth, said) = (shown(own.truth), shown(own.model));
        vec![left, right, truth, said, pair.id.clone()]
    };
    let header = ["Text", "Other text", "Label", "Model", "Id"];
    let rows = wrong.iter().take(2 * MISTAKES_LISTED).map(row);
    Figure::table("Mistakes", &header, rows).wide()
}

fn quoted(text: &str) -> String {
    text.char_indices()
        .nth(LONGEST_QUOTED)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
