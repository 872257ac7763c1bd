//! Dividing recordings without cutting through one, or through a subject.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::SliceRandom;
use refrain_models::Per;
use refrain_recipes_core::{Result, ensure_data};
use refrain_report::words::{a_few, counted};
use refrain_tensor::Seed;

use crate::recordings::Recordings;

/// Recordings that stay together: a subject's, or one alone.
#[derive(Clone, Default)]
pub(crate) struct Group {
    pub name: String,
    pub recordings: Vec<usize>,
    /// Where each recording has one label, that of the first. Splits spread these evenly.
    stratum: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Groups {
    /// `subject` or `recording`.
    pub noun: &'static str,
    pub all: Vec<Group>,
}

impl Groups {
    /// The groups of the recordings whose labels have been read, without those that have none at all.
    pub fn new(recordings: &Recordings, subjects: Option<&[String]>, per: Per) -> Self {
        let mut by_name = BTreeMap::<&String, Vec<usize>>::new();
        for (index, labels) in recordings.labels.iter().enumerate() {
            if labels.iter().any(Option::is_some) {
                let own = &recordings.dataset.sites[index].name;
                let name = subjects.map_or(own, |subjects| &subjects[index]);
                by_name.entry(name).or_default().push(index);
            }
        }
        let group = |(name, own): (&String, Vec<usize>)| Group {
            name: name.clone(),
            stratum: recordings.labels[own[0]][0].filter(|_| per == Per::Sequence),
            recordings: own,
        };
        Self {
            noun: subjects.map_or("recording", |_| "subject"),
            all: by_name.into_iter().map(group).collect(),
        }
    }

    /// Joins the groups that have copies of one recording, which have the same `originals`. If that would
    /// leave nothing to validate on, they stay apart, and the overlap is warned of.
    pub fn join_copies(&mut self, originals: &[usize]) {
        let (apart, mut owners) = (self.all.clone(), BTreeMap::new());
        for index in 0..self.all.len() {
            let own = self.all[index].recordings.iter();
            let others = own.filter_map(|&recording| owners.get(&originals[recording]).copied());
            for other in BTreeSet::<usize>::from_iter(others) {
                let other = std::mem::take(&mut self.all[other]);
                self.all[index].name = format!("{} + {}", other.name, self.all[index].name);
                self.all[index].recordings.extend(other.recordings);
            }
            for &recording in &self.all[index].recordings {
                owners.insert(originals[recording], index);
            }
        }
        self.all.retain(|group| !group.recordings.is_empty());
        if self.all.len() < 2 {
            self.all = apart;
        }
    }

    pub fn recordings(&self) -> Vec<usize> {
        let all = self.all.iter().flat_map(|group| &group.recordings);
        let mut all: Vec<usize> = all.copied().collect();
        all.sort_unstable();
        all
    }

    pub fn names(&self) -> Vec<String> {
        self.all.iter().map(|group| group.name.clone()).collect()
    }

    /// Their number, and the first names.
    pub fn listed(&self) -> String {
        let mut names = self.names();
        names.sort();
        format!("{}: {}", counted(names.len(), self.noun), a_few(&names))
    }

    /// Deals the groups into `parts`, and returns all but one `part`, and that one.
    pub fn without(&self, part: usize, parts: usize, seed: Seed) -> [Self; 2] {
        let mut dealt = self.all.clone();
        dealt.shuffle(&mut seed.rng());
        dealt.sort_by_key(|group| group.stratum);
        let (noun, mut sides) = (self.noun, [Vec::new(), Vec::new()]);
        for (place, group) in dealt.into_iter().enumerate() {
            sides[usize::from(place % parts == part)].push(group);
        }
        sides.map(|all| Self { noun, all })
    }

    /// The groups to train on, and one in `one_in` to validate on. `file` is for the error.
    pub fn hold_out(&self, one_in: usize, seed: Seed, file: &str) -> Result<[Self; 2]> {
        ensure_data!(
            self.all.len() >= 2,
            "{file}: it has labels for {}, and training holds out whole ones; give more, name the column of recordings with `columns.id`, or give others with `run.valid`",
            counted(self.all.len(), self.noun)
        );
        let parts = one_in.min(self.all.len());
        Ok(self.without(parts / 2, parts, seed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_is_in_one_part_and_each_part_has_every_stratum() {
        let group = |index: usize| Group {
            name: index.to_string(),
            recordings: vec![2 * index, 2 * index + 1],
            stratum: Some(u32::from(index < 4)),
        };
        let groups = Groups {
            noun: "subject",
            all: (0..22).map(group).collect(),
        };
        let mut tested = Vec::new();
        for part in 0..4 {
            let [rest, own] = groups.without(part, 4, Seed::new(1));
            assert_eq!(
                own.all
                    .iter()
                    .filter(|group| group.stratum == Some(1))
                    .count(),
                1
            );
            assert!((5..=6).contains(&own.all.len()) && own.all.len() + rest.all.len() == 22);
            assert!(
                rest.recordings()
                    .iter()
                    .all(|recording| !own.recordings().contains(recording))
            );
            tested.extend(own.recordings());
        }
        tested.sort_unstable();
        assert!(tested.into_iter().eq(0..44));
        let held = |seed| groups.hold_out(10, Seed::new(seed), "").unwrap()[1].recordings();
        assert!(held(1).len() == 4 && held(1) == held(1) && held(1) != held(2));
    }
}
