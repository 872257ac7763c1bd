//! Pictures of predictions: their scores, and labels over time.

use refrain_models::Per;
use refrain_report::words::{counted, number};
use refrain_report::{Figure, Page, Timeline};

use crate::predictions::Predicted;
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
    let is_wide = header.len() > 5;
    if is_wide { figure.wide() } else { figure }
}

/// Ticks at round values, for an axis from 0 to `length`.
fn ticks(length: f64) -> impl Iterator<Item = f64> {
    let power = 10f64.powf((length / TICKS).log10().floor());
    let round = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power);
    let apart = round.into_iter().find(|apart| length / apart <= TICKS);
    let apart = apart.unwrap_or(length);
    let all = (0..TICKS as usize).map(move |tick| tick as f64 * apart);
    all.filter(move |&at| at < 0.9 * length)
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
            let night = |&recording: &usize| Some((name(recording), self.sleep_of(recording)?.1));
            Vec::from_iter(of_sleep(self.by_recording.keys().filter_map(night)))
        };
        let mut figures: Vec<Figure> = tables.into_iter().map(figure).collect();
        if self.per == Per::Sequence {
            figures.push(self.verdicts(most * 10));
            return figures;
        }
        let names = &self.recordings.names;
        let scores = |&recording: &usize| (recording, Metrics::new(names, self.pairs(recording)));
        let mut drawn: Vec<_> = self.by_recording.keys().map(scores).collect();
        if drawn.len() > most {
            let all = counted(drawn.len(), "recording");
            figures.push(Figure::text("", &[format!("{most} of the {all} are drawn.")]).wide());
            drawn.sort_by(|one, other| other.1.accuracy.total_cmp(&one.1.accuracy));
            let spaced = |rank: usize| drawn[rank * (drawn.len() - 1) / (most - 1)].clone();
            drawn = (0..most).map(spaced).collect();
        }
        for (recording, metrics) in &drawn {
            figures.push(self.hypnogram(*recording, metrics));
        }
        figures
    }

    /// Recordings with one label each: the wrong ones first, and among them the most confident.
    fn verdicts(&self, most: usize) -> Figure {
        let (names, sites) = (&self.recordings.names, &self.recordings.dataset.sites);
        let verdict = |(&recording, predicted): (&usize, &Predicted)| {
            let (scored, label) = (self.scored(recording, 0), predicted.labels[0]);
            let confidence = predicted.of(0)[label];
            let own = scored.map_or("-", |class| &names[class]);
            let (name, shown) = (&sites[recording].name, score(confidence.into()));
            let row = Vec::from([name, own, &names[label], &shown].map(str::to_owned));
            (scored.is_none_or(|scored| scored == label), confidence, row)
        };
        let mut all: Vec<_> = self.by_recording.iter().map(verdict).collect();
        all.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.total_cmp(&one.1)));
        let (shown, total) = (all.len().min(most), counted(all.len(), "recording"));
        let note = format!("{shown} of {total}, with the wrong ones first.");
        let rows = all.into_iter().take(most).map(|(.., row)| row);
        let header = ["", "scored", "predicted", "confidence"];
        Figure::numbers("Recordings", &header, rows).note(&note)
    }

    fn hypnogram(&self, recording: usize, metrics: &Metrics) -> Figure {
        let site = &self.recordings.dataset.sites[recording];
        let names = &self.recordings.names;
        let predicted = &self.by_recording[&recording];
        let occurs =
            |class: usize| metrics.classes[class].1.count > 0 || predicted.labels.contains(&class);
        let has_level = |&class: &usize| names.len() <= MOST_LEVELS || occurs(class);
        let mut order = Vec::from_iter((0..names.len()).filter(has_level));
        // A hypnogram has wake at the top, and REM below it.
        order.sort_by_key(|&class| {
            let is = |usual: &str| names[class].eq_ignore_ascii_case(usual);
            let is_wake = match self.sleep {
                Some(rules) => rules.wake == class,
                None => is("wake") || is("w"),
            };
            (!is_wake, !(is("rem") || is("r")))
        });
        let level = |class: usize| order.iter().position(|&own| own == class);

        let places = places(site);
        let levels = Vec::from_iter(order.iter().map(|&class| &names[class]));
        let mut timeline = Timeline::new(&levels, &places);
        let mut title = site.name.clone();
        if metrics.count > 0 {
            timeline = timeline.track("Scored", |step| level(self.scored(recording, step)?));
            let (accuracy, kappa) = (score(metrics.accuracy), score(metrics.kappa));
            title += &format!(": accuracy {accuracy}, kappa {kappa}");
        }
        timeline = timeline
            .track("Predicted", |step| level(predicted.labels[step]))
            .confidence(|step| predicted.of(step)[predicted.labels[step]]);
        let (scale, unit, units) = match self.sleep {
            Some(rules) => (rules.step_seconds / 3600.0, " h", "Hours"),
            None => (1.0, "", "Steps"),
        };
        let length = scale * (places[places.len() - 1] + 1) as f64;
        for at in ticks(length) {
            timeline = timeline.tick(at / length, &format!("{}{unit}", number(at)));
        }
        let note = format!("{units} from the first row. Grey is unscored, or a gap.");
        Figure::timeline(&title, &timeline).note(&note).wide()
    }

    pub(crate) fn page(&self, title: &str, first: Option<Figure>) -> String {
        let recordings = counted(self.by_recording.len(), "recording");
        let status = format!("{recordings} from {}.", self.recordings.dataset.name);
        let figures = first.into_iter().chain(self.figures(MOST_DRAWN));
        Page::new(title, &status).section("Results", figures).html()
    }

    /// An HTML page with the scores, the sleep and each recording's labels over time.
    pub fn report(&self) -> String {
        self.page("Predicted labels", None)
    }
}
