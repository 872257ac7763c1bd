//! What a forecast adds: past targets as inputs, and later rows as targets.

use std::f64::consts::TAU;

use refrain_data::{Moments, Scaler};
use refrain_dataset::{Calendar, Interval, Layout, Site, business_month, fold};
use refrain_models::RegressorKind;
use refrain_recipes_core::{Result, ensure_data, fault};
use refrain_report::words::a_few;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::cycles::{Cycle, HARMONICS};
use crate::split::{Role, Split, steps_of};
use crate::spreads::Spreads;

/// The share of a step by which a row may miss the time that is forecast, and still be its target.
const SLACK: f64 = 0.25;
/// The last rows of a monthly series, which show whether it keeps to weekdays.
const RECENT: usize = 36;
/// The earlier rows in each mean that a target is compared with.
pub(crate) const SPANS: [usize; 5] = [1, 4, 16, 64, 256];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Forecast {
    pub horizon: usize,
    pub interval: Interval,
    /// With it, only the steps at which the training data has rows count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calendar: Option<Calendar>,
    pub past: Vec<Past>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segments: Option<Segments>,
}

/// What a forecaster of segments reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Segments {
    pub look_back: usize,
    pub segment: usize,
    /// The inputs whose future is known.
    pub known: Vec<String>,
    pub cycles: Vec<Cycle>,
}

/// How a target becomes inputs: its latest value, how far that is from its recent means, maybe
/// a flag, and maybe its unit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Past {
    /// Of each of those distances. They are often small beside the level, and still mean the same
    /// when that has moved.
    pub changes: [Scaler; SPANS.len()],
    pub is_flagged: bool,
    /// With it, those distances and the forecast's change are in a unit that follows the site's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
}

/// How a target's mean absolute value over its latest rows becomes a unit of scaled values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Size {
    /// The least that this mean is taken to be.
    pub least: f64,
    pub factor: f64,
}

/// The unit at `step`, by that row and the longest span before it.
fn unit(size: Option<Size>, site: &Site, step: usize, target: usize) -> f64 {
    size.map_or(1.0, |Size { least, factor }| {
        let start = step.saturating_sub(SPANS[SPANS.len() - 1]);
        let values = site.target(target, start..step + 1);
        let known = values.filter(|value| !value.is_nan());
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| {
            (sum + value.abs(), count + 1.0)
        });
        factor * (sum / count).max(least)
    })
}

/// A value for each of the [`SPANS`].
type BySpan = [f64; SPANS.len()];

/// A scaled `level` less the target's mean over each span before `step`. NaN where that has no value.
fn changes(site: &Site, step: usize, target: usize, scaler: &Scaler, level: f64) -> BySpan {
    let (mut end, mut sum, mut count) = (step, 0.0, 0);
    SPANS.map(|span| {
        let start = step.saturating_sub(span);
        let more = site.target_total(target, start..end);
        (end, sum, count) = (start, sum + more.0, count + more.1);
        level - scaler.apply(sum / count as f64)
    })
}

/// The inputs that `columns.known` names, as the layout spells them.
pub(crate) fn known_inputs(layout: &Layout, settings: &Settings) -> Result<Vec<String>> {
    let names = Vec::from_iter(layout.inputs.iter().map(|input| input.name.clone()));
    let input = |name: &String| {
        let found = names.iter().find(|own| fold(own) == fold(name));
        let names = a_few(&names);
        found.cloned().ok_or_else(|| {
            fault!(
                Settings,
                "`columns.known` names {name:?}, which is no input; the inputs are {names}"
            )
        })
    };
    settings.columns.known.iter().map(input).collect()
}

/// A `time` with the clock, the seconds and the `T` that another has, if that is `written` as in ISO 8601.
fn in_form_of(written: &str, mut time: String) -> String {
    let marks = [4, 10, 13, 16].map(|place| written.get(place..=place));
    let [Some("-"), Some(between), Some(":"), seconds] = marks else {
        return time;
    };
    time += if time.contains(':') { "" } else { " 00:00:00" };
    let short = time.strip_suffix(":00").filter(|_| seconds != Some(":"));
    short.unwrap_or(&time).replace(' ', between)
}

impl Past {
    pub fn channels(&self) -> usize {
        1 + SPANS.len() + usize::from(self.is_flagged) + usize::from(self.size.is_some())
    }
}

impl Forecast {
    pub fn fit(
        split: &Split,
        scalers: &[Scaler],
        settings: &Settings,
        spreads: &Spreads,
    ) -> Result<Self> {
        let (dataset, series) = (&split.dataset, settings.series);
        let (name, reach, horizon) = (&dataset.name, split.reach(Role::Train), series.horizon);
        let steps = || {
            let trained =
                steps_of(&reach).filter(|&(site, step)| split.is(Role::Train, site, step));
            trained.map(|(site, step)| (&dataset.sites[site], step))
        };
        let followed = || steps().filter(|&(_, step)| step > 0);
        let differences = followed().map(|(site, step)| site.times[step] - site.times[step - 1]);
        let interval = Interval::usual(differences, dataset.are_dates);
        let past = scalers.iter().enumerate().map(|(target, scaler)| {
            let level = |site: &Site, step| scaler.apply(site.targets(step)[target]);
            let mut moments = [Moments::default(); SPANS.len()];
            let size = spreads.proportions[target].map(|(ratio, smallest)| Size {
                least: smallest / 10.0,
                factor: ratio / scaler.deviation(),
            });
            for (site, step) in followed() {
                let unit = unit(size, site, step, target);
                let changes = changes(site, step, target, scaler, level(site, step));
                for (moments, change) in moments.iter_mut().zip(changes) {
                    moments.add(change / unit);
                }
            }
            Past {
                size,
                changes: moments.map(Scaler::new),
                is_flagged: steps().any(|(site, step)| level(site, step).is_nan()),
            }
        });
        let interval = interval.ok_or_else(|| {
            let cause = "no site has two training rows, so there is nothing to forecast";
            fault!(Data, "{name}: {cause}")
        })?;
        let span_of = |site: &Site, end: usize| site.times[end - 1] - site.times[0];
        let spans = reach
            .iter()
            .map(|own| span_of(&dataset.sites[own.0], own.1));
        let span = spans.fold(0.0, f64::max);
        let longest = (span / interval.length()).round() as usize;
        ensure_data!(
            horizon <= longest,
            "{name}: `series.horizon` is {horizon}, but the training rows of a site span at most {longest} steps"
        );
        let known = known_inputs(&dataset.layout, settings)?;
        // The effect of a known input may depend on any of the cycles.
        let (window, segment) = (series.window, series.segment);
        let cycles = Cycle::within(interval, span, if known.is_empty() { window } else { 0 });
        let times = steps_of(&reach).map(|(site, step)| dataset.sites[site].local(step));
        Ok(Self {
            horizon,
            interval,
            calendar: Calendar::of(interval, times).filter(|_| settings.columns.find_calendar),
            past: past.collect(),
            segments: (settings.model.kind == RegressorKind::Segrnn).then(|| Segments {
                look_back: window.min(longest + 1).next_multiple_of(segment),
                segment,
                cycles,
                known,
            }),
        })
    }

    /// The steps from one row of a site to another.
    pub fn steps(&self, site: &Site, from: usize, to: usize) -> f64 {
        let length = self.interval.length();
        let place = |calendar: &Calendar, row| calendar.place(length, site.local(row));
        match &self.calendar {
            Some(calendar) => place(calendar, to) - place(calendar, from),
            None => (site.times[to] - site.times[from]) / length,
        }
    }

    /// Those from the row before, rounded, and at least one.
    pub fn whole_steps(&self, site: &Site, row: usize) -> usize {
        (self.steps(site, row.saturating_sub(1), row).round() as usize).max(1)
    }

    /// The inputs that it reads of the steps ahead.
    pub fn known(&self) -> &[String] {
        self.segments.as_ref().map_or(&[], |own| &own.known)
    }

    pub fn has_known(&self) -> bool {
        !self.known().is_empty()
    }

    /// The time from a row to so many `steps` after it. A month counts by its mean length.
    pub fn lead(&self, site: &Site, origin: usize, steps: usize) -> f64 {
        let (length, local) = (self.interval.length(), site.local(origin));
        match &self.calendar {
            Some(calendar) => calendar.later(length, local, steps) - local,
            None => steps as f64 * length,
        }
    }

    /// That time as text, in the form in which the row's own was `written`. If that has an offset, this
    /// has the one that the site has then, or had last, or had in that month a year before.
    pub fn date(&self, site: &Site, origin: usize, steps: usize, written: &str) -> String {
        let (lead, local) = (self.lead(site, origin, steps), site.local(origin));
        let exact = match self.interval {
            Interval::Months(months) => {
                let recent = site.len().saturating_sub(RECENT)..site.len();
                let recent = recent.map(|step| site.local(step));
                business_month(recent, local, usize::from(months) * steps).map(|own| own - local)
            }
            _ => self.calendar.as_ref().map(|_| lead),
        };
        let after = |origin: f64| match exact {
            Some(lead) => self.interval.after(origin + lead, 0),
            None => self.interval.after(origin, steps),
        };
        let Some(own) = site.offset(origin) else {
            return in_form_of(written, after(local));
        };
        let (mut then, length) = (site.times[origin] + lead, self.interval.length());
        while matches!(self.interval, Interval::Months(_))
            && then - length / 2.0 > site.times[site.len() - 1]
        {
            then -= Interval::Months(12).length();
        }
        let row = site.times.partition_point(|&own| own < then + length / 2.0);
        let offset = site.offset(row.saturating_sub(1)).unwrap_or(own);
        // Hours pass alike under any offset, while days and longer steps follow the clock.
        let is_absolute = self.interval.time_of_day(0.0).is_some() && self.calendar.is_none();
        let mut time = after(local + f64::from(if is_absolute { offset - own } else { 0 }));
        time += if time.contains(':') { "" } else { " 00:00:00" };
        let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
        let zone = match offset {
            0 if !written.ends_with(|last: char| last.is_ascii_digit()) => "Z".into(),
            _ => format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        };
        in_form_of(written, time) + &zone
    }

    /// The channels that tell the time: of each cycle for a forecaster of segments, and else of day.
    pub fn clock_channels(&self) -> usize {
        match &self.segments {
            Some(segments) => 2 * HARMONICS * segments.cycles.len(),
            None => 2 * usize::from(self.interval.time_of_day(0.0).is_some()),
        }
    }

    /// Appends those of the cycles, at a local `time`.
    pub fn encode_calendar(&self, time: f64, mut push: impl FnMut(f64)) {
        for cycle in self.segments.iter().flat_map(|own| &own.cycles) {
            cycle.encode(time, &mut push);
        }
    }

    /// Appends the inputs of `step`, and brings `latest`, the targets before it, up to that step.
    pub fn encode(
        &self,
        site: &Site,
        step: usize,
        scalers: &[Scaler],
        latest: &mut [f64],
        mut push: impl FnMut(f64),
    ) {
        for (target, (past, scaler)) in self.past.iter().zip(scalers).enumerate() {
            let value = site.targets(step)[target];
            if !value.is_nan() {
                latest[target] = value;
            }
            let level = scaler.apply(latest[target]);
            let unit = unit(past.size, site, step, target);
            push(level);
            let changes = changes(site, step, target, scaler, level);
            for (scaler, change) in past.changes.iter().zip(changes) {
                push(scaler.apply(change / unit));
            }
            if past.is_flagged {
                push(f64::from(value.is_nan()));
            }
            if past.size.is_some() {
                push(unit);
            }
        }
        if self.segments.is_some() {
            self.encode_calendar(site.local(step), push);
        } else if let Some(share) = self.interval.time_of_day(site.times[step]) {
            let (sine, cosine) = (TAU * share).sin_cos();
            push(sine);
            push(cosine);
        }
    }

    /// Each step ahead of `origin`, counted from 0, with the row nearest to its time. A step that
    /// falls into a gap has none.
    pub fn rows_ahead(&self, site: &Site, origin: usize) -> impl Iterator<Item = (usize, usize)> {
        let mut row = origin;
        (0..self.horizon).filter_map(move |ahead| {
            let lag = |row: usize| self.steps(site, origin, row) - (ahead + 1) as f64;
            while row + 1 < site.len() && lag(row) < 0.0 && lag(row + 1) < -lag(row) {
                row += 1;
            }
            (lag(row).abs() <= SLACK).then_some((ahead, row))
        })
    }
}
