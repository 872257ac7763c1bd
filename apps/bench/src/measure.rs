//! Timing a workload.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::prepared::Prepared;

const LEAST_WARM_UP_STEPS: usize = 2;
const LEAST_STEPS: usize = 5;

/// One line of `--json`.
#[derive(Serialize)]
pub struct Measurement {
    pub workload: String,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub gflops: f64,
    /// The most resident memory of the whole process so far. Only Linux says.
    pub peak_mb: Option<f64>,
    pub steps: usize,
}

/// The median, the 99th percentile and the largest of some times.
pub fn quantiles(times: &[f64]) -> [f64; 3] {
    let (mut sorted, count) = (times.to_vec(), times.len());
    sorted.sort_by(f64::total_cmp);
    [count / 2, (count * 99).div_ceil(100) - 1, count - 1].map(|rank| sorted[rank])
}

/// Prints a result as `object` if `json` is asked for, and else as `text`.
pub fn report(json: bool, object: serde_json::Value, text: String) -> Result<()> {
    refrain_cli::print(&if json { object.to_string() } else { text })
}

/// Steps for a fifth of `duration` to warm up, and then for `duration`.
pub fn measure(name: String, prepared: &mut Prepared, duration: Duration) -> Result<Measurement> {
    time_steps(prepared, LEAST_WARM_UP_STEPS, duration / 5)?;
    let times = time_steps(prepared, LEAST_STEPS, duration)?;
    let [median_ms, p99_ms, _] = quantiles(&times);
    Ok(Measurement {
        workload: name,
        median_ms,
        p99_ms,
        gflops: prepared.operations / median_ms / 1e6,
        peak_mb: peak_megabytes(),
        steps: times.len(),
    })
}

/// The milliseconds of each call, for `duration` and at `least` that many.
pub fn time_calls<T>(
    least: usize,
    duration: Duration,
    mut call: impl FnMut() -> Result<T>,
) -> Result<Vec<f64>> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < least || start.elapsed() < duration {
        let before = Instant::now();
        std::hint::black_box(call()?);
        times.push(before.elapsed().as_secs_f64() * 1e3);
    }
    Ok(times)
}

/// The same for a workload's steps.
pub fn time_steps(prepared: &mut Prepared, least: usize, duration: Duration) -> Result<Vec<f64>> {
    time_calls(least, duration, || match prepared.step()? {
        loss if loss.is_finite() => Ok(()),
        loss => bail!("the loss is {loss}, so the timing would mean nothing"),
    })
}

fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes = peak?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}
