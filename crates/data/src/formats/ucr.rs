//! The `.ts` files of the UCR and UEA archives, which have a whole sequence on each line.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use super::sink::{Outcome, Sink};
use crate::{DecimalMark, Lines, is_missing, unpacked};

/// The name of such a file, without `.ts` or `.ts.gz`.
pub(super) fn stem(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let (stem, extension) = name.trim_end_matches(".gz").rsplit_once('.')?;
    extension.eq_ignore_ascii_case("ts").then(|| stem.into())
}

fn cells(dimension: &str) -> Vec<&str> {
    dimension.split(',').map(str::trim).collect()
}

/// Writes a row for each step, with its `recording`, `dim_0` and so on, and its `label`.
pub(super) fn convert(path: &Path, sink: &mut Sink) -> Outcome {
    let stem = stem(path).unwrap_or_default();
    let input = unpacked(BufReader::new(File::open(path)?))?;
    let (mut is_labelled, mut in_data, mut width, mut count) = (false, false, None, 0);
    for (number, line) in (1..).zip(Lines::new(path, input)) {
        let fault = |cause: &str| Err(format!("line {number}: {cause}").into());
        let line = line?;
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', '%']) {
            continue;
        } else if !in_data {
            match Vec::from_iter(line.to_lowercase().split_whitespace())[..] {
                ["@data", ..] => in_data = true,
                ["@classlabel" | "@targetlabel", "true", ..] => is_labelled = true,
                ["@timestamps", "true"] => {
                    return fault(
                        "values with time stamps are not read; save a table with a row for each step",
                    );
                }
                _ if line.starts_with('@') => (),
                _ => return fault("expected a header line such as @classLabel, or @data"),
            }
            continue;
        }
        let mut parts = Vec::from_iter(line.split(':'));
        let label = parts.pop_if(|_| is_labelled);
        let dimensions = Vec::from_iter(parts.into_iter().map(cells));
        if width.is_none() {
            let mut header = vec!["recording".to_owned()];
            header.extend((0..dimensions.len()).map(|index| format!("dim_{index}")));
            header.extend(label.map(|_| "label".to_owned()));
            sink.row(header)?;
        }
        let is_faulty = |value: &&&str| !DecimalMark::reads(value) && !is_missing(value);
        if dimensions.is_empty() || *width.get_or_insert(dimensions.len()) != dimensions.len() {
            return fault("this sequence lacks its label, or has other dimensions than the first");
        } else if let Some(value) = dimensions.iter().flatten().find(is_faulty) {
            return fault(&format!("{value:?} is not a number"));
        }
        // A short sequence may be padded with missing values.
        let end = |values: &Vec<&str>| values.iter().rposition(|value| !is_missing(value));
        let name = format!("{stem}_{count}");
        for step in 0..=dimensions.iter().filter_map(end).max().unwrap_or(0) {
            let values = dimensions.iter().map(|own| *own.get(step).unwrap_or(&""));
            sink.row([&*name].into_iter().chain(values).chain(label))?;
        }
        count += 1;
    }
    Ok(())
}
