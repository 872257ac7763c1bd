//! The report's pictures of a model of pairs.

use refrain_report::words::{counted, number};
use refrain_report::{Chart, Figure};
use refrain_text::files::Pair;

use crate::ranking::Ranking;

/// Of each kind of mistake.
const MISTAKES_LISTED: usize = 5;
const LONGEST_QUOTED: usize = 300;

/// `scored` has the probability and the label of each held-out pair.
pub(crate) fn draw<'a>(
    pairs: impl Iterator<Item = &'a Pair>,
    scored: &[(f64, bool)],
    threshold: f64,
) -> Vec<Figure> {
    let ranking = Ranking::new(scored.iter().copied());
    let diagonal = [(0.0, 0.0), (1.0, 1.0)];
    let chosen = ranking.decide(threshold);
    let curve = Chart::new("recall")
        .line("precision", ranking.precision_recall())
        .line("at the threshold", [(chosen.recall, chosen.precision)]);
    let calibration = Chart::new("probability")
        .line("share of duplicates", ranking.calibration())
        .line("ideal", diagonal);
    let mut figures = vec![
        Figure::chart("Precision and recall", &curve)
            .note(&format!("The threshold is {}.", number(threshold))),
        Figure::chart("Calibration", &calibration),
    ];

    let mut mistakes: Vec<_> = pairs
        .zip(scored)
        .filter(|(_, (probability, label))| (*probability >= threshold) != *label)
        .collect();
    mistakes.sort_by(|(_, a), (_, b)| (b.0 - threshold).abs().total_cmp(&(a.0 - threshold).abs()));
    for (label, title) in [
        (false, "The most confident mistakes: taken for duplicates"),
        (
            true,
            "The most confident mistakes: duplicates that were missed",
        ),
    ] {
        let own = mistakes.iter().filter(|(_, scored)| scored.1 == label);
        let row = |(pair, (probability, _)): &(&Pair, &(f64, bool))| {
            vec![
                quoted(&pair.left),
                quoted(&pair.right),
                format!("{probability:.3}"),
                pair.id.clone(),
            ]
        };
        let rows: Vec<_> = own.clone().take(MISTAKES_LISTED).map(row).collect();
        let header: &[&str] = if rows.is_empty() {
            &[]
        } else {
            &["Question", "Other question", "Probability", "Id"]
        };
        figures.push(
            Figure::table(title, header, rows)
                .note(&format!(
                    "{} of {} held out.",
                    own.count(),
                    counted(scored.len(), "pair")
                ))
                .wide(),
        );
    }
    figures
}

fn quoted(text: &str) -> String {
    text.char_indices()
        .nth(LONGEST_QUOTED)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
