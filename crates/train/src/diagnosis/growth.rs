//! Step time or memory that keeps rising.

use refrain_report::words::{duration, number};

use super::detector::Detector;
use crate::StepRecord;
use crate::buckets::Buckets;

/// A stretch of the run is cut into this many parts, and each is judged by its least value,
/// since noise only ever adds.
const PARTS: usize = 8;
const BUCKETS: usize = 8 * PARTS;
/// A stretch is judged once it has this many steps and seconds.
const LEAST_STEPS: usize = 64;
const LEAST_SECONDS: f64 = 1.0;
/// A rise is steady if all but one of its stages have this share of it, which a change of the
/// machine's speed does not.
const STAGE_SHARE: f64 = 1.0 / 30.0;
/// And if its last four stages have this share. A straight line's have 57%, and those of a cache
/// that is filling up have less.
const LATE_SHARE: f64 = 0.45;
/// The rise in time that counts.
const TIME_RATIO: f64 = 2.0;
/// The rise in memory that counts.
const MEMORY_MB: f64 = 50.0;
const MEMORY_RATIO: f64 = 1.25;
/// The allocator's caches fill as batches of new sizes come, so a shorter stretch needs more.
const CACHING_STEPS: usize = 1000;
const CACHING_RATIO: f64 = 2.0;
/// Real growth is still there at this many looks in a row.
const LOOKS: usize = 4;

/// The least of each measure over some steps.
#[derive(Clone, Copy)]
struct Floor {
    steps: usize,
    seconds: f64,
    /// The largest step so far.
    most_items: f64,
    per_item: f64,
    per_step: f64,
    backward: f64,
    memory_mb: f64,
}

impl Floor {
    fn merge(&mut self, other: &Self) {
        self.steps += other.steps;
        self.seconds += other.seconds;
        self.most_items = other.most_items;
        self.per_item = self.per_item.min(other.per_item);
        self.per_step = self.per_step.min(other.per_step);
        self.backward = self.backward.min(other.backward);
        self.memory_mb = self.memory_mb.min(other.memory_mb);
    }
}

type Parts = [Floor; PARTS];
type Verdict = dyn Fn(&Parts) -> Option<String>;

pub(super) struct Growth {
    floors: Buckets<Floor>,
    verdict: Box<Verdict>,
    looks: usize,
    most_items: f64,
}

fn rises_steadily(values: [f64; PARTS]) -> bool {
    let rise = values[PARTS - 1] - values[0];
    let is_stage = |pair: &&[f64]| pair[1] - pair[0] > STAGE_SHARE * rise;
    let stages = values.windows(2).filter(is_stage);
    stages.count() >= PARTS - 2 && values[PARTS - 1] - values[PARTS / 2 - 1] > LATE_SHARE * rise
}

impl Growth {
    fn new(verdict: impl Fn(&Parts) -> Option<String> + 'static) -> Self {
        Self {
            floors: Buckets::new(BUCKETS, Floor::merge),
            verdict: Box::new(verdict),
            looks: 0,
            most_items: 0.0,
        }
    }

    /// Longer batches make steps slower, and emptier ones make items slower. A fault does both.
    pub fn of_time(item: &str) -> Self {
        let item = item.to_owned();
        Self::new(move |parts @ [first, .., last]| {
            let ratio = last.per_item / first.per_item;
            let grows = ratio >= TIME_RATIO && last.per_step >= TIME_RATIO.sqrt() * first.per_step;
            let cause = if last.backward - first.backward > 0.7 * (last.per_item - first.per_item) {
                "The growth is in the backward pass, so a tensor probably keeps its history from step to step: pass state on with `carry`"
            } else {
                "Something probably piles up from step to step, such as a list that is searched or a tensor that is added to; `Run::profile` shows whether a layer is to blame"
            };
            (grows && rises_steadily(parts.map(|part| part.per_item))).then(|| {
                format!(
                    "steps keep getting slower: each {item} takes {} times as long as it did, and a step has gone from {} to {}. {cause}",
                    number(ratio), duration(first.per_step), duration(last.per_step)
                )
            })
        })
    }

    /// Batches that grow, as when they are sorted by length, explain more memory.
    pub fn of_memory() -> Self {
        Self::new(|parts @ [first, .., last]| {
            let (before, now) = (first.memory_mb, last.memory_mb);
            let ratio = match first.steps * PARTS {
                ..CACHING_STEPS => CACHING_RATIO,
                _ => MEMORY_RATIO,
            };
            let grows = now - before >= MEMORY_MB
                && now >= ratio * before
                && last.most_items / first.most_items < (now / before).sqrt();
            (grows && rises_steadily(parts.map(|part| part.memory_mb))).then(|| {
                format!(
                    "memory keeps growing: from {} to {} MB, or {} MB a step. Tensors from earlier steps are probably being kept, as when outputs or losses are collected; keep numbers instead, or `detach` them",
                    number(before), number(now), number((now - before) / (first.steps * (PARTS - 1)) as f64)
                )
            })
        })
    }

    fn judge(&self, stretch: &[Floor]) -> Option<String> {
        let (whole, width) = (self.floors.merged(stretch), stretch.len() / PARTS);
        if whole.steps < LEAST_STEPS || whole.seconds < LEAST_SECONDS {
            return None;
        }
        (self.verdict)(&std::array::from_fn(|part| {
            self.floors.merged(&stretch[part * width..][..width])
        }))
    }
}

impl Detector for Growth {
    fn observe(&mut self, record: &StepRecord) -> Option<String> {
        let (items, compute) = (record.items as f64, record.times.compute());
        self.most_items = self.most_items.max(items);
        let filled = self.floors.push(Floor {
            steps: 1,
            seconds: compute,
            most_items: self.most_items,
            per_item: compute / items,
            per_step: compute,
            backward: record.times.backward / items,
            memory_mb: record.memory_mb.map_or(f64::NAN, f64::from),
        });
        if !filled {
            return None;
        }
        // Stretches that end now, from the whole run down to an eighth for growth that starts late.
        let all = self.floors.all();
        let warning = (1..=all.len() / PARTS)
            .rev()
            .find_map(|width| self.judge(&all[all.len() - width * PARTS..]));
        self.looks = if warning.is_some() { self.looks + 1 } else { 0 };
        warning.filter(|_| self.looks >= LOOKS)
    }
}
