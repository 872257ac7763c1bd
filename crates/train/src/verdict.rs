//! Whether a model has learned, from its scores and the course of its run.

use refrain_report::words::counted;

use crate::records::EpochRecord;
use crate::{Best, Goal, Tally};

/// A model that has removed this share of the plainest baseline's error needs no advice.
const NEARLY_ALL: f64 = 0.9;
/// A held-out loss this many times that of training shows that examples were learned by heart.
const MEMORISED: f64 = 3.0;
/// The held-out loss is still falling if the last third of the run took this share off it.
const STILL_FALLING: f64 = 0.05;
const UNCLEAR: &str = "It is not clear that the model has learned, since";

/// A model's score on examples that it was not trained on.
#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    /// The score's name, as the user reads it.
    pub score: String,
    /// Whether it is an error, whose best is 0. Otherwise its best is 1.
    pub is_error: bool,
    /// Whether it is shown in percent.
    pub is_percent: bool,
    /// The model's score.
    pub value: f64,
    /// Its 95% interval, or NaN where that is not known.
    pub interval: [f64; 2],
    /// What was scored, as in `270 held-out utterances`.
    pub examples: String,
    /// The names and scores of simple rules. The first is one that ignores the input.
    pub baselines: Vec<(String, f64)>,
    /// What the user would get more of, as in `recordings`.
    pub data: String,
    /// What would help more than a longer run, where the data is too little.
    #[doc(hidden)]
    pub shortcut: Option<String>,
    /// What to look at if the model has learned nothing.
    pub check: String,
    /// Why even a good score would prove nothing here, and what to try instead.
    pub doubt: Option<[String; 2]>,
}

/// What a run comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finding {
    /// The model beats its baselines, and has settled.
    Learned,
    /// It beats them, and more epochs would probably help.
    StillImproving,
    /// It beats them, but does far better on its training examples, or did better earlier.
    Overfitted,
    /// It beats a constant answer, but not every simple rule.
    BehindBaseline,
    /// Too few examples were scored to tell it from a constant answer.
    Unclear,
    /// It is no better than a constant answer.
    LearnedNothing,
}

/// Whether a model has learned, and what to try next.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// The conclusion.
    pub finding: Finding,
    /// The scores behind it.
    pub evidence: Evidence,
    /// All of that in sentences: the conclusion, the scores, and the one thing to try.
    pub lines: Vec<String>,
}

/// How the held-out scores went over a run.
pub(crate) struct Course<'a> {
    pub epochs: &'a [EpochRecord],
    pub goal: Option<Goal<'a>>,
    pub kept: &'a Best,
    pub peak: &'a Best,
    /// The epochs that the run was given.
    pub length: usize,
}

impl Course<'_> {
    fn loss(&self, epoch: usize) -> Option<(f64, f64)> {
        let record = self.epochs.iter().find(|record| record.epoch == epoch)?;
        Some((record.train_loss, *record.valid.get(Tally::LOSS)?))
    }

    /// How much worse the kept model scores than that of the best epoch.
    fn decline(&self) -> Option<f64> {
        let (name, sign) = self.goal?.direction();
        Some(sign * (self.kept.valid.get(name)? - self.peak.valid.get(name)?))
    }

    fn has_memorised(&self) -> bool {
        self.loss(self.kept.epoch)
            .is_some_and(|(trained, held_out)| held_out > MEMORISED * trained)
    }

    /// Whether the kept model is among the last, and clearly better than that a third before it.
    fn is_improving(&self) -> bool {
        let validated = |record: &&EpochRecord| record.valid.values().any(|score| !score.is_nan());
        let last = self.epochs.iter().rfind(validated);
        let last = last.map_or(0, |record| record.epoch);
        let losses = self.loss(2 * last / 3).zip(self.loss(self.kept.epoch));
        10 * self.kept.epoch >= 9 * last
            && (last == 1
                || losses.is_some_and(|((_, then), (_, now))| now < (1.0 - STILL_FALLING) * then))
    }
}

impl Evidence {
    /// How far a score is from the best there is.
    fn error(&self, score: f64) -> f64 {
        if self.is_error { score } else { 1.0 - score }
    }

    fn shown(&self, score: f64) -> String {
        match self.is_percent {
            _ if !score.is_finite() => "not defined".into(),
            true => format!("{:.1}%", 100.0 * score),
            false => format!("{score:.3}").replace("-0.000", "0.000"),
        }
    }

    fn sentence(&self) -> String {
        let [low, high] = self.interval.map(|end| self.shown(end));
        let interval = match self.interval.iter().all(|end| end.is_finite()) {
            true => format!(" (95% interval {low} to {high})"),
            false => String::new(),
        };
        let baseline = |(name, score): &(String, f64)| format!("{} for {name}", self.shown(*score));
        let defined = self.baselines.iter().filter(|(_, score)| score.is_finite());
        let baselines = Vec::from_iter(defined.map(baseline)).join(", ");
        let against = if baselines.is_empty() {
            ""
        } else {
            ", against "
        };
        let (score, value, examples) = (&self.score, self.shown(self.value), &self.examples);
        format!("Its {score} is {value}{interval} on {examples}{against}{baselines}.")
    }
}

impl Verdict {
    pub(crate) fn new(evidence: Evidence, course: &Course) -> Self {
        let (data, check, baselines) = (&evidence.data, &evidence.check, &evidence.baselines);
        let error = evidence.error(evidence.value);
        let [one, other] = evidence.interval.map(|end| evidence.error(end));
        let plainest = evidence.error(baselines.first().map_or(f64::NAN, |(_, score)| *score));
        let better = baselines.iter().filter(|(_, score)| {
            evidence.error(*score) < error
                && evidence.shown(*score) != evidence.shown(evidence.value)
        });
        let better = better.min_by(|a, b| evidence.error(a.1).total_cmp(&evidence.error(b.1)));
        let rerun = |epochs: usize| format!("Try a new run with `train.epochs = {epochs}`.");
        let shortcut = |wording: fn(&String) -> String| evidence.shortcut.as_ref().map(wording);
        let longer = shortcut(|own| format!("Try {own}."));
        let longer = longer.unwrap_or_else(|| rerun(course.length.saturating_mul(3)));
        let or = shortcut(|own| format!(", or {own}")).unwrap_or_default();
        let more = format!("Try more {data}{or}.");
        let has_memorised = course.has_memorised();
        let is_improving = course.is_improving() && !has_memorised;
        let longer_or = |advice| if is_improving { longer.clone() } else { advice };
        let has_declined = course.decline().is_some_and(|by| by > (one - other).abs());

        let (finding, conclusion, advice) = if error >= plainest {
            let conclusion = "The model has learned nothing that carries over to new data";
            let also = shortcut(|own| format!(" Then try {own}.")).unwrap_or_default();
            let advice = longer_or(format!("Check {check}.{also}"));
            (Finding::LearnedNothing, conclusion.into(), advice)
        } else if let Some([reason, advice]) = evidence.doubt.clone() {
            (Finding::Unclear, format!("{UNCLEAR} {reason}"), advice)
        } else if error.is_nan() {
            let conclusion = format!("{UNCLEAR} the scored examples are too few or all alike");
            (Finding::Unclear, conclusion, more)
        } else if one.is_nan() || one.max(other) >= plainest {
            let conclusion = format!("{UNCLEAR} its score could be luck");
            (Finding::Unclear, conclusion, longer_or(more))
        } else if let Some((name, _)) = better {
            let conclusion = format!("The model has learned something, but {name} does better");
            let advice = longer_or(format!("Try more {data}, or use {name} instead."));
            (Finding::BehindBaseline, conclusion, advice)
        } else if has_declined && has_memorised {
            let peak = counted(course.peak.epoch, "epoch");
            let conclusion =
                format!("The model has learned, and then overfitted: it was better after {peak}");
            let advice = rerun(course.peak.epoch * course.length / course.kept.epoch);
            (Finding::Overfitted, conclusion, advice)
        } else if error <= (1.0 - NEARLY_ALL) * plainest.min(1.0) {
            let advice = format!("Try it on {data} from another source, which are a harder test.");
            (Finding::Learned, "The model has learned".into(), advice)
        } else if has_memorised {
            let conclusion = "The model has learned, but has overfitted: it does far better on its training data";
            (Finding::Overfitted, conclusion.into(), more)
        } else if is_improving {
            let conclusion = "The model has learned, and is still improving";
            (Finding::StillImproving, conclusion.into(), longer)
        } else {
            let conclusion = "The model has learned, and has stopped improving";
            (Finding::Learned, conclusion.into(), more)
        };
        Self {
            finding,
            lines: vec![format!("{conclusion}."), evidence.sentence(), advice],
            evidence,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run of 30 epochs whose accuracy stands against 50% for a constant and 70% for a rule.
    /// `losses` gives the training and the held-out loss at each share of the run.
    fn verdict(value: f64, margin: f64, losses: fn(f64) -> (f64, f64)) -> Verdict {
        let epochs = Vec::from_iter((1..=30).map(|epoch| {
            let (train_loss, held_out) = losses(epoch as f64 / 30.0);
            EpochRecord {
                epoch,
                train_loss,
                valid: [(Tally::LOSS.into(), held_out)].into(),
                ..EpochRecord::default()
            }
        }));
        let kept = &Best {
            epoch: 30,
            step: 30,
            valid: epochs[29].valid.clone(),
        };
        let evidence = Evidence {
            score: "accuracy".into(),
            is_error: false,
            is_percent: true,
            value,
            interval: [value - margin, value + margin],
            examples: "200 held-out pairs".into(),
            baselines: vec![("a constant".into(), 0.5), ("a rule".into(), 0.7)],
            data: "pairs".into(),
            check: "the labels".into(),
            shortcut: None,
            doubt: None,
        };
        Verdict::new(
            evidence,
            &Course {
                epochs: &epochs,
                goal: None,
                kept,
                peak: kept,
                length: 30,
            },
        )
    }

    #[test]
    fn each_kind_of_run_gets_its_finding_and_its_advice() {
        let [flat, falling, by_heart]: [fn(_) -> _; 3] = [
            |_| (0.5, 0.6),
            |done| (1.0 - done / 2.0, 1.1 - done / 2.0),
            |_| (0.01, 0.9),
        ];
        for (found, finding, advice) in [
            (
                verdict(0.8, 0.05, flat),
                Finding::Learned,
                "Try more pairs.",
            ),
            (
                verdict(0.8, 0.05, falling),
                Finding::StillImproving,
                "Try a new run with `train.epochs = 90`.",
            ),
            (
                verdict(0.8, 0.05, by_heart),
                Finding::Overfitted,
                "Try more pairs.",
            ),
            (
                verdict(0.98, 0.01, by_heart),
                Finding::Learned,
                "Try it on pairs from",
            ),
            (
                verdict(0.6, 0.05, flat),
                Finding::BehindBaseline,
                "Try more pairs, or use a rule",
            ),
            (verdict(0.8, 0.4, flat), Finding::Unclear, "Try more pairs."),
            (
                verdict(f64::NAN, 0.1, flat),
                Finding::Unclear,
                "Try more pairs.",
            ),
            (
                verdict(0.5, 0.05, flat),
                Finding::LearnedNothing,
                "Check the labels.",
            ),
            (
                verdict(0.5, 0.05, falling),
                Finding::LearnedNothing,
                "Try a new run with `train.epochs = 90`.",
            ),
        ] {
            assert!(
                found.finding == finding && found.lines[2].starts_with(advice),
                "{found:?}"
            );
        }
        assert_eq!(
            verdict(0.8, 0.05, flat).lines[1],
            "Its accuracy is 80.0% (95% interval 75.0% to 85.0%) on 200 held-out pairs, against 50.0% for a constant, 70.0% for a rule."
        );
    }
}
