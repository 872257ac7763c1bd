//! Cross-validation by site, or by rolling origin.

use refrain_recipes_core::folds::deal;
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_train::Quiet;

use crate::Settings;
use crate::split::{Role, Split, steps_of};

/// The roles of the rows in one fold, and in words what it is tested on.
pub(crate) type Fold = (Split, String);

/// Whether a run has folds, which divide the sites. Those of a forecast or of one site divide the time.
pub(crate) fn are_by_site(split: &Split, settings: &Settings) -> bool {
    settings.split.folds > 0 && settings.series.horizon == 0 && split.trained_names().len() > 1
}

/// The folds of the rows that `split` does not keep for the test, before it has held any out.
pub(crate) fn plan(split: &Split, settings: &Settings) -> Result<Vec<Fold>> {
    let of_fold = |index: usize| {
        let (mut split, tested) = match are_by_site(split, settings) {
            true => by_site(split, index, settings)?,
            false => by_time(split, index, settings.split.folds)?,
        };
        let held = split.hold_out(settings, &Quiet);
        held.map_err(|error| error.at(format!("fold {}", index + 1)))?;
        Ok((split, tested))
    };
    (0..settings.split.folds).map(of_fold).collect()
}

fn by_site(split: &Split, index: usize, settings: &Settings) -> Result<Fold> {
    let (sites, names) = (&split.dataset.sites, Vec::from_iter(split.trained_names()));
    let folds = deal(&names, "site", settings.split.folds, settings.train.seed)?;
    let own = names.iter().zip(folds).filter(|own| own.1 == index);
    let tested = Vec::from_iter(own.map(|(&name, _)| name.clone()));
    let is_tested = Vec::from_iter(sites.iter().map(|site| tested.contains(&site.name)));
    let split = split.changed(|site, _, role| match role {
        Role::Test => Role::Unused,
        _ if is_tested[site] => Role::Test,
        role => role,
    });
    let count = counted(tested.len(), "site");
    Ok((split, format!("{count}: {}", a_few(&tested))))
}

/// The later half of the training times is cut into `count` stretches. A fold is tested on one, and
/// learns from the training rows before it.
fn by_time(split: &Split, index: usize, count: usize) -> Result<Fold> {
    let (dataset, reach) = (&split.dataset, split.reach(Role::Train));
    let times = split.distinct_times(steps_of(&reach));
    let later = &times[times.len().div_ceil(2)..];
    ensure_data!(
        later.len() / 2 >= count,
        "{}: it has {}, which is too few for `split.folds = {count}`",
        dataset.name,
        counted(times.len(), "training time")
    );
    let first = later[index * later.len() / count];
    let last = later[(index + 1) * later.len() / count - 1];
    let split = split.changed(|site, step, role| match dataset.sites[site].times[step] {
        time if role != Role::Train || time > last => Role::Unused,
        time if time < first => Role::Train,
        _ => Role::Test,
    });
    let [first, last] = [first, last].map(|time| dataset.format_time(time));
    Ok((split, format!("the times from {first} to {last}")))
}
