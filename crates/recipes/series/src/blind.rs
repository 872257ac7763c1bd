//! Rules that read no input, and so show what a score owes to the training targets alone.

use refrain_data::Moments;
use refrain_train::Evidence;

use crate::evaluation::Evaluation;
use crate::metrics::median;
use crate::split::{Role, Split};
use crate::study::SeriesTask;

/// A ridge with a lower NSE has found no sign that the inputs bear on the target.
const NO_SIGN: f64 = 0.1;

/// A site's training rows that have a target, in order, each with its value.
type Known = [(usize, f64)];
/// What is predicted from those, their mean and a step.
type Rule = fn(&Known, f64, usize) -> f64;

/// The straight line between the training rows on either side of `step`.
fn interpolated(known: &Known, step: usize) -> Option<f64> {
    let next = known.partition_point(|&(own, _)| own < step);
    let (&(from, before), &(to, after)) = (known.get(next.checked_sub(1)?)?, known.get(next)?);
    Some(before + (after - before) * (step - from) as f64 / (to - from) as f64)
}

/// The NSE of the rows in `role`, as the mean over the targets. It is NaN if a site has no training rows.
fn nse(split: &Split, role: Role, is_by_site: bool, rule: Rule) -> f64 {
    let of = |error: f64, observed: Moments| {
        1.0 - error / (observed.count() as f64 * observed.deviation().powi(2))
    };
    let of_target = |target: usize| {
        let (mut errors, mut all, mut sites) = (0.0, Moments::default(), Vec::new());
        for (index, _) in split.reach(role) {
            let rows = |role| split.values(role, index, target);
            let known = Vec::from_iter(rows(Role::Train));
            let mean = known.iter().map(|row| row.1).sum::<f64>() / known.len() as f64;
            let squares =
                rows(role).map(|(step, value)| (rule(&known, mean, step) - value).powi(2));
            let error = squares.sum::<f64>();
            rows(role).for_each(|(_, value)| all.add(value));
            sites.push(of(error, rows(role).map(|row| row.1).collect()));
            errors += error;
        }
        match is_by_site && !errors.is_nan() {
            true => median(sites),
            false => of(errors, all),
        }
    };
    let targets = split.dataset.layout.targets.len();
    (0..targets).map(of_target).sum::<f64>() / targets as f64
}

/// The evidence of the `scores` of some rows, with what those rules say of the same rows. Sites
/// that differ in level flatter a pooled score. And a network can recognise its place in a series
/// by any inputs at all, and then fill held-out blocks from the targets that it was taught around them.
pub(crate) fn weighed(scores: &Evaluation, task: &SeriesTask, role: Role) -> Evidence {
    let (split, is_by_site) = (&task.split, task.is_by_site());
    let noun = match role {
        Role::Test => "test value",
        _ => "held-out value",
    };
    let mut evidence = scores.evidence(noun, is_by_site);
    if task.series.reads_targets() {
        // Persistence and interpolation already know each site's level.
        return evidence;
    }
    let levels = nse(split, role, is_by_site, |_, mean, _| mean);
    if scores.summary.sites.len() > 1 && levels > evidence.baselines[0].1 {
        let name = "each site's training mean".into();
        evidence.baselines.push((name, levels));
    }
    let line: Rule = |known, mean, step| interpolated(known, step).unwrap_or(mean);
    let between = nse(split, role, is_by_site, line);
    let has_no_sign = scores.summary.overall.baselines.ridge.nse < NO_SIGN;
    if between >= evidence.value.max(levels + NO_SIGN) && has_no_sign {
        evidence.doubt = Some([
            "the training rows on either side give the held-out ones away".into(),
            "Try a new run with `split.test_after` or `split.test_sites`.".into(),
        ]);
    }
    evidence
}
