//! The flags that say what to compute on.

use std::ffi::OsStr;

use clap::{Args, value_parser};
use refrain_tensor::Backend;
use refrain_train::Ranks;

pub(crate) const MOST_THREADS: u16 = 1024;

/// `--threads` and `--device`, to pass to [`run`](crate::run).
#[derive(Args, Clone, Copy, Debug, Default)]
pub struct HardwareFlags {
    /// Threads to compute with [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=i64::from(MOST_THREADS)))]
    pub(crate) threads: Option<u16>,
    /// cpu, cuda or cuda:N. plain is the GPU's slow path on the CPU, for checking it
    #[arg(long, global = true, default_value = "cpu", value_parser = str::parse::<Backend>)]
    pub(crate) device: Backend,
    /// The threads that a config file gives this machine.
    #[arg(skip)]
    pub(crate) recorded: Option<usize>,
    #[arg(skip)]
    pub(crate) trains: bool,
}

impl HardwareFlags {
    /// Makes `--device` that of the process.
    #[doc(hidden)]
    pub fn select_device(self) -> anyhow::Result<()> {
        Ok(self.device.select()?)
    }

    /// Without the flag, a config file, `RAYON_NUM_THREADS` or else the cores decide. The ranks
    /// on a machine share the first and the last.
    pub fn threads(self) -> usize {
        let share = |all: usize| (all / Ranks::on_this_machine()).max(1);
        let from_environment = || {
            let text = std::env::var("RAYON_NUM_THREADS").ok()?;
            text.parse().ok().filter(|&count| count > 0)
        };
        (self.threads.map(usize::from))
            .or(self.recorded.map(share))
            .or_else(from_environment)
            .unwrap_or_else(|| share(cores()))
    }
}

/// The cores that the ranks on this machine have together.
fn cores() -> usize {
    let own = std::thread::available_parallelism().map_or(1, usize::from);
    // The start of this name differs among Open MPI's versions.
    let says_bound = |name: &OsStr| {
        name.to_string_lossy()
            .to_lowercase()
            .ends_with("_bound_at_launch")
    };
    if !std::env::vars_os().any(|(name, _)| says_bound(&name)) {
        return own;
    }
    let machine = sysinfo::System::new().map_or(own, |mut system| {
        system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
        system.cpus().len()
    });
    of_bound_ranks(own, Ranks::on_this_machine(), machine)
}

/// A rank that is bound sees its `own` cores alone. Those of a socket may be another rank's too.
fn of_bound_ranks(own: usize, ranks: usize, machine: usize) -> usize {
    (own * ranks).min(machine.max(own))
}

/// What a run records: the threads of all ranks here, unless they outnumber the cores.
pub(crate) fn machines_threads() -> usize {
    let own = rayon::current_num_threads();
    (own * Ranks::on_this_machine()).min(cores().max(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bound_ranks_keep_their_cores_and_share_a_socket() {
        let threads = |own, ranks| of_bound_ranks(own, ranks, 32) / ranks;
        assert_eq!([threads(4, 4), threads(16, 2), threads(16, 8)], [4, 16, 4]);
    }
}
