//! From arrays of shape `[time, site, feature, layer]` to sites.

use std::sync::Arc;

use refrain_data::Array;

use crate::error::{Result, ensure, unfit};
use crate::site::{Slice, Values};
use crate::{Code, Dataset, Input, Site};

/// The inputs or the targets of one step: as many as a table has columns.
const MOST_VALUES: usize = 1 << 14;

/// The times, sites, features and layers.
pub fn axes(inputs: &Array) -> Result<[usize; 4]> {
    let (shape, name) = (inputs.shape(), inputs.path().display());
    let axes @ [.., features, layers] = match *shape {
        [times] => [times, 1, 1, 1],
        [times, features] => [times, 1, features, 1],
        [times, sites, features] => [times, sites, features, 1],
        [times, sites, features, layers] => [times, sites, features, layers],
        _ => {
            return Err(unfit!(
                "{name}: it has shape {shape:?}, but inputs are [time, site, feature, layer], [time, site, feature] or [time, feature]"
            ));
        }
    };
    ensure!(
        features * layers <= MOST_VALUES,
        "{name}: it has shape {shape:?}, and so over {MOST_VALUES} values at each time and site, the most that are read; check the order of its axes"
    );
    Ok(axes)
}

/// The array of targets, and their number.
pub fn targets_of<'a>(inputs: &Array, targets: Option<&'a Array>) -> Result<(&'a Array, usize)> {
    let ([times, sites, ..], name) = (axes(inputs)?, inputs.path().display());
    let targets = targets.ok_or_else(|| unfit!("{name}: its targets are missing; give them with `files.targets`, or `files.valid_targets` for `run.valid`, or as y beside x in a .npz"))?;
    let (shape, path) = (targets.shape(), targets.path().display());
    match *shape {
        [length] if (length, sites) == (times, 1) => Ok((targets, 1)),
        [_, .., count] if count > MOST_VALUES && shape != [times, sites] => Err(unfit!(
            "{path}: it has {count} targets, and at most {MOST_VALUES} are read"
        )),
        [length, count] if length == times && inputs.shape().len() <= 2 => Ok((targets, count)),
        [length, width] if (length, width) == (times, sites) => Ok((targets, 1)),
        [length, width, count] if (length, width) == (times, sites) => Ok((targets, count)),
        _ => Err(unfit!(
            "{path}: the targets have shape {shape:?}, but the inputs in {name} need [{times}, {sites}, targets]"
        )),
    }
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
        let changing = Vec::from_iter(layout.inputs.iter().filter(|input| !input.is_static));
        let name = inputs.path().display();
        let counts = changing.iter().map(|input| input.columns.len());
        let wanted = counts.max().unwrap_or(1);
        let fits = |input: &&Input| !input.is_categorical && input.columns.len() == wanted;
        ensure!(
            !self.are_dates && changing.iter().all(fits),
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
            let (path, own) = (targets.path().display(), layout.targets.len());
            ensure!(
                count == own,
                "{path}: it has {count} target(s), but the model has {own}"
            );
        }

        let targets = targets.filter(|_| with_targets);
        let number = |code: &Code| match code {
            Code::Number(number) => Some(*number),
            Code::Word(_) => None,
        };
        let missing: Arc<[f64]> = layout.missing.iter().filter_map(number).collect();
        let steps: Arc<[f64]> = (0..times).map(|step| step as f64).collect();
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
            let (name, inputs) = (site.to_string(), Values::Array(slice(&inputs)));
            let site = Site::new(self.terms.noun, name, Arc::clone(&steps), inputs, values);
            self.sites.push(site);
        }
        Ok(())
    }
}
