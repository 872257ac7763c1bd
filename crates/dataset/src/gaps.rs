//! Gaps between the rows of a site.

use refrain_report::Progress;
use refrain_report::words::{counted, duration, number};

use crate::time::{CLOCK_DATE, DAY};
use crate::{Calendar, GAP, Interval, Site};

fn span(length: f64, are_dates: bool) -> String {
    match are_dates {
        true if length >= 2.0 * DAY => format!("{} days", number(length / DAY)),
        true => duration(length),
        false => number(length),
    }
}

/// Says how many gaps the sites have.
pub(crate) fn report_gaps(name: &str, sites: &[Site], are_dates: bool, progress: &dyn Progress) {
    let (mut count, mut longest) = (0, None::<(f64, &Site, f64, Interval)>);
    for site in sites {
        let Some(usual) = Interval::usual(site.differences(), are_dates) else {
            continue;
        };
        let calendar = Calendar::of(usual, (0..site.len()).map(|step| site.local(step)));
        let is_rest = |step: usize| {
            calendar.as_ref().is_some_and(|calendar| {
                let place = |step| calendar.place(usual.length(), site.local(step));
                place(step + 1) - place(step) < GAP
            })
        };
        let is_gap = |&(step, gap): &(usize, f64)| gap >= GAP * usual.length() && !is_rest(step);
        for (step, gap) in site.differences().enumerate().filter(is_gap) {
            count += 1;
            if longest.is_none_or(|(length, ..)| gap > length) {
                longest = Some((gap, site, site.local(step), usual));
            }
        }
    }
    if let Some((length, site, start, usual)) = longest {
        progress.warn(&format!(
            "{name}: {} in time; the longest is {} in {} after {}, where rows are usually {} apart. The model reads the rows on both sides of a gap as one sequence",
            counted(count, "gap"), span(length, are_dates), site.label(), usual.after(start, 0).trim_start_matches(CLOCK_DATE), span(usual.length(), are_dates)
        ));
    }
}
