//! Refusing a model or a batch that the memory cannot hold.
//!
//! The estimates err on the low side, so that a run which would fit is not refused.

use refrain_report::words::{counted, number};
use refrain_tensor::{Backend, Seed};
use refrain_train::{Ranks, Task, TrainSettings};
use sysinfo::{ProcessesToUpdate, System};

use crate::{Result, ensure_settings};

/// A weight that is trained also has a gradient, Adam's two means, a copy that is packed for the
/// kernels, and the best epoch's.
const TRAINING_COPIES: f64 = 5.0;

/// The bytes that this process may still take: of the machine's memory or its cgroup's limit, which
/// ranks share, and of its own address space.
fn room() -> f64 {
    let mut system = System::new().ok().filter(|_| Backend::device().is_cpu());
    let found = system.as_mut().and_then(|system| {
        let own = sysinfo::get_current_pid().ok()?;
        system.refresh_processes(ProcessesToUpdate::Some(&[own]), false);
        system.refresh_memory();
        Some((system.total_memory(), system.process(own)?))
    });
    let Some((total, process)) = found else {
        return f64::INFINITY;
    };
    let limited = process.cgroup_limits().map(|limits| limits.total_memory);
    let share = limited.unwrap_or(total) / Ranks::on_this_machine() as u64;
    #[cfg(unix)]
    let share = share.min(rlimit::Resource::AS.get_soft().unwrap_or(share));
    share.saturating_sub(process.memory()) as f64
}

/// Fails unless there is room for so many more `values`.
fn check(values: f64, what: &str, remedy: &str) -> Result<()> {
    let (needed, room) = (values * size_of::<f32>() as f64, room());
    ensure_settings!(
        needed <= room,
        "training {what} needs about {} GB of memory, and there is room for {} GB; {remedy}",
        number(needed / 1e9),
        number(room / 1e9)
    );
    Ok(())
}

/// For a model that is not allocated yet. Which of its weights are frozen is not known then.
pub(crate) fn check_model(parameters: usize, settings: &TrainSettings) -> Result<()> {
    let trains_all = settings.freeze.is_empty();
    let copies = if trains_all { TRAINING_COPIES } else { 1.0 };
    check_weights(parameters, 1.0 + copies)
}

fn check_weights(parameters: usize, copies: f64) -> Result<()> {
    let what = format!("a model of {}", counted(parameters, "parameter"));
    let remedy = "lower `model.hidden` or `model.layers`, or use fewer inputs or outputs";
    check(copies * parameters as f64, &what, remedy)
}

/// Refuses a task whose largest batch does not fit beside its model.
///
/// The network takes one step for every `stack` of the task's items, and holds `others` values
/// for each step outside its recurrent layers. `remedy` says what makes a batch smaller.
pub fn check_batches(
    task: &impl Task,
    settings: &TrainSettings,
    stack: usize,
    others: usize,
    remedy: &str,
) -> Result<()> {
    let of_layer = |name: &str, shape: &[usize]| match *shape {
        // The input of the stack, and what it was made from.
        [_, inputs] if name.ends_with(".weight_ih_l0") => 2 * inputs,
        // The gates, the state, and the output before and after dropout.
        [gates, hidden] if name.contains(".weight_hh_l") => gates + 4 * hidden,
        _ => 0,
    };
    let (all, trained) = (task.parameters().named(), task.parameters().trainable());
    let layers = all.iter().map(|(name, var)| of_layer(name, var.dims()));
    let layers: usize = layers.sum();
    let trained = trained.iter().map(|(_, var)| var.elem_count()).sum();
    check_weights(trained, TRAINING_COPIES)?;

    let batches = task.batches(settings.batch_size, Seed::new(settings.seed));
    let size = |batch: &Vec<usize>| batch.iter().map(|&example| task.size(example)).sum();
    let sizes = batches.iter().map(|batch| (size(batch), batch.len()));
    let (items, examples): (usize, _) = sizes.max().unwrap_or_default();
    let steps = items / stack / Ranks::current().count().min(examples).max(1);
    let values = TRAINING_COPIES * trained as f64 + steps as f64 * (layers + others) as f64;
    let (items, examples) = (counted(items, task.item()), counted(examples, "example"));
    let remedy = format!("{remedy}, or lower `model.hidden` or `model.layers`");
    let what = format!("on a batch of {items} in {examples}");
    check(values, &what, &remedy)
}
