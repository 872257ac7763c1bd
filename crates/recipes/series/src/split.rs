//! Which rows train, which choose the best epoch, and which are only scored.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use rand::Rng;
use refrain_data::Moments;
use refrain_dataset::names::quoted;
use refrain_dataset::{Dataset, Site};
use refrain_recipes_core::holdout::{ONE_IN, draw, one_in, warn_of_overlap};
use refrain_recipes_core::{Error, Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Digest, Progress};

use crate::{HeldOut, Settings};

/// Without other validation data, the observed times are cut into this many blocks.
const BLOCKS: usize = 100;
/// The end that is held out has one row in this many.
const LAST_ONE_IN: usize = 6;
/// Sites with fewer targets than this cannot be validated on a part of their time.
const FEWEST_TIMES: usize = 20;
/// Where a refit gives them back, a whole site is held out of as few as this.
const FEWEST_SITES: usize = 3;
/// Fewer whole sites than this would choose an epoch by their own quirks.
const ENOUGH_SITES: usize = 5;
/// And fewer rows. A squared error says more than a label does, and a short series is soon overfitted.
const ENOUGH_ROWS: usize = 30;
/// The most pairs of unnamed sites whose rows are compared.
const MOST_COMPARED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Train,
    Valid,
    Test,
    /// In a fold, the rows that it must not see, and is not tested on.
    Unused,
}

/// Some steps of a site.
pub(crate) type Span = (usize, Range<usize>);
/// Some sites, each with the end of its rows.
pub(crate) type Reach = Vec<(usize, usize)>;

/// The data of a run, and the role of each row of each site.
pub(crate) struct Split {
    pub dataset: Arc<Dataset>,
    roles: Vec<Vec<Role>>,
    /// Whether the validation rows have been taken from the training ones.
    pub is_held_out: bool,
}

impl Split {
    /// What the settings name. The sites from `own` on are those of the validation file.
    pub fn new(dataset: Arc<Dataset>, own: usize, settings: &Settings) -> Result<Self> {
        let (given, mut roles) = (&settings.split, Vec::new());
        for (index, site) in dataset.sites.iter().enumerate() {
            let is_own = index < own;
            let role = if is_own { Role::Train } else { Role::Valid };
            roles.push(vec![role; site.len()]);
        }
        let sets = [
            (Role::Valid, "valid", &given.valid_sites, &given.valid_after),
            (Role::Test, "test", &given.test_sites, &given.test_after),
        ];
        for (role, set, sites, after) in sets {
            let whole = dataset.named(&format!("`split.{set}_sites`"), sites)?;
            let (setting, is_local) = (format!("`split.{set}_after`"), given.local_times);
            let before = dataset.rows_before(&setting, after.as_deref(), is_local)?;
            for (site, roles) in roles.iter_mut().enumerate() {
                let first = before.as_ref().map_or(roles.len(), |own| own[site]);
                roles[if whole[site] { 0 } else { first }..].fill(role);
            }
        }
        let (split, name) = (Self::of(&dataset, roles), &dataset.name);
        ensure_data!(
            split.has(Role::Train),
            "{name}: no row with a target is left to train on; check the targets, and the sites and times that are held out"
        );
        for (role, set, sites, after) in sets {
            let is_given = !sites.is_empty()
                || after.is_some()
                || role == Role::Valid && own < dataset.sites.len();
            ensure_data!(
                !is_given || split.has(role),
                "{name}: no row with a target is left for `split.{set}_sites` or `split.{set}_after`; the times run from {}",
                dataset.span()
            );
        }
        Ok(split)
    }

    fn of(dataset: &Arc<Dataset>, roles: Vec<Vec<Role>>) -> Self {
        Self {
            dataset: Arc::clone(dataset),
            roles,
            is_held_out: false,
        }
    }

    /// With the role that `change` gives for each site, step and role.
    pub fn changed(&self, change: impl Fn(usize, usize, Role) -> Role) -> Self {
        let mut all = self.roles.clone();
        for (site, roles) in all.iter_mut().enumerate() {
            for (step, role) in roles.iter_mut().enumerate() {
                *role = change(site, step, *role);
            }
        }
        Self::of(&self.dataset, all)
    }

    /// The number of rows in this role that have a target, at each site that has any.
    fn counts(&self, role: Role) -> Vec<usize> {
        let count = |(site, end)| {
            let steps = (0..end).filter(|&step| self.is(role, site, step));
            let site = &self.dataset.sites[site];
            steps.filter(|&step| site.has_target(step)).count()
        };
        self.reach(role).into_iter().map(count).collect()
    }

    /// Whether a row in this role has a target.
    pub fn has(&self, role: Role) -> bool {
        !self.reach(role).is_empty()
    }

    /// Whether validation rows are still to be held out.
    pub fn lacks_validation(&self) -> bool {
        !self.has(Role::Valid)
    }

    /// The sites with training rows, by name.
    pub fn trained_names(&self) -> BTreeSet<&String> {
        let (reach, sites) = (self.reach(Role::Train), &self.dataset.sites);
        reach.iter().map(|&(site, _)| &sites[site].name).collect()
    }

    /// The times of some `steps` of sites, in order.
    pub fn distinct_times(&self, steps: impl Iterator<Item = (usize, usize)>) -> Vec<f64> {
        let sites = &self.dataset.sites;
        let mut times = Vec::from_iter(steps.map(|(site, step)| sites[site].times[step]));
        times.sort_by(f64::total_cmp);
        times.dedup();
        times
    }

    /// The validation that mirrors the test, and whether it is too little to choose an epoch, or
    /// takes sites that the final model must see.
    pub fn plan(&self, settings: &Settings, is_for_new_sites: bool) -> (HeldOut, bool) {
        if !self.lacks_validation() {
            let rows: usize = self.counts(Role::Valid).iter().sum();
            return (HeldOut::Sites, rows < ENOUGH_ROWS);
        }
        let (given, mut counts) = (&settings.split, self.counts(Role::Train));
        counts.sort_unstable();
        let is_few = counts.iter().sum::<usize>() < ENOUGH_ROWS * ONE_IN;
        let sites = counts.len();
        if sites >= FEWEST_SITES && given.test_after.is_none() && is_for_new_sites {
            (HeldOut::Sites, is_few || sites < ENOUGH_SITES * ONE_IN)
        } else if sites >= ONE_IN && counts[sites / 2] < FEWEST_TIMES {
            (HeldOut::Sites, true)
        } else if given.test_after.is_some() || settings.series.horizon > 0 || given.folds > 0 {
            (HeldOut::End, is_few)
        } else {
            (HeldOut::Blocks, is_few)
        }
    }

    /// Takes validation rows from the training ones, unless there are some.
    pub fn hold_out(&mut self, settings: &Settings, progress: &dyn Progress) -> Result<()> {
        if !self.lacks_validation() {
            return Ok(());
        }
        self.is_held_out = true;
        let dataset = Arc::clone(&self.dataset);
        let seed = Seed::new(settings.train.seed).named("holdout");
        let reach = self.reach(Role::Train);
        ensure_data!(
            !reach.is_empty(),
            "{}: no row with a target is left to train on",
            dataset.name
        );
        let names = BTreeSet::from_iter(reach.iter().map(|&(site, _)| &dataset.sites[site].name));
        let is_refitted = settings.train.refit > 0.0;
        let fewest = if is_refitted { FEWEST_SITES } else { ONE_IN };
        let part = match settings.split.held_out {
            HeldOut::Sites if names.len() >= fewest => HeldOut::Sites,
            HeldOut::Sites if settings.series.horizon > 0 => HeldOut::End,
            HeldOut::Sites => HeldOut::Blocks,
            part => part,
        };
        match part {
            HeldOut::Sites => {
                let held = draw(names, one_in(&settings.train), seed);
                for &(site, end) in &reach {
                    if held.contains(&dataset.sites[site].name) {
                        self.roles[site][..end].fill(Role::Valid);
                    }
                }
                let count = counted(held.len(), "whole site");
                let names = Vec::from_iter(held.into_iter().cloned());
                progress.note(&format!("holding out {count}: {}", a_few(&names)));
            }
            HeldOut::End => {
                for &(index, end) in &reach {
                    let site = &dataset.sites[index];
                    let observed = Vec::from_iter((0..end).filter(|&step| site.has_target(step)));
                    let first = observed[observed.len() - observed.len().div_ceil(LAST_ONE_IN)];
                    self.roles[index][first..end].fill(Role::Valid);
                }
                progress.note("holding out the last sixth of each site's training rows");
            }
            HeldOut::Blocks => {
                self.hold_out_blocks(&reach, seed);
                progress.note("holding out a tenth of the time, in blocks at random. New sites or years are harder: name some with `split.test_sites` or `split.test_after`");
            }
        }
        if settings.split.held_out != HeldOut::Sites {
            // A short site may lie wholly within the time that is held out.
            let left = self.reach(Role::Train);
            let trained = BTreeSet::from_iter(left.into_iter().map(|(site, _)| site));
            for &(site, end) in reach.iter().filter(|(site, _)| !trained.contains(site)) {
                self.roles[site][..end].fill(Role::Train);
            }
        }
        ensure_data!(
            self.has(Role::Train) && self.has(Role::Valid),
            "{}: it has too few rows with a target to hold some out",
            dataset.name
        );
        Ok(())
    }

    /// Fails if each target has one value in all the rows that are trained or validated on.
    pub fn check_variation(&self) -> Result<()> {
        let (name, targets) = (&self.dataset.name, &self.dataset.layout.targets);
        let varies = |target| {
            let values = [Role::Train, Role::Valid].map(|role| self.all_values(role, target));
            Moments::from_iter(values.into_iter().flatten()).deviation() > 0.0
        };
        ensure_data!(
            (0..targets.len()).any(varies),
            "{name}: the target never varies, so there is nothing to learn; check the values of {}",
            quoted(targets)
        );
        Ok(())
    }

    /// Names the sites from `own` on, those of the validation file, that repeat training rows.
    pub fn check_overlap(&self, own: usize, progress: &dyn Progress) -> Result<()> {
        let dataset = &self.dataset;
        let digests = |index: usize, role| {
            let (site, mut all) = (&dataset.sites[index], HashSet::new());
            site.each_row(0..site.len(), |step, row, _| {
                if self.is(role, index, step) && site.has_target(step) {
                    let values = [row, site.targets(step), &[site.times[step]]].concat();
                    let bytes = values.into_iter().flat_map(f64::to_le_bytes);
                    all.insert(Digest::of(Vec::from_iter(bytes)));
                }
            })?;
            Ok::<_, Error>(all)
        };
        let mut shared = Vec::new();
        for (index, site) in dataset.sites.iter().enumerate().skip(own) {
            // A table of one site has no name for it, or that of its file.
            let is_alone =
                dataset.layout.site.is_none() && own * (dataset.sites.len() - own) <= MOST_COMPARED;
            let is_same = |&other: &usize| is_alone || dataset.sites[other].name == site.name;
            for other in (0..own).filter(is_same) {
                let valid = digests(index, Role::Valid)?;
                let count = valid.intersection(&digests(other, Role::Train)?).count();
                if count > 0 {
                    shared.push(format!("{} of {}", counted(count, "row"), site.label()));
                }
            }
        }
        warn_of_overlap(&shared, "site", progress);
        Ok(())
    }

    /// The steps of a site at which a target has a value in this role, each with that value.
    pub fn values(
        &self,
        role: Role,
        site: usize,
        target: usize,
    ) -> impl Iterator<Item = (usize, f64)> {
        let roles = &self.roles[site];
        let values = (0..).zip(self.dataset.sites[site].target(target, 0..roles.len()));
        values.filter(move |&(step, value): &(usize, f64)| roles[step] == role && !value.is_nan())
    }

    /// Those values at all sites.
    pub fn all_values(&self, role: Role, target: usize) -> impl Iterator<Item = f64> {
        let of_site = move |site| self.values(role, site, target);
        (0..self.roles.len()).flat_map(of_site).map(|own| own.1)
    }

    /// Each target's values in the training rows.
    pub fn training_targets(&self) -> Vec<Vec<f64>> {
        let values = |target| self.all_values(Role::Train, target).collect();
        (0..self.dataset.layout.targets.len()).map(values).collect()
    }

    /// A block is held out at every site, since neighbours share their weather and would give
    /// each other away. One of every ten in a row is drawn, so that all seasons are among them.
    fn hold_out_blocks(&mut self, reach: &[(usize, usize)], seed: Seed) {
        let sites = &self.dataset.sites;
        let observed = steps_of(reach).filter(|&(site, step)| sites[site].has_target(step));
        let times = self.distinct_times(observed);
        let blocks = Vec::from_iter(times.chunks(times.len().div_ceil(BLOCKS)));
        let mut rng = seed.rng();
        for run in blocks.chunks_exact(ONE_IN.min(blocks.len())) {
            let block = run[rng.random_range(0..run.len())];
            for &(site, end) in reach {
                let times = &sites[site].times[..end];
                let first = times.partition_point(|&time| time < block[0]);
                let after = times.partition_point(|&time| time <= block[block.len() - 1]);
                self.roles[site][first..after].fill(Role::Valid);
            }
        }
    }

    pub fn is(&self, role: Role, site: usize, step: usize) -> bool {
        self.roles[site][step] == role
    }

    /// The same as a test of a site and a step.
    pub fn has_role(&self, role: Role) -> impl Fn(usize, usize) -> bool + Copy {
        move |site, step| self.is(role, site, step)
    }

    /// The sites with a target in this role, each with the end of its last such row.
    pub fn reach(&self, role: Role) -> Reach {
        reach(&self.dataset, self.has_role(role))
    }
}

/// Each site in `reach`, with each step before its end.
pub(crate) fn steps_of(reach: &[(usize, usize)]) -> impl Iterator<Item = (usize, usize)> + Clone {
    let of_site = |&(site, end): &(usize, usize)| (0..end).map(move |step| (site, step));
    reach.iter().flat_map(of_site)
}

/// The sites with a target in a `chosen` row, each with the end of the last one.
pub(crate) fn reach(dataset: &Dataset, chosen: impl Fn(usize, usize) -> bool) -> Reach {
    let end = |(index, site): (usize, &Site)| {
        let last = (0..site.len()).rfind(|&step| chosen(index, step) && site.has_target(step))?;
        Some((index, last + 1))
    };
    dataset.sites.iter().enumerate().filter_map(end).collect()
}
