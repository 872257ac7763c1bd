//! Groups of duplicates that do not chain: each member is a duplicate of its group's representative.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use refrain_recipes_core::Result;
use refrain_text::files::Question;
use refrain_train::Progress;

use crate::matcher::{CHUNK, plain};
use crate::search::Index;

/// The nearest questions that each is compared with at first.
const NEAREST: usize = 5;

/// Questions that ask the same.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cluster<'a> {
    /// The representative and then the others, each with its probability of being a duplicate of that.
    pub members: Vec<(&'a Question, f64)>,
}

impl<'a> Index<'a> {
    /// Divides the questions into groups, the largest first. One without a duplicate is a group of
    /// its own.
    ///
    /// The question whose duplicates have the most probability becomes a representative and takes
    /// them. Their neighbours join if they too are its duplicates. Then the next free one does so.
    pub fn cluster(&self, progress: &dyn Progress) -> Result<Vec<Cluster<'a>>> {
        // Copies of a text would fill each other's lists, so the first stands for them all.
        let (count, mut firsts) = (self.questions.len(), HashMap::new());
        let (mut copies, mut near) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (row, question) in self.questions.iter().enumerate() {
            let first = *firsts.entry(plain(&question.text)).or_insert(row);
            copies[if question.text.trim().is_empty() {
                row
            } else {
                first
            }]
            .push(row);
        }
        let rows = Vec::from_iter((0..count).filter(|&row| !copies[row].is_empty()));
        let mut pairs = BTreeSet::new();
        for (&row, others) in rows.iter().zip(self.shortlists(&rows, NEAREST, progress)?) {
            let is_candidate =
                |&other: &usize| !copies[other].is_empty() && self.may_match(row, other);
            let others = others.into_iter().filter(is_candidate);
            pairs.extend(others.map(|other| (row.min(other), row.max(other))));
        }
        let pairs = Vec::from_iter(pairs);
        let (mut known, mut weights) = (BTreeMap::new(), vec![0.0; count]);
        progress.begin("comparing", pairs.len());
        for pairs in pairs.chunks(CHUNK) {
            for (&(one, other), probability) in pairs.iter().zip(self.score(pairs)?) {
                known.insert((one, other), probability);
                if probability >= self.threshold {
                    near[one].push(other);
                    near[other].push(one);
                    weights[one] += probability * copies[other].len() as f64;
                    weights[other] += probability * copies[one].len() as f64;
                }
            }
            progress.advance(pairs.len(), "");
        }
        progress.end();

        let (mut order, mut is_taken, mut clusters) = (rows, vec![false; count], Vec::new());
        let weight = |row: usize| weights[row] + copies[row].len() as f64;
        order.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        for centre in order {
            if std::mem::replace(&mut is_taken[centre], true) {
                continue;
            }
            let (mut members, mut tried, mut expanded) = (vec![(centre, 1.0)], BTreeSet::new(), 0);
            while expanded < members.len() {
                let next = members[expanded..].iter().flat_map(|own| &near[own.0]);
                let next = next.filter(|&&own| !is_taken[own] && tried.insert(own));
                let next = Vec::from_iter(next.map(|&own| (own.min(centre), own.max(centre))));
                let new =
                    Vec::from_iter(next.iter().copied().filter(|own| !known.contains_key(own)));
                known.extend(new.iter().copied().zip(self.score(&new)?));
                expanded = members.len();
                for pair in next.into_iter().filter(|own| known[own] >= self.threshold) {
                    let member = pair.0 + pair.1 - centre;
                    is_taken[member] = true;
                    members.push((member, known[&pair]));
                }
            }
            members[1..].sort_by(|a, b| b.1.total_cmp(&a.1));
            let all = members.iter().flat_map(|&(own, probability)| {
                let rows = copies[own].iter();
                rows.map(move |&row| (&self.questions[row], probability))
            });
            let members = all.collect();
            clusters.push(Cluster { members });
        }
        clusters.sort_by_key(|own| std::cmp::Reverse(own.members.len()));
        Ok(clusters)
    }
}
