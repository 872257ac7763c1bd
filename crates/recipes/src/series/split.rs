//! Which rows train, which choose the best epoch, and which are only scored.

use anyhow::{Result, ensure};
use rand::Rng;
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;
use refrain_train::Progress;

use super::Settings;
use crate::dataset::{Dataset, Site};
use crate::holdout::{Holdout, ONE_IN};

/// Without other validation data, the observed times are cut into this many blocks.
const BLOCKS: usize = 100;
/// A forecast is instead validated on the last row in this many, since it has to extrapolate.
const LAST_ONE_IN: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Train,
    Valid,
    Test,
}

/// The role of each row of each site.
pub(super) struct Split(Vec<Vec<Role>>);

fn is_observed(site: &Site, step: usize) -> bool {
    site.targets(step).iter().any(|value| !value.is_nan())
}

impl Split {
    /// The sites from `own` on are those of the validation file.
    pub fn new(
        dataset: &Dataset,
        own: usize,
        settings: &Settings,
        progress: &dyn Progress,
    ) -> Result<Self> {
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
            (
                Role::Valid,
                "--valid",
                &given.valid_sites,
                &given.valid_after,
            ),
            (Role::Test, "--test", &given.test_sites, &given.test_after),
        ];
        for (role, flag, sites, after) in sets {
            let whole = dataset.named(&format!("{flag}-sites"), sites)?;
            let start = dataset
                .time(&format!("{flag}-after"), after.as_deref())?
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
        ensure!(
            has(&split, Role::Train),
            "{name}: no row with a target is left to train on; check the targets, and the sites and times that are held out"
        );
        for (role, flag, sites, after) in sets {
            let is_given = !sites.is_empty()
                || after.is_some()
                || role == Role::Valid && own < dataset.sites.len();
            ensure!(
                !is_given || has(&split, role),
                "{name}: no row with a target is left for {flag}-sites or {flag}-after; the times run from {}",
                dataset.span()
            );
        }
        if !has(&split, Role::Valid) {
            split.hold_out(dataset, settings, progress);
            ensure!(
                has(&split, Role::Train) && has(&split, Role::Valid),
                "{name}: it has too few rows with a target to hold some out"
            );
        }
        Ok(split)
    }

    fn hold_out(&mut self, dataset: &Dataset, settings: &Settings, progress: &dyn Progress) {
        let (seed, reach) = (
            Seed::new(settings.train.seed).named("holdout"),
            self.reach(dataset, Role::Train),
        );
        let names: Vec<_> = reach
            .iter()
            .map(|&(site, _)| Some(dataset.sites[site].name.as_str()))
            .collect();
        let Holdout { held, groups } = Holdout::new(&names, seed);
        if !groups.is_empty() {
            for (&(site, end), _) in reach.iter().zip(held).filter(|(_, is_held)| *is_held) {
                self.0[site][..end].fill(Role::Valid);
            }
            let names: Vec<String> = groups.into_iter().map(String::from).collect();
            progress.note(&format!(
                "holding out {}: {}",
                counted(names.len(), "whole site"),
                a_few(&names)
            ));
        } else if settings.series.horizon > 0 {
            for (site, end) in reach {
                let observed: Vec<usize> = (0..end)
                    .filter(|&step| is_observed(&dataset.sites[site], step))
                    .collect();
                self.0[site][observed[observed.len() - observed.len().div_ceil(LAST_ONE_IN)]..end]
                    .fill(Role::Valid);
            }
            progress.note("holding out the last sixth of each site's training rows");
        } else {
            self.hold_out_blocks(dataset, &reach, seed);
            progress.note("holding out a tenth of the time, in blocks at random. New sites or years are harder: name some with --valid-sites or --valid-after");
        }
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
        let (blocks, mut rng) = (
            Vec::from_iter(times.chunks(times.len().div_ceil(BLOCKS))),
            seed.rng(),
        );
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
pub(super) fn reach(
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
