//! From arrays of shape `[time, site, feature, layer]` to sites.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use refrain_data::Array;

use super::cells::LARGEST;
use super::site::Values;
use super::{Dataset, Input, Layout, Site};
use crate::series::ColumnSettings;

/// One site's rows in an array.
pub(in crate::series) struct Slice {
    array: Arc<Array>,
    missing: Arc<[f64]>,
    site: usize,
    sites: usize,
}

impl Slice {
    pub fn width(&self) -> usize {
        self.array.shape().iter().skip(1).product::<usize>() / self.sites
    }

    pub fn read(&self, step: usize, values: &mut Vec<f64>) -> Result<()> {
        let (width, first) = (self.width(), values.len());
        let start = (step * self.sites + self.site) * width;
        self.array.read(start..start + width, values)?;
        for value in &mut values[first..] {
            // A code is as often stored in single precision as in double.
            if self
                .missing
                .iter()
                .any(|&code| code == *value || f64::from(code as f32) == *value)
            {
                *value = f64::NAN;
            }
            ensure!(
                value.is_nan() || value.abs() < LARGEST,
                "{}: {value:e} at time {step} of site {} is too large; replace it by NaN, or pass it to --missing",
                self.array.path().display(),
                self.site
            );
        }
        Ok(())
    }
}

/// The times, sites, features and layers.
fn axes(inputs: &Array) -> Result<[usize; 4]> {
    Ok(match *inputs.shape() {
        [times] => [times, 1, 1, 1],
        [times, features] => [times, 1, features, 1],
        [times, sites, features] => [times, sites, features, 1],
        [times, sites, features, layers] => [times, sites, features, layers],
        _ => bail!(
            "{}: it has shape {:?}, but inputs are [time, site, feature, layer], [time, site, feature] or [time, feature]",
            inputs.path().display(),
            inputs.shape()
        ),
    })
}

/// The array of targets, and their number.
fn targets_of<'a>(inputs: &Array, targets: Option<&'a Array>) -> Result<(&'a Array, usize)> {
    let ([times, sites, ..], name) = (axes(inputs)?, inputs.path().display());
    let targets = targets.ok_or_else(|| anyhow!("{name}: its targets are missing; give them with --targets, or --valid-targets for --valid, or as y beside x in a .npz"))?;
    Ok((
        targets,
        match *targets.shape() {
            [length] if (length, sites) == (times, 1) => 1,
            [length, count] if length == times && inputs.shape().len() <= 2 => count,
            [length, width] if (length, width) == (times, sites) => 1,
            [length, width, count] if (length, width) == (times, sites) => count,
            _ => bail!(
                "{}: the targets have shape {:?}, but the inputs in {name} need [{times}, {sites}, targets]",
                targets.path().display(),
                targets.shape()
            ),
        },
    ))
}

/// The `given` names of `count` things, or else `stem` and a number.
fn names(
    array: &Array,
    flag: &str,
    given: &[String],
    stem: &str,
    count: usize,
) -> Result<Vec<String>> {
    if given.is_empty() {
        return Ok((0..count)
            .map(|index| {
                if count == 1 {
                    stem.to_owned()
                } else {
                    format!("{stem}{index}")
                }
            })
            .collect());
    }
    let distinct = given.iter().collect::<std::collections::HashSet<_>>().len();
    ensure!(
        (given.len(), distinct) == (count, count),
        "{}: it has shape {:?}, so {flag} takes {count} different names, not {}",
        array.path().display(),
        array.shape(),
        given.join(",")
    );
    Ok(given.to_vec())
}

impl Layout {
    pub(super) fn infer_axes(
        &mut self,
        inputs: &Array,
        targets: Option<&Array>,
        settings: &ColumnSettings,
    ) -> Result<()> {
        let ([_, _, features, layers], (targets, count)) =
            (axes(inputs)?, targets_of(inputs, targets)?);
        ensure!(
            settings.time.is_none(),
            "{}: an array's times are its first axis; leave out --time",
            inputs.path().display()
        );
        // A table that this model reads later has a column of times.
        self.time = Some("time".into());
        self.targets = names(targets, "--target", &settings.target, "y", count)?;
        for name in names(inputs, "--inputs", &settings.inputs, "x", features)? {
            let columns = (1..=layers)
                .map(|layer| {
                    if layers == 1 {
                        name.clone()
                    } else {
                        format!("{name}_{layer}")
                    }
                })
                .collect();
            self.inputs.push(Input {
                name,
                columns,
                is_categorical: false,
                is_static: false,
            });
        }
        Ok(())
    }
}

impl Dataset {
    pub(super) fn add_arrays(
        &mut self,
        inputs: Arc<Array>,
        targets: Option<Arc<Array>>,
        with_targets: bool,
    ) -> Result<()> {
        let ([times, sites, features, layers], layout) = (axes(&inputs)?, &self.layout);
        let changing: Vec<&Input> = layout
            .inputs
            .iter()
            .filter(|input| !input.is_static)
            .collect();
        let (name, wanted) = (
            inputs.path().display(),
            changing
                .iter()
                .map(|input| input.columns.len())
                .max()
                .unwrap_or(1),
        );
        ensure!(
            !self.are_dates
                && changing
                    .iter()
                    .all(|input| !input.is_categorical && input.columns.len() == wanted),
            "{name}: it is an array, but this model's inputs or times can only come from a table"
        );
        ensure!(
            (features, layers) == (changing.len(), wanted),
            "{name}: it has shape {:?}, but the model needs [time, site, {}, {wanted}]",
            inputs.shape(),
            changing.len()
        );
        if with_targets {
            let (targets, count) = targets_of(&inputs, targets.as_deref())?;
            ensure!(
                count == layout.targets.len(),
                "{}: it has {count} target(s), but the model has {}",
                targets.path().display(),
                layout.targets.len()
            );
        }

        let targets = targets.filter(|_| with_targets);
        let (missing, steps): (Arc<[f64]>, Arc<[f64]>) = (
            layout.missing[..].into(),
            (0..times).map(|step| step as f64).collect(),
        );
        for site in 0..sites {
            let slice = |array: &Arc<Array>| Slice {
                array: Arc::clone(array),
                missing: Arc::clone(&missing),
                site,
                sites,
            };
            let mut values = Vec::new();
            if let Some(targets) = targets.as_ref().map(slice) {
                (0..times).try_for_each(|step| targets.read(step, &mut values))?;
            }
            values.resize(times * layout.targets.len(), f64::NAN);
            self.sites.push(Site::new(
                site.to_string(),
                Arc::clone(&steps),
                Values::Array(slice(&inputs)),
                values,
            ));
        }
        Ok(())
    }
}
