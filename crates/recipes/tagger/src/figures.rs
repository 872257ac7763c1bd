//! Pictures of predictions: their scores, and labels over time.

use refrain_models::Per;
use refrain_report::words::{counted, number};
use refrain_report::{Figure, Page, Timeline};

use crate::sleep::places;
use crate::tables::{of_sleep, score};
use crate::{Metrics, Predictions, TextTable};

/// The recordings that are drawn on a page of its own.
const MOST_DRAWN: usize = 200;
/// A timeline of more classes than this only has levels for those that occur in it.
const MOST_LEVELS: usize = 8;
/// An axis has at most this many ticks.
const TICKS: f64 = 6.0;

pub(crate) fn figure(table: TextTable) -> Figure {
    let header: Vec<&str> = table.rows[0].iter().map(String::as_str).collect();
    let figure = Figure::numbers(&table.title, &header, table.rows[1..].iter().cloned());
    if header.len() > 5 {
        figure.wide()
    } else {
        figure
    }
}

/// Ticks at round values, for an axis from 0 to `length`.
fn ticks(length: f64) -> impl Iterator<Item = f64> {
    let power = 10f64.powf((length / TICKS).log10().floor());
    let apart = [1.0, 2.0, 5.0, 10.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|apart| length / apart <= TICKS)
        .unwrap_or(length);
    (0..TICKS as usize)
        .map(move |tick| tick as f64 * apart)
        .filter(move |&at| at < 0.9 * length)
}

impl Predictions {
    /// The scores, and then up to `most` recordings over time, spread from the best to the worst.
    pub(crate) fn figures(&self, most: usize) -> Vec<Figure> {
        let has_labels = !self.recordings.labels.is_empty();
        let tables = if has_labels {
            let evaluation = self.evaluation();
            [evaluation.pooled_tables(), evaluation.recording_tables()].concat()
        } else {
            let name = |recording: usize| self.recordings.dataset.sites[recording].name.clone();
            let nights: Vec<_> = self
                .by_recording
                .keys()
                .filter_map(|&recording| Some((name(recording), self.sleep_of(recording)?.1)))
                .collect();
            Vec::from_iter(of_sleep(
                nights.iter().map(|(name, night)| (name.clone(), night)),
            ))
        };
        let mut figures: Vec<Figure> = tables.into_iter().map(figure).collect();
        if self.per == Per::Sequence {
            figures.push(self.verdicts(most * 10));
            return figures;
        }
        let scores = |&recording: &usize| {
            (
                recording,
                Metrics::new(&self.recordings.names, self.pairs(recording)),
            )
        };
        let mut drawn: Vec<_> = self.by_recording.keys().map(scores).collect();
        if drawn.len() > most {
            figures.push(
                Figure::text(
                    "",
                    &[format!(
                        "{most} of the {} are drawn.",
                        counted(drawn.len(), "recording")
                    )],
                )
                .wide(),
            );
            drawn.sort_by(|one, other| other.1.accuracy.total_cmp(&one.1.accuracy));
            drawn = (0..most)
                .map(|rank| drawn[rank * (drawn.len() - 1) / (most - 1)].clone())
                .collect();
        }
        figures.extend(
            drawn
                .iter()
                .map(|(recording, metrics)| self.hypnogram(*recording, metrics)),
        );
        figures
    }

    /// Recordings with one label each: the wrong ones first, and among them the most confident.
    fn verdicts(&self, most: usize) -> Figure {
        let (names, sites) = (&self.recordings.names, &self.recordings.dataset.sites);
        let verdict = |(&recording, predicted): (&usize, &crate::predictions::Predicted)| {
            let (scored, label) = (self.scored(recording, 0), predicted.labels[0]);
            let confidence = predicted.of(0)[label];
            let own = scored.map_or("-", |class| &names[class]);
            (
                scored.is_none_or(|scored| scored == label),
                confidence,
                vec![
                    sites[recording].name.clone(),
                    own.to_owned(),
                    names[label].clone(),
                    score(confidence.into()),
                ],
            )
        };
        let mut all: Vec<_> = self.by_recording.iter().map(verdict).collect();
        all.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
        let note = format!(
            "{} of {}, with the wrong ones first.",
            all.len().min(most),
            counted(all.len(), "recording")
        );
        Figure::numbers(
            "Recordings",
            &["", "scored", "predicted", "confidence"],
            all.into_iter().take(most).map(|(.., row)| row),
        )
        .note(&note)
    }

    fn hypnogram(&self, recording: usize, metrics: &Metrics) -> Figure {
        let site = &self.recordings.dataset.sites[recording];
        let names = &self.recordings.names;
        let predicted = &self.by_recording[&recording];
        let occurs =
            |class: usize| metrics.classes[class].1.count > 0 || predicted.labels.contains(&class);
        let mut order: Vec<usize> = (0..names.len())
            .filter(|&class| names.len() <= MOST_LEVELS || occurs(class))
            .collect();
        // A hypnogram has wake at the top, and REM below it.
        order.sort_by_key(|&class| {
            let is = |usual: [&str; 2]| {
                usual
                    .iter()
                    .any(|name| names[class].eq_ignore_ascii_case(name))
            };
            (
                !self
                    .sleep
                    .map_or(is(["wake", "w"]), |rules| rules.wake == class),
                !is(["rem", "r"]),
            )
        });
        let level = |class: usize| order.iter().position(|&own| own == class);

        let places = places(site);
        let mut timeline = Timeline::new(
            &Vec::from_iter(order.iter().map(|&class| &names[class])),
            &places,
        );
        let mut title = site.name.clone();
        if metrics.count > 0 {
            timeline = timeline.track("Scored", |step| level(self.scored(recording, step)?));
            title += &format!(
                ": accuracy {}, kappa {}",
                score(metrics.accuracy),
                score(metrics.kappa)
            );
        }
        timeline = timeline
            .track("Predicted", |step| level(predicted.labels[step]))
            .confidence(|step| predicted.of(step)[predicted.labels[step]]);
        let (scale, unit) = self
            .sleep
            .map_or((1.0, ""), |rules| (rules.step_seconds / 3600.0, " h"));
        let length = scale * (places[places.len() - 1] + 1) as f64;
        let timeline = ticks(length).fold(timeline, |timeline, at| {
            timeline.tick(at / length, &format!("{}{unit}", number(at)))
        });
        let note = format!(
            "{} from the first row. Grey is unscored, or a gap.",
            if self.sleep.is_some() {
                "Hours"
            } else {
                "Steps"
            }
        );
        Figure::timeline(&title, &timeline).note(&note).wide()
    }

    pub(crate) fn page(&self, title: &str, first: Option<Figure>) -> String {
        let status = format!(
            "{} from {}.",
            counted(self.by_recording.len(), "recording"),
            self.recordings.dataset.name
        );
        Page::new(title, &status)
            .section("Results", first.into_iter().chain(self.figures(MOST_DRAWN)))
            .html()
    }

    /// An HTML page with the scores, the sleep and each recording's labels over time.
    pub fn report(&self) -> String {
        self.page("Predicted labels", None)
    }
}
