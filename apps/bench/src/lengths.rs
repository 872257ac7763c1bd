//! What length and raggedness cost.

use std::time::Duration;

use anyhow::{Context, Result};
use refrain_cli::{print, print_columns};

use crate::measure::{quantiles, time_steps};
use crate::prepared::Variation;
use crate::workloads::Workload;

const LONGEST: [usize; 5] = [100, 300, 1000, 3000, 10_000];
/// All batches take turns up to this often, so that a change in the machine's speed meets them alike.
const ROUNDS: u32 = 15;

/// Times `sleep` at each length, ragged and at full length, each for `duration`.
pub fn print_table(standard: Variation, duration: Duration, json: bool) -> Result<()> {
    let sleep = Workload::Sleep;
    let packing = |variation| sleep.packing(variation).context("sleep has no lengths");
    let (usual, mut batches) = (packing(standard)?.steps(), Vec::new());
    for longest in LONGEST {
        for full_length in [false, true] {
            let mut variation = standard;
            variation.length = longest as f64 / usual as f64;
            variation.full_length = full_length;
            let prepared = sleep.prepare(variation)?;
            batches.push((prepared, packing(variation)?.rows(), Vec::new()));
        }
    }
    let rounds = (duration.as_millis() as u32 / 10).clamp(1, ROUNDS);
    for _ in 0..rounds {
        for (prepared, _, times) in &mut batches {
            prepared.step()?;
            times.extend(time_steps(prepared, 1, duration / rounds)?);
        }
    }
    let header = "longest,ragged ms,full ms,ratio,ragged µs a row,full µs a row";
    let mut rows = vec![Vec::from_iter(header.split(',').map(String::from))];
    for (longest, pair) in LONGEST.into_iter().zip(batches.chunks(2)) {
        let [ragged, full] = [0, 1].map(|side| {
            let (_, rows, times) = &pair[side];
            let [median, ..] = quantiles(times);
            (median, 1e3 * median / *rows as f64)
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
