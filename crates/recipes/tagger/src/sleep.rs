//! The figures by which a night's sleep is reported.

use refrain_dataset::names::{likeness, quoted};
use refrain_dataset::{Dataset, GAP, Interval, Site};
use refrain_models::Per;
use refrain_recipes_core::{Result, ensure_settings};
use refrain_report::words::number;
use refrain_train::Progress;
use serde::Serialize;

use crate::SleepSettings;
use crate::labels::Classes;
use crate::metrics::as_object;

/// A gap counts as this many steps at most, so that their sums stay exact.
const LONGEST_GAP: f64 = 1e9;
/// What scorers write, without spaces, for artefact.
const ARTEFACT: &[&str] = &["art", "artefact", "artefacts", "artifact", "artifacts"];
/// For movement.
const MOVEMENT: &[&str] = &["m", "mt", "mov", "move", "mvt", "movement", "movementtime"];
/// For steps whose stage they could not tell.
const UNKNOWN: &[&str] = &["?", "u", "unk", "unknown", "undefined"];
/// For those that they have not scored.
const UNSCORED: &[&str] = &["uns", "unscored", "unscorable", "ns", "notscored"];

/// One night, in minutes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sleep {
    /// From the start of the first step to the end of the last, with any gaps.
    pub recording: f64,
    /// In all stages but wake.
    pub total_sleep: f64,
    /// That, as a share of the recording.
    pub efficiency: f64,
    /// Before the first step of sleep, if there is one.
    pub onset_latency: Option<f64>,
    /// Awake after that step, to the end of the recording.
    pub wake_after_onset: Option<f64>,
    /// In gaps, in steps without a label, and in those of artefact or movement.
    pub unscored: f64,
    /// In each stage.
    #[serde(serialize_with = "as_object")]
    pub stages: Vec<(String, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SleepRules {
    pub wake: usize,
    pub step_seconds: f64,
}

/// The time from one step to the next. Where times are rounded, the mean of those that have no
/// gap is nearer to it than any one of them.
fn step_length(site: &Site) -> Option<f64> {
    let usual = Interval::usual(site.differences(), false)?.length();
    let is_step = |&difference: &f64| difference > 0.0 && difference < GAP * usual;
    let steps = Vec::from_iter(site.differences().filter(is_step));
    Some(steps.iter().sum::<f64>() / steps.len() as f64)
}

/// For each row of a recording, the steps before it, with those that its gaps would have had.
pub(crate) fn places(site: &Site) -> Vec<usize> {
    let (length, mut place) = (step_length(site).unwrap_or(1.0), 0);
    let later = site.differences().map(|difference| {
        place += ((difference / length).round().min(LONGEST_GAP) as usize).max(1);
        place
    });
    [0].into_iter().chain(later).collect()
}

impl SleepRules {
    pub fn new(settings: &SleepSettings, classes: &Classes, per: Per) -> Result<Option<Self>> {
        ensure_settings!(
            settings.wake.is_some() == settings.step_seconds.is_some(),
            "the figures of a night's sleep need both `sleep.wake` and `sleep.step_seconds`"
        );
        let (Some(wake), Some(step_seconds)) = (&settings.wake, settings.step_seconds) else {
            return Ok(None);
        };
        ensure_settings!(
            per == Per::Step,
            "`sleep.wake` needs a label for each step, so it does not go with `model.per = sequence`"
        );
        ensure_settings!(
            (1e-6..=86_400.0).contains(&step_seconds),
            "`sleep.step_seconds` is {step_seconds}, but must be above 0 and at most a day"
        );
        Ok(Some(Self {
            wake: classes.named("`sleep.wake`", wake)?,
            step_seconds,
        }))
    }

    /// For each of the classes `names`, whether it is wake or a stage of sleep.
    pub fn stages(self, names: &[String]) -> Vec<bool> {
        let names = Vec::from_iter(names.iter().map(|name| likeness(name).replace(' ', "")));
        // Some hypnograms count the depth of sleep downwards, and some count six stages from 1.
        let is_downwards = names.iter().any(|name| name == "-3");
        let lowest = if is_downwards { -4 } else { 0 };
        let no_stage = [ARTEFACT, MOVEMENT, UNKNOWN, UNSCORED].concat();
        let highest = if names[self.wake] == "1" { 6 } else { 5 };
        let is_stage = |name: &String| match name.parse::<i64>() {
            Ok(code) => {
                code >= lowest && !(highest + 1..=9).contains(&code) && ![99, 255].contains(&code)
            }
            Err(_) => !no_stage.contains(&name.trim_start_matches("sleepstage")),
        };
        let mut stages = Vec::from_iter(names.iter().map(is_stage));
        stages[self.wake] = true;
        stages
    }

    /// Says which of the classes `names` are no stage, and warns if dates show that the steps have
    /// another length.
    pub fn check(self, names: &[String], dataset: &Dataset, progress: &dyn Progress) {
        let classes = names.iter().zip(self.stages(names));
        let others = quoted(classes.filter_map(|(name, is_stage)| (!is_stage).then_some(name)));
        if !others.is_empty() {
            progress.note(&format!("a night's figures count {others} as unscored, and not as sleep; in training, `labels.merge` can give a label the name of a stage"));
        }
        for site in dataset.sites.iter().filter(|_| dataset.are_dates) {
            if let Some(length) = step_length(site)
                && (length / self.step_seconds - 1.0).abs() > 0.05
            {
                let (name, given, label) = (&dataset.name, self.step_seconds, site.label());
                progress.warn(&format!("{name}: `sleep.step_seconds` is {given}, but the rows of {label} are {} s apart", number(length)));
                break;
            }
        }
    }

    /// The night whose steps lie at `places` and have these `labels`, which are indices of `names`.
    pub fn night(
        self,
        names: &[String],
        places: &[usize],
        labels: impl Iterator<Item = Option<usize>>,
    ) -> Sleep {
        let (mut counts, mut onset, mut woken) = (vec![0; names.len()], None, 0);
        let is_stage = self.stages(names);
        for (&place, label) in places.iter().zip(labels) {
            let Some(label) = label.filter(|&label| is_stage[label]) else {
                continue;
            };
            counts[label] += 1;
            match label == self.wake {
                true => woken += usize::from(onset.is_some()),
                false => onset = onset.or(Some(place)),
            }
        }
        let minutes = |steps: usize| steps as f64 * self.step_seconds / 60.0;
        let length = places.last().map_or(0, |last| last + 1);
        let scored = counts.iter().sum::<usize>();
        let stages = (0..names.len()).filter(|&class| is_stage[class]);
        let stages = stages.map(|class| (names[class].clone(), minutes(counts[class])));
        Sleep {
            recording: minutes(length),
            total_sleep: minutes(scored - counts[self.wake]),
            efficiency: (scored - counts[self.wake]) as f64 / length as f64,
            onset_latency: onset.map(minutes),
            wake_after_onset: onset.map(|_| minutes(woken)),
            unscored: minutes(length - scored),
            stages: stages.collect(),
        }
    }
}

impl Sleep {
    /// Each figure with its name, as text for a table.
    pub fn cells(&self) -> Vec<(String, String)> {
        let minutes =
            |value: Option<f64>| value.map_or("-".into(), |minutes| format!("{minutes:.1}"));
        let own = [
            ("total sleep", minutes(Some(self.total_sleep))),
            ("efficiency", format!("{:.1}%", 100.0 * self.efficiency)),
            ("onset latency", minutes(self.onset_latency)),
            ("wake after onset", minutes(self.wake_after_onset)),
        ];
        let mut cells = Vec::from(own.map(|(name, cell)| (name.to_owned(), cell)));
        for (name, time) in &self.stages {
            cells.push((name.clone(), minutes(Some(*time))));
        }
        cells.push(("unscored".into(), minutes(Some(self.unscored))));
        cells
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_and_codes_of_artefact_and_movement_are_no_stages() {
        // Wake comes first.
        for (stages, others) in [
            ("WAKE,N1,REM,L,deep", "UNS,ART,Artefact,MT,M,not_scored,-1"),
            (
                "Sleep stage W,Sleep stage 4,Sleep stage R",
                "Sleep stage ?,Movement time",
            ),
            ("0,1,2,3,4,5,10", "-2,-1,6,7,8,9,99"),
            ("1,2,3,4,5,6,0", "7,-1"),
            ("1,0,-1,-2,-3,-4", "-9"),
            ("-1,1", "-2"),
        ] {
            let names = Vec::from_iter(format!("{stages},{others}").split(',').map(String::from));
            let expected = (0..names.len()).map(|class| class < stages.split(',').count());
            let rules = SleepRules {
                wake: 0,
                step_seconds: 30.0,
            };
            assert_eq!(rules.stages(&names), Vec::from_iter(expected), "{names:?}");
        }
    }
}
