//! `refrain-bench`: the time of a training step on fixed workloads.

mod check;
mod cnn_gru;
mod layer;
mod lengths;
mod measure;
mod prepared;
mod siamese;
mod speech;
mod steady;
mod workloads;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum, value_parser};
use refrain_cli::{HardwareFlags, print};
use refrain_kernels::{Engine, Isa, Precision, measure_peak};
use refrain_tensor::Recycler;
use refrain_train::Progress;
use serde_json::json;

use measure::{quantiles, report};
use prepared::{Prepared, Variation};
use workloads::Workload;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler::new();

/// Time whole training steps: forward, loss, backward and an Adam update
#[derive(Parser)]
#[command(name = "refrain-bench", version)]
struct Flags {
    /// The workloads to run [default: all]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    hardware: HardwareFlags,
    /// bf16 rounds the factors of training's products, on a CPU with AMX or AVX512-BF16
    #[arg(long, default_value = "f32", value_parser = ["f32", "bf16"], conflicts_with_all = ["check", "steady"])]
    precision: String,
    /// Multiply every length by this
    #[arg(long, value_name = "X", default_value = "1", value_parser = moderate)]
    scale_length: f64,
    /// Multiply the number of sequences by this
    #[arg(long, value_name = "X", default_value = "1", value_parser = moderate)]
    scale_batch: f64,
    /// Start with every weight at -0.1 and inputs that close the gates, which must cost nothing
    #[arg(long)]
    closed_gates: bool,
    /// Make every sequence as long as the longest
    #[arg(long)]
    full_length: bool,
    /// Instead, time sleep from 100 to 10,000 steps, ragged and at full length
    #[arg(long, conflicts_with_all = ["workloads", "peak", "steady", "scale_length", "scale_batch", "closed_gates", "full_length"])]
    lengths: bool,
    /// How long to time each workload
    #[arg(long, value_name = "X", default_value = "3", value_parser = moderate)]
    seconds: f64,
    /// Measure the machine's multiply-add rate instead
    #[arg(long, conflicts_with = "workloads")]
    peak: bool,
    /// Instead, train with carried state for this many steps, and compare the first tenth with the last
    #[arg(long, value_name = "STEPS", num_args = 0..=1, default_missing_value = "20000", value_parser = value_parser!(u32).range(10..=10_000_000),
      conflicts_with_all = ["workloads", "peak", "scale_length", "scale_batch", "closed_gates", "full_length", "seconds"])]
    steady: Option<u32>,
    /// Instead, time one layer, such as lstm,64,256,16,150 or bigru,8,32,1,500
    #[arg(long, value_name = "CELL,INPUT,HIDDEN,BATCH,LENGTH", conflicts_with_all = ["workloads", "peak", "steady", "lengths", "mfcc", "beam"])]
    shape: Option<layer::Shape>,
    /// What to time of that layer
    #[arg(long, default_value = "train", requires = "shape")]
    mode: layer::Mode,
    /// Instead, time each of this many forward calls of small-lstm with carried state
    #[arg(long, value_name = "CALLS", num_args = 0..=1, default_missing_value = "5000", value_parser = value_parser!(u32).range(10..=10_000_000),
      conflicts_with_all = ["workloads", "peak", "steady", "lengths", "mfcc", "beam", "shape"])]
    latency: Option<u32>,
    /// Instead, compare the workloads' losses and gradients on --device with the CPU's
    #[arg(long, conflicts_with_all = ["peak", "steady", "lengths", "mfcc", "beam", "shape", "latency"])]
    check: bool,
    /// Instead of timing a workload or shape, write its weights, data and first losses, for the peers
    #[arg(long, value_name = "FILE.safetensors", conflicts_with_all = ["peak", "steady", "lengths", "mfcc", "beam", "latency", "check"])]
    export: Option<PathBuf>,
    #[command(flatten)]
    speech: speech::SpeechFlags,
}

impl Flags {
    fn variation(&self) -> Variation {
        Variation {
            length: self.scale_length,
            batch: self.scale_batch,
            closed_gates: self.closed_gates,
            full_length: self.full_length,
            few_profiles: self.check,
            without_dropout: self.export.is_some(),
        }
    }
}

fn moderate(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(value) if value > 0.0 && value <= 1000.0 => Ok(value),
        _ => Err("expected a number above 0 and at most 1000"),
    }
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    refrain_cli::run(flags.hardware, |progress| {
        let mut engine = Engine::current()?;
        if flags.precision == "bf16" && engine.isa().has_bf16() {
            engine = engine.with_precision(Precision::Bf16);
        } else if flags.precision == "bf16" {
            progress.note("--precision bf16 needs a CPU with AMX or AVX512-BF16, so this is f32");
        }
        engine.scope(|| run(&flags, progress))
    })
}

fn run(flags: &Flags, progress: &dyn Progress) -> Result<()> {
    let duration = Duration::from_secs_f64(flags.seconds);
    let (json, variation) = (flags.json, flags.variation());
    match flags.workloads[..] {
        _ if let Some(steps) = flags.steady => steadiness(steps as usize, json, progress),
        [] if flags.check => check::run(Workload::value_variants(), variation, json),
        _ if flags.check => check::run(&flags.workloads, variation, json),
        _ if flags.lengths => lengths::print_table(variation, duration, json),
        _ if let Some(data) = &flags.speech.mfcc => speech::mfcc(data.as_deref(), duration, json),
        _ if let Some(ark) = &flags.speech.beam => speech::beam(ark, &flags.speech, duration, json),
        _ if flags.peak => peak(json),
        _ if let Some(calls) = flags.latency => latency(calls as usize, json),
        _ if let Some(shape) = &flags.shape => {
            run_here(&shape.name, shape.prepare(flags.mode, variation)?, flags)
        }
        [workload] => run_here(&workload.name(), workload.prepare(variation)?, flags),
        _ if flags.export.is_some() => bail!("--export takes one workload, or --shape"),
        [] => run_apart(Workload::value_variants(), flags),
        _ => run_apart(&flags.workloads, flags),
    }
}

fn peak(json: bool) -> Result<()> {
    let engine = Engine::current()?;
    let (isa, threads) = (engine.isa().name(), engine.threads());
    let gflops = (0..10).map(|_| measure_peak(&engine)).fold(0.0, f64::max);
    let object = json!({ "isa": isa, "has_bf16": engine.isa().has_bf16(), "threads": threads, "peak_gflops": gflops });
    let text = format!("{gflops:.1} GFLOP/s with {isa} on {threads} threads");
    report(json, object, text)
}

fn steadiness(steps: usize, json: bool, progress: &dyn Progress) -> Result<()> {
    let result = steady::measure(steps, progress)?;
    if json {
        return print(&serde_json::to_string(&result)?);
    }
    print("             first tenth  last tenth   ratio")?;
    for (name, [first, last]) in [
        ("median ms", result.median_ms),
        ("in controls", result.median_controls),
        ("p99 ms", result.p99_ms),
        ("memory MB", result.memory_mb),
    ] {
        let ratio = last / first;
        print(&format!("{name:<12}{first:>12.3}{last:>12.3}{ratio:>8.2}"))?;
    }
    let slowest = result.slowest_ms;
    print(&format!(
        "the slowest of {steps} steps took {slowest:.1} ms"
    ))
}

/// The slow calls are those of over twice the median, so that a recurring stall shows its period.
fn latency(calls: usize, json: bool) -> Result<()> {
    let times = layer::carried_calls(calls)?;
    let [median, p99, slowest] = quantiles(&times);
    let slow = Vec::from_iter((0..calls).filter(|&call| times[call] > 2.0 * median));
    print(&match json {
        true => serde_json::json!({ "calls": calls, "median_ms": median, "p99_ms": p99, "slowest_ms": slowest, "slow_calls": slow }).to_string(),
        false => format!("median {median:.3} ms  p99 {p99:.3} ms  slowest {slowest:.3} ms  {} of {calls} calls over twice the median", slow.len()),
    })
}

fn run_here(name: &str, mut prepared: Prepared, flags: &Flags) -> Result<()> {
    if let Some(path) = &flags.export {
        let written = prepared.export(path);
        return written.with_context(|| format!("{name} to {}", path.display()));
    }
    let duration = Duration::from_secs_f64(flags.seconds);
    let result = measure::measure(name.into(), &mut prepared, duration)?;
    if flags.json {
        return print(&serde_json::to_string(&result)?);
    }
    let memory = result.peak_mb.map(|peak| format!("  peak {peak:4.0} MB"));
    let memory = memory.unwrap_or_default();
    print(&format!(
        "{:<10}  median {:9.3} ms  p99 {:9.3} ms  {:6.1} GFLOP/s{memory}",
        result.workload, result.median_ms, result.p99_ms, result.gflops
    ))
}

/// Each workload gets a process, so that its peak memory is its own.
fn run_apart(workloads: &[Workload], flags: &Flags) -> Result<()> {
    for &workload in workloads {
        let numbers = [
            ("scale-length", flags.scale_length),
            ("scale-batch", flags.scale_batch),
            ("seconds", flags.seconds),
        ];
        let precision = format!("--precision={}", flags.precision);
        let status = Command::new(std::env::current_exe()?)
            .arg(workload.name())
            .args(numbers.map(|(flag, value)| format!("--{flag}={value}")))
            .args(flags.json.then_some("--json"))
            .args(Isa::detect()?.has_bf16().then_some(precision))
            .args(flags.full_length.then_some("--full-length"))
            .args(flags.closed_gates.then_some("--closed-gates"))
            .arg(format!("--threads={}", Engine::current()?.threads()))
            .arg(format!("--device={}", refrain_tensor::Backend::current()))
            .status()?;
        ensure!(status.success(), "{} failed: {status}", workload.name());
    }
    Ok(())
}
