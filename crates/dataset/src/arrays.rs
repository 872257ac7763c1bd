//! From arrays of shape `[time, site, feature, layer]` to sites.

use std::sync::Arc;

use refrain_data::Array;

use crate::error::{Result, ensure, unfit};
use crate::site::{Slice, Values};
use crate::{Dataset, Input, Site};

/// The inputs or the targets of one step: as many as a table has columns.
const MOST_VALUES: usize = 1 << 14;

/// The times, sites, features and layers.
pub fn axes(inputs: &Array) -> Result<[usize; 4]> {
    let axes @ [.., features, layers] = match *inputs.shape() {
        [times] => [times, 1, 1, 1],
        [times, features] => [times, 1, features, 1],
        [times, sites, features] => [times, sites, features, 1],
        [times, sites, features, layers] => [times, sites, features, layers],
        _ => {
            return Err(unfit!(
                "{}: it has shape {:?}, but inputs are [time, site, feature, layer], [time, site, feature] or [time, feature]",
                inputs.path().display(),
                inputs.shape()
            ));
        }
    };
    ensure!(
        features * layers <= MOST_VALUES,
        "{}: it has shape {:?}, and so over {MOST_VALUES} values at each time and site, the most that are read; check the order of its axes",
        inputs.path().display(),
        inputs.shape()
    );
    Ok(axes)
}

/// The array of targets, and their number.
pub fn targets_of<'a>(inputs: &Array, targets: Option<&'a Array>) -> Result<(&'a Array, usize)> {
    let ([times, sites, ..], name) = (axes(inputs)?, inputs.path().display());
    let targets = targets.ok_or_else(|| unfit!("{name}: its targets are missing; give them with `files.targets`, or `files.valid_targets` for `run.valid`, or as y beside x in a .npz"))?;
    Ok((
        targets,
        match *targets.shape() {
            [length] if (length, sites) == (times, 1) => 1,
            [.., count]
                if count > MOST_VALUES
                    && targets.shape() != [times, sites]
                    && targets.shape().len() > 1 =>
            {
                return Err(unfit!(
                    "{}: it has {count} targets, and at most {MOST_VALUES} are read",
                    targets.path().display()
                ));
            }
            [length, count] if length == times && inputs.shape().len() <= 2 => count,
            [length, width] if (length, width) == (times, sites) => 1,
            [length, width, count] if (length, width) == (times, sites) => count,
            _ => {
                return Err(unfit!(
                    "{}: the targets have shape {:?}, but the inputs in {name} need [{times}, {sites}, targets]",
                    targets.path().display(),
                    targets.shape()
                ));
            }
        },
    ))
}

impl Dataset {
    /// Adds a site for each place on the second axis. `with_targets` says whether those are read.
    pub fn add_arrays(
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
        let name = inputs.path().display();
        let wanted = changing
            .iter()
            .map(|input| input.columns.len())
            .max()
            .unwrap_or(1);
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
                self.terms.noun,
                site.to_string(),
                Arc::clone(&steps),
                Values::Array(slice(&inputs)),
                values,
            ));
        }
        Ok(())
    }
}
