//! Cross-validation by site, or by rolling origin.

use std::collections::BTreeSet;

use refrain_dataset::{Dataset, format_date};
use refrain_recipes_core::folds::deal;
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_train::Quiet;

use crate::Settings;
use crate::split::{Role, Split, steps_of};

/// The roles of the rows in one fold.
pub(crate) struct Fold {
    pub split: Split,
    /// Whether its validation rows are taken from its training rows.
    pub is_held_out: bool,
    /// What it is tested on.
    pub tested: String,
}

/// The sites with training rows, by name.
fn names<'a>(dataset: &'a Dataset, split: &Split) -> BTreeSet<&'a String> {
    let reach = split.reach(dataset, Role::Train).into_iter();
    reach.map(|(site, _)| &dataset.sites[site].name).collect()
}

/// Whether a run has folds, which divide the sites. Those of a forecast or of one site divide the time.
pub(crate) fn are_by_site(dataset: &Dataset, split: &Split, settings: &Settings) -> bool {
    settings.split.folds > 0 && settings.series.horizon == 0 && names(dataset, split).len() > 1
}

/// The folds of the rows that `split` does not keep for the test, before it has held any out.
pub(crate) fn plan(dataset: &Dataset, split: &Split, settings: &Settings) -> Result<Vec<Fold>> {
    let of_fold = |index: usize| {
        let (mut split, tested) = match are_by_site(dataset, split, settings) {
            true => by_site(dataset, split, index, settings)?,
            false => by_time(dataset, split, index, settings.split.folds)?,
        };
        let is_held_out = split.lacks_validation(dataset);
        if is_held_out {
            let held = split.hold_out(dataset, settings, &Quiet);
            held.map_err(|error| error.at(format!("fold {}", index + 1)))?;
        }
        Ok(Fold {
            split,
            is_held_out,
            tested,
        })
    };
    (0..settings.split.folds).map(of_fold).collect()
}

fn by_site(
    dataset: &Dataset,
    split: &Split,
    index: usize,
    settings: &Settings,
) -> Result<(Split, String)> {
    let names = Vec::from_iter(names(dataset, split));
    let folds = deal(&names, "site", settings.split.folds, settings.train.seed)?;
    let own = names.iter().zip(folds).filter(|own| own.1 == index);
    let tested = Vec::from_iter(own.map(|(&name, _)| name.clone()));
    let is_tested = Vec::from_iter(dataset.sites.iter().map(|site| tested.contains(&site.name)));
    let split = split.changed(|site, _, role| match role {
        Role::Test => Role::Unused,
        _ if is_tested[site] => Role::Test,
        role => role,
    });
    Ok((
        split,
        format!("{}: {}", counted(tested.len(), "site"), a_few(&tested)),
    ))
}

/// The later half of the training times is cut into `count` stretches. A fold is tested on one, and
/// learns from the training rows before it.
fn by_time(
    dataset: &Dataset,
    split: &Split,
    index: usize,
    count: usize,
) -> Result<(Split, String)> {
    let reach = split.reach(dataset, Role::Train);
    let mut times =
        Vec::from_iter(steps_of(&reach).map(|(site, step)| dataset.sites[site].times[step]));
    times.sort_by(f64::total_cmp);
    times.dedup();
    let later = &times[times.len().div_ceil(2)..];
    ensure_data!(
        later.len() / 2 >= count,
        "{}: it has {}, which is too few for `split.folds = {count}`",
        dataset.name,
        counted(times.len(), "training time")
    );
    let (first, last) = (
        later[index * later.len() / count],
        later[(index + 1) * later.len() / count - 1],
    );
    let split = split.changed(|site, step, role| match dataset.sites[site].times[step] {
        time if role != Role::Train || time > last => Role::Unused,
        time if time < first => Role::Train,
        _ => Role::Test,
    });
    let [first, last] = [first, last].map(|time| {
        if dataset.are_dates {
            format_date(time)
        } else {
            time.to_string()
        }
    });
    Ok((split, format!("the times from {first} to {last}")))
}
