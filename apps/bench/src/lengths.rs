//! What length and raggedness cost.

use std::time::Duration;

use anyhow::{Context, Result};
use refrain_cli::{print, print_columns};

use crate::measure::time_steps;
use crate::prepared::Variation;
use crate::workloads::Workload;

const LONGEST: [usize; 5] = [100, 300, 1000, 3000, 10_000];
/// All batches take turns up to this often, so that a change in the machine's speed meets them alike.
const ROUNDS: u32 = 15;

/// Times `sleep` at each length, ragged and at full length, each for `duration`.
pub fn print_table(duration: Duration, json: bool) -> Result<()> {
    let packing = |variation| {
        Workload::Sleep
            .packing(variation)
            .context("sleep has no lengths")
    };
    let standard = Variation {
        few_profiles: false,
        length: 1.0,
        batch: 1.0,
        closed_gates: false,
        full_length: false,
    };
    let (usual, mut batches) = (packing(standard)?.steps(), Vec::new());
    for (longest, full_length) in LONGEST
        .into_iter()
        .flat_map(|longest| [(longest, false), (longest, true)])
    {
        let variation = Variation {
            length: longest as f64 / usual as f64,
            full_length,
            ..standard
        };
        batches.push((
            Workload::Sleep.prepare(variation)?,
            packing(variation)?.rows(),
            Vec::new(),
        ));
    }
    let rounds = (duration.as_millis() as u32 / 10).clamp(1, ROUNDS);
    for _ in 0..rounds {
        for (prepared, _, times) in &mut batches {
            prepared.step()?;
            times.extend(time_steps(prepared, 1, duration / rounds)?);
        }
    }
    let mut rows = vec![
        [
            "longest",
            "ragged ms",
            "full ms",
            "ratio",
            "ragged µs a row",
            "full µs a row",
        ]
        .map(String::from)
        .into(),
    ];
    for (longest, pair) in LONGEST.into_iter().zip(batches.chunks_mut(2)) {
        let [ragged, full] = [0, 1].map(|side| {
            let (_, rows, times) = &mut pair[side];
            times.sort_by(f64::total_cmp);
            (
                times[times.len() / 2],
                1e3 * times[times.len() / 2] / *rows as f64,
            )
        });
        if json {
            print(&serde_json::json!({ "longest": longest, "ragged_ms": ragged.0, "full_ms": full.0, "ragged_row_us": ragged.1, "full_row_us": full.1 }).to_string())?;
        }
        let cells = [ragged.0, full.0, ragged.0 / full.0, ragged.1, full.1]
            .map(|value| format!("{value:.2}"));
        rows.push([longest.to_string()].into_iter().chain(cells).collect());
    }
    if json { Ok(()) } else { print_columns(&rows) }
}
