//! The lines of `steps.csv` and `metrics.jsonl`, and cutting them back to a checkpoint.

use std::fs::File;
use std::io::{BufRead, BufReader, Result};
use std::path::Path;

use crate::StepRecord;

pub(super) const STEP_HEADER: &str = "step,epoch,loss,gradient_norm,lr,items,load_ms,forward_ms,backward_ms,update_ms,items_per_second,memory_mb,communicate_ms";

pub(super) fn step_row(record: &StepRecord) -> String {
    let (step, epoch, items) = (record.step, record.epoch, record.items);
    let (loss, lr, times) = (record.loss, record.lr, record.times);
    let norm = record.gradient_norm.map(|norm| format!("{norm:?}"));
    let memory = record.memory_mb.map(|memory| format!("{memory:.1}"));
    let [norm, memory] = [norm, memory].map(Option::unwrap_or_default);
    let [load, forward, backward, update, communicate] =
        times.phases().map(|(_, seconds)| 1e3 * seconds);
    let speed = items as f64 / times.steps();
    format!(
        "{step},{epoch},{loss:?},{norm},{lr:?},{items},{load:.3},{forward:.3},{backward:.3},{update:.3},{speed:.1},{memory},{communicate:.3}"
    )
}

pub(crate) fn parse_step(row: &str) -> Option<StepRecord> {
    let cells: Vec<&str> = row.trim_end().split(',').collect();
    let ([step, epoch, loss, norm, lr, items], rest) = cells.split_first_chunk()?;
    let ([load, forward, backward, update, _, memory], later) = rest.split_first_chunk()?;
    let seconds = |cell: &str| Some(cell.parse::<f64>().ok()? / 1e3);
    let mut record = StepRecord::default();
    record.step = step.parse().ok()?;
    record.epoch = epoch.parse().ok()?;
    record.loss = loss.parse().ok()?;
    record.gradient_norm = norm.parse().ok();
    record.lr = lr.parse().ok()?;
    record.items = items.parse().ok()?;
    record.times.load = seconds(load)?;
    record.times.forward = seconds(forward)?;
    record.times.backward = seconds(backward)?;
    record.times.update = seconds(update)?;
    record.times.communicate = later.first().map_or(Some(0.0), |cell| seconds(cell))?;
    record.memory_mb = memory.parse().ok();
    Some(record)
}

/// Opens a log to add to it. Each whole line is shown to `keep`, and the log is cut off at the
/// first that it refuses: a run that was killed has logged more than it saved.
pub(super) fn reopen(path: &Path, mut keep: impl FnMut(&str) -> bool) -> Result<File> {
    let mut options = File::options();
    options.create(true).read(true).write(true).truncate(false);
    let file = options.open(path)?;
    let (mut reader, mut line, mut length) = (BufReader::new(&file), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0
        && line.ends_with(b"\n")
        && keep(&String::from_utf8_lossy(&line))
    {
        length += line.len() as u64;
        line.clear();
    }
    file.set_len(length)?;
    File::options().append(true).open(path)
}
