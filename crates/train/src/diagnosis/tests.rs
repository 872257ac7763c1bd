//! The detectors on recorded steps, so that no test depends on the clock.

use refrain_tensor::Seed;

use super::*;
use crate::TrainSettings;
use crate::records::Totals;

/// `steps.csv` of a sound speech run on two cores, which other programs kept taking from it.
const NOISY: &str = include_str!("noisy_steps.csv");

/// That of a sound run on long utterances, whose memory nearly triples as the caches fill.
const CACHING: &str = include_str!("caching_steps.csv");

/// The noisy steps, repeated to `count`, each changed by `fault`.
fn run(count: usize, fault: impl Fn(&mut StepRecord, f64)) -> Vec<StepRecord> {
    let recorded = NOISY.lines().filter_map(crate::journal::parse_step).cycle();
    let step = |(mut record, step): (StepRecord, u64)| {
        record.step = step;
        fault(&mut record, step as f64);
        record
    };
    recorded.zip(1..).take(count).map(step).collect()
}

fn warnings(records: &[StepRecord]) -> Vec<(u64, String)> {
    let mut watch = Watch::new("frame", true);
    let of_step = |record: &StepRecord| {
        let step = record.step;
        watch
            .observe(record)
            .into_iter()
            .map(move |warning| (step, warning))
    };
    records.iter().flat_map(of_step).collect()
}

/// Checks that the fault gets one warning, with each of `parts`, within `steps`.
#[track_caller]
fn warns(steps: u64, parts: &[&str], fault: impl Fn(&mut StepRecord, f64)) {
    let found = warnings(&run(6000, fault));
    assert!(
        matches!(&found[..], [(step, warning)] if *step <= steps && parts.iter().all(|part| warning.contains(part))),
        "{found:?}"
    );
}

#[track_caller]
fn is_quiet(fault: impl Fn(&mut StepRecord, f64)) {
    assert_eq!(warnings(&run(6000, fault)), []);
}

fn slow_down(record: &mut StepRecord, factor: f64) {
    record.times.forward *= factor;
    record.times.backward *= factor;
}

fn add_memory(record: &mut StepRecord, megabytes: f64) {
    record.memory_mb = record.memory_mb.map(|memory| memory + megabytes as f32);
}

/// A number from 0 to 1 that follows from the other two.
fn chance(seed: u64, at: f64) -> f64 {
    rand::Rng::random(&mut Seed::new(seed).at(at as u64).rng())
}

#[test]
fn steps_that_grow_slower_are_noticed_with_their_phase() {
    warns(200, &["slower", "keeps its history"], |record, step| {
        record.times.backward *= step
    });
    warns(1500, &["slower", "piles up"], |record, step| {
        record.times.forward += 2e-5 * step
    });
    warns(4500, &["slower"], |record, step| {
        record.times.backward += 1e-4 * (step - 3000.0).max(0.0)
    });
}

#[test]
fn a_leak_is_noticed_whether_fast_slow_or_late() {
    warns(400, &["memory keeps growing"], |record, step| {
        add_memory(record, 20.0 * step)
    });
    warns(6000, &["memory keeps growing"], |record, step| {
        add_memory(record, 0.03 * step)
    });
    warns(4500, &["memory keeps growing", "or 1"], |record, step| {
        add_memory(record, 1.5 * (step - 3000.0).max(0.0))
    });
}

#[test]
fn stalls_that_recur_are_noticed_with_their_rhythm() {
    warns(200, &["about every 21 steps", "quota"], |record, step| {
        record.times.forward += [0.67, 1.24].get(step as usize % 21).unwrap_or(&0.0);
    });
    warns(
        400,
        &["about every 50 steps", "slow disk"],
        |record, step| record.times.load += 0.5 * f64::from(step % 50.0 == 0.0),
    );
    warns(1000, &["stalling:", "Another program"], |record, step| {
        record.times.backward += f64::from(chance(1, step) < 0.03)
    });
}

#[test]
fn a_slow_loader_is_noticed() {
    warns(400, &["loading starves"], |record, _| {
        record.times.load += 0.02
    });
}

#[test]
fn a_sound_run_is_quiet_on_any_machine() {
    assert_eq!(warnings(&run(100_000, |_, _| ())), []);
    // A machine whose speed jumps within a factor of four, at any of these intervals.
    for (seed, interval) in (0..120).zip([10.0, 30.0, 100.0, 300.0, 1000.0].into_iter().cycle()) {
        is_quiet(|record, step| slow_down(record, 4f64.powf(chance(seed, step / interval))));
    }
    is_quiet(|record, step| slow_down(record, if step > 500.0 { 8.0 } else { 1.0 }));
    is_quiet(|record, step| slow_down(record, 1.0 + 0.4 * step / 6000.0));
    // A laptop that sleeps, rare hiccups, and a burst of them.
    is_quiet(|record, step| record.times.forward += 3600.0 * f64::from(step == 700.0));
    is_quiet(|record, step| record.times.forward += 0.2 * f64::from(chance(2, step) < 0.002));
    is_quiet(|record, step| {
        record.times.forward += 0.2 * f64::from(step < 200.0 && chance(3, step) < 0.1)
    });
}

#[test]
fn data_and_caches_that_explain_a_rise_are_quiet() {
    let caching: Vec<_> = CACHING
        .lines()
        .filter_map(crate::journal::parse_step)
        .collect();
    assert_eq!((caching.len(), warnings(&caching)), (756, vec![]));
    // Batches sorted by length, and windows whose sequences end one by one.
    is_quiet(|record, step| {
        record.items *= 1 + step as usize / 100;
        slow_down(record, 1.0 + (step / 100.0).floor());
        add_memory(record, step / 5.0);
    });
    is_quiet(|record, step| record.items = record.items * (6001 - step as usize) / 6000);
    is_quiet(|record, step| add_memory(record, 300.0 * step.ln()));
    is_quiet(|record, step| add_memory(record, 500.0 * f64::from(step > 900.0)));
    is_quiet(|record, _| record.memory_mb = None);
    // The first batch of each epoch.
    is_quiet(|record, step| {
        record.epoch = 1 + step as usize / 20;
        record.times.load += f64::from(step % 20.0 == 0.0);
    });
}

#[test]
fn the_summary_says_where_the_time_went_and_what_would_help() {
    let sentences = |batch_size, threads, fault: fn(&mut StepRecord, f64)| {
        let mut totals = Totals::default();
        run(1000, fault)
            .iter()
            .for_each(|record| totals.add(&Totals::of(record)));
        let settings = &TrainSettings {
            batch_size,
            ..TrainSettings::default()
        };
        Account {
            totals,
            preparing: 0.0,
            item: "frame",
            owns_loader: batch_size == 16,
            settings,
            threads,
            ranks: 1,
            backend: Default::default(),
            cores: 4,
            profile: None,
        }
        .sentences()
        .join(" ")
    };
    let slow = |record: &mut StepRecord, _| slow_down(record, 100.0);
    let even = sentences(16, 4, |record, _| {
        (record.items, record.memory_mb) = (500, Some(64.0));
        record.times = Default::default();
        (record.times.forward, record.times.backward) = (0.002, 0.003);
    });
    assert!(even.starts_with(
        "The run took 5 s: 60% backward, 40% forward. A step of 500 frames took 5 ms on 4 threads, which is 100,000 frames a second, in at most 64 MB."
    ), "{even}");
    for (text, advice) in [
        (
            sentences(16, 4, |record, _| record.times.load += 1.0),
            "waited for batches",
        ),
        (
            sentences(16, 4, |record, _| record.times.update += 1.0),
            "`train.accumulate`",
        ),
        (sentences(1, 4, slow), "Batches of one"),
        (sentences(16, 8, slow), "use `run.threads = 4`"),
        (sentences(16, 1, slow), "more `run.threads`"),
    ] {
        assert!(text.contains(advice) && !even.contains(advice), "{text}");
    }
    // Nothing follows the account where a run is short, or its user has nothing to change.
    for text in [
        sentences(1, 1, |_, _| ()),
        sentences(4, 4, slow),
        sentences(8, 4, |record, _| record.times.load += 1.0),
        sentences(16, 4, |record, _| record.times.validate += 1.0),
    ] {
        assert!(text.ends_with(" MB."), "{text}");
    }
}
