//! Which rows train, which choose the best epoch, and which are only scored.

use std::collections::{BTreeSet, HashSet};

use rand::Rng;
use refrain_recipes_core::{Error, Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::{Digest, Progress};

use crate::{HeldOut, Settings};
use refrain_dataset::{Dataset, Site};
use refrain_recipes_core::holdout::{ONE_IN, draw, one_in, warn_of_overlap};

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
}

/// The role of each row of each site.
pub(crate) struct Split(Vec<Vec<Role>>);

fn is_observed(site: &Site, step: usize) -> bool {
    site.targets(step).iter().any(|value| !value.is_nan())
}

impl Split {
    /// What the settings name. The sites from `own` on are those of the validation file.
    pub fn new(dataset: &Dataset, own: usize, settings: &Settings) -> Result<Self> {
        let given = &settings.split;
        let mut split = Self(
            dataset
                .sites
                .iter()
                .enumerate()
                .map(|(index, site)| {
                    vec![
                        if index < own {
                            Role::Train
                        } else {
                            Role::Valid
                        };
                        site.len()
                    ]
                })
                .collect(),
        );
        let sets = [
            (Role::Valid, "valid", &given.valid_sites, &given.valid_after),
            (Role::Test, "test", &given.test_sites, &given.test_after),
        ];
        for (role, set, sites, after) in sets {
            let whole = dataset.named(&format!("`split.{set}_sites`"), sites)?;
            let start = dataset
                .time(&format!("`split.{set}_after`"), after.as_deref())?
                .unwrap_or(f64::INFINITY);
            for ((site, roles), is_whole) in dataset.sites.iter().zip(&mut split.0).zip(whole) {
                roles[if is_whole {
                    0
                } else {
                    site.times.partition_point(|&time| time < start)
                }..]
                    .fill(role);
            }
        }
        let has = |split: &Self, role| !split.reach(dataset, role).is_empty();
        let name = &dataset.name;
        ensure_data!(
            has(&split, Role::Train),
            "{name}: no row with a target is left to train on; check the targets, and the sites and times that are held out"
        );
        for (role, set, sites, after) in sets {
            let is_given = !sites.is_empty()
                || after.is_some()
                || role == Role::Valid && own < dataset.sites.len();
            ensure_data!(
                !is_given || has(&split, role),
                "{name}: no row with a target is left for `split.{set}_sites` or `split.{set}_after`; the times run from {}",
                dataset.span()
            );
        }
        Ok(split)
    }

    /// The number of rows in this role that have a target, at each site that has any.
    fn counts(&self, dataset: &Dataset, role: Role) -> Vec<usize> {
        let count = |(site, end)| {
            (0..end)
                .filter(|&step| {
                    self.is(role, site, step) && is_observed(&dataset.sites[site], step)
                })
                .count()
        };
        self.reach(dataset, role).into_iter().map(count).collect()
    }

    /// Whether validation rows are still to be held out.
    pub fn lacks_validation(&self, dataset: &Dataset) -> bool {
        self.reach(dataset, Role::Valid).is_empty()
    }

    /// The validation that mirrors the test, and whether it is too little to choose an epoch, or
    /// takes sites that the final model must see.
    pub fn plan(&self, dataset: &Dataset, settings: &Settings) -> (HeldOut, bool) {
        if !self.lacks_validation(dataset) {
            return (
                HeldOut::Sites,
                self.counts(dataset, Role::Valid).iter().sum::<usize>() < ENOUGH_ROWS,
            );
        }
        let (given, mut counts) = (&settings.split, self.counts(dataset, Role::Train));
        counts.sort_unstable();
        let is_few = counts.iter().sum::<usize>() < ENOUGH_ROWS * ONE_IN;
        match () {
            () if counts.len() >= FEWEST_SITES
                && given.test_after.is_none()
                && !given.test_sites.is_empty() =>
            {
                (
                    HeldOut::Sites,
                    is_few || counts.len() < ENOUGH_SITES * ONE_IN,
                )
            }
            () if counts.len() >= ONE_IN && counts[counts.len() / 2] < FEWEST_TIMES => {
                (HeldOut::Sites, true)
            }
            () if given.test_after.is_some() || settings.series.horizon > 0 => {
                (HeldOut::End, is_few)
            }
            () => (HeldOut::Blocks, is_few),
        }
    }

    /// Takes validation rows from the training ones.
    pub fn hold_out(
        &mut self,
        dataset: &Dataset,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<()> {
        let seed = Seed::new(settings.train.seed).named("holdout");
        let reach = self.reach(dataset, Role::Train);
        let names = BTreeSet::from_iter(reach.iter().map(|&(site, _)| &dataset.sites[site].name));
        let fewest = if settings.train.refit > 0.0 {
            FEWEST_SITES
        } else {
            ONE_IN
        };
        let part = match settings.split.held_out {
            HeldOut::Sites if names.len() >= fewest => HeldOut::Sites,
            HeldOut::Sites if settings.series.horizon > 0 => HeldOut::End,
            HeldOut::Sites => HeldOut::Blocks,
            part => part,
        };
        match part {
            HeldOut::Sites => {
                let held = draw(names, one_in(&settings.train), seed);
                for &(site, end) in reach
                    .iter()
                    .filter(|(site, _)| held.contains(&dataset.sites[*site].name))
                {
                    self.0[site][..end].fill(Role::Valid);
                }
                progress.note(&format!(
                    "holding out {}: {}",
                    counted(held.len(), "whole site"),
                    a_few(&Vec::from_iter(held.into_iter().cloned()))
                ));
            }
            HeldOut::End => {
                for &(site, end) in &reach {
                    let observed = Vec::from_iter(
                        (0..end).filter(|&step| is_observed(&dataset.sites[site], step)),
                    );
                    self.0[site]
                        [observed[observed.len() - observed.len().div_ceil(LAST_ONE_IN)]..end]
                        .fill(Role::Valid);
                }
                progress.note("holding out the last sixth of each site's training rows");
            }
            HeldOut::Blocks => {
                self.hold_out_blocks(dataset, &reach, seed);
                progress.note("holding out a tenth of the time, in blocks at random. New sites or years are harder: name some with `split.test_sites` or `split.test_after`");
            }
        }
        if settings.split.held_out != HeldOut::Sites {
            // A short site may lie wholly within the time that is held out.
            let trained = BTreeSet::from_iter(
                self.reach(dataset, Role::Train)
                    .into_iter()
                    .map(|(site, _)| site),
            );
            reach
                .iter()
                .filter(|(site, _)| !trained.contains(site))
                .for_each(|&(site, end)| self.0[site][..end].fill(Role::Train));
        }
        ensure_data!(
            [Role::Train, Role::Valid]
                .iter()
                .all(|&role| !self.reach(dataset, role).is_empty()),
            "{}: it has too few rows with a target to hold some out",
            dataset.name
        );
        Ok(())
    }

    /// Names the sites from `own` on, those of the validation file, that repeat training rows.
    pub fn check_overlap(
        &self,
        dataset: &Dataset,
        own: usize,
        progress: &dyn Progress,
    ) -> Result<()> {
        let digests = |index: usize, role| {
            let (site, mut all) = (&dataset.sites[index], HashSet::new());
            site.each_row(0..site.len(), |step, row, _| {
                let values = row
                    .iter()
                    .chain(site.targets(step))
                    .chain([&site.times[step]]);
                let digest =
                    || Digest::of(Vec::from_iter(values.flat_map(|value| value.to_le_bytes())));
                all.extend((self.is(role, index, step) && is_observed(site, step)).then(digest));
            })?;
            Ok::<_, Error>(all)
        };
        let mut shared = Vec::new();
        for (index, site) in dataset.sites.iter().enumerate().skip(own) {
            // A table of one site has no name for it, or that of its file.
            let is_alone =
                dataset.layout.site.is_none() && own * (dataset.sites.len() - own) <= MOST_COMPARED;
            for other in
                (0..own).filter(|&other| is_alone || dataset.sites[other].name == site.name)
            {
                let count = digests(index, Role::Valid)?
                    .intersection(&digests(other, Role::Train)?)
                    .count();
                shared.extend(
                    (count > 0).then(|| format!("{} of {}", counted(count, "row"), site.label())),
                );
            }
        }
        warn_of_overlap(&shared, "site", progress);
        Ok(())
    }

    /// A target's values in the training rows.
    pub fn training_values(&self, dataset: &Dataset, target: usize) -> impl Iterator<Item = f64> {
        let all = dataset
            .sites
            .iter()
            .zip(&self.0)
            .flat_map(move |(site, roles)| site.target(target, 0..site.len()).zip(roles));
        all.filter(|(value, role)| **role == Role::Train && !value.is_nan())
            .map(|(value, _)| value)
    }

    /// Those of each target.
    pub fn training_targets(&self, dataset: &Dataset) -> Vec<Vec<f64>> {
        (0..dataset.layout.targets.len())
            .map(|target| self.training_values(dataset, target).collect())
            .collect()
    }

    /// A block is held out at every site, since neighbours share their weather and would give
    /// each other away. One of every ten in a row is drawn, so that all seasons are among them.
    fn hold_out_blocks(&mut self, dataset: &Dataset, reach: &[(usize, usize)], seed: Seed) {
        let observed = reach.iter().flat_map(|&(site, end)| {
            let site = &dataset.sites[site];
            (0..end)
                .filter(|&step| is_observed(site, step))
                .map(|step| site.times[step])
        });
        let mut times: Vec<f64> = observed.collect();
        times.sort_by(f64::total_cmp);
        times.dedup();
        let blocks = Vec::from_iter(times.chunks(times.len().div_ceil(BLOCKS)));
        let mut rng = seed.rng();
        for run in blocks
            .chunks(ONE_IN)
            .filter(|run| run.len() == ONE_IN.min(blocks.len()))
        {
            let block = run[rng.random_range(0..run.len())];
            for &(site, end) in reach {
                let times = &dataset.sites[site].times[..end];
                self.0[site][times.partition_point(|&time| time < block[0])
                    ..times.partition_point(|&time| time <= block[block.len() - 1])]
                    .fill(Role::Valid);
            }
        }
    }

    pub fn is(&self, role: Role, site: usize, step: usize) -> bool {
        self.0[site][step] == role
    }

    /// The sites with a target in this role, each with the end of its last such row.
    pub fn reach(&self, dataset: &Dataset, role: Role) -> Vec<(usize, usize)> {
        reach(dataset, |site, step| self.is(role, site, step))
    }
}

/// The sites with a target in a `chosen` row, each with the end of the last one.
pub(crate) fn reach(
    dataset: &Dataset,
    chosen: impl Fn(usize, usize) -> bool,
) -> Vec<(usize, usize)> {
    let last = |(index, site): (usize, &Site)| {
        Some((
            index,
            1 + (0..site.len()).rfind(|&step| chosen(index, step) && is_observed(site, step))?,
        ))
    };
    dataset.sites.iter().enumerate().filter_map(last).collect()
}
