//! How much each site's targets vary, so that small sites count as much as large ones.

use refrain_data::Moments;
use refrain_recipes_core::Result;

use crate::metrics::median;
use crate::split::{Role, Split};
use refrain_dataset::Dataset;

/// A site with fewer values is taken to vary as the typical one does.
const FEWEST: usize = 10;
/// No site is taken to vary less than this share of the typical one, or of its own size where
/// sites vary in proportion to that. A site that is nearly constant would drown the others.
const LEAST: f64 = 0.1;
/// Spreads that differ by this factor differ much. Sites vary in proportion to their size if that
/// explains such a factor.
const EXPLAINED: f64 = 2.0;
/// An input tells two sites apart if their means differ by this many of their deviations, added.
const APART: f64 = 2.0;
/// The most sites that are compared so.
const MOST_COMPARED: usize = 100;

/// In the targets' units, and above 0.
pub(crate) struct Spreads {
    /// For each target, that of each site.
    all: Vec<Vec<f64>>,
    /// Whether those are the sites' own. Otherwise all have that of the pooled values.
    pub is_by_site: bool,
    /// For each target whose spread grows with a site's mean size: the typical ratio of the two, and
    /// the size of the smallest site.
    pub proportions: Vec<Option<(f64, f64)>>,
}

/// The largest of some values over the smallest.
fn disparity(values: impl Iterator<Item = f64> + Clone) -> f64 {
    values.clone().fold(0.0, f64::max) / values.fold(f64::MAX, f64::min)
}

fn pooled(dataset: &Dataset, split: &Split, target: usize) -> f64 {
    Some(Moments::from_iter(split.training_values(dataset, target)).deviation())
        .filter(|&spread| spread > 0.0)
        .unwrap_or(1.0)
}

impl Spreads {
    /// Only a forecast knows a site's size, and so can be `proportional` to it.
    ///
    /// Where a model cannot tell small sites from large ones, weights would only draw it towards
    /// the small ones, and it would lose much of the total. All sites then count as one.
    pub fn new(
        dataset: &Dataset,
        split: &Split,
        is_forecast: bool,
        proportional: bool,
    ) -> Result<Self> {
        let mut spreads = Self::of_sites(dataset, split, is_forecast && proportional);
        spreads.is_by_site = is_forecast || spreads.show_in_inputs(dataset, split)?;
        for (target, all) in spreads
            .all
            .iter_mut()
            .enumerate()
            .filter(|_| !spreads.is_by_site)
        {
            all.fill(pooled(dataset, split, target));
        }
        Ok(spreads)
    }

    /// Whether some input tells apart any two training sites whose spreads differ much, as a
    /// static one does.
    fn show_in_inputs(&self, dataset: &Dataset, split: &Split) -> Result<bool> {
        let (reach, mut sites) = (split.reach(dataset, Role::Train), Vec::new());
        for &(site, end) in reach.iter().step_by(reach.len().div_ceil(MOST_COMPARED)) {
            let mut inputs = vec![Moments::default(); dataset.layout.width()];
            dataset.sites[site].each_row(0..end, |_, row, _| {
                inputs
                    .iter_mut()
                    .zip(row)
                    .for_each(|(input, &value)| input.add(value))
            })?;
            sites.push((site, inputs));
        }
        let is_apart = |(one, other): (&Moments, &Moments)| {
            one.count().min(other.count()) > 0
                && (one.mean() - other.mean()).abs() > APART * (one.deviation() + other.deviation())
        };
        let pairs = sites
            .iter()
            .flat_map(|one| sites.iter().map(move |other| (one, other)));
        let mut unlike = pairs
            .filter(|(one, other)| {
                self.all
                    .iter()
                    .any(|spreads| spreads[one.0] > EXPLAINED * spreads[other.0])
            })
            .peekable();
        Ok(unlike.peek().is_some()
            && unlike.all(|(one, other)| one.1.iter().zip(&other.1).any(is_apart)))
    }

    /// By each site's training rows, or by its validation rows if it has none.
    fn of_sites(dataset: &Dataset, split: &Split, proportional: bool) -> Self {
        let of_target = |target: usize| {
            let measure = |site: usize, role: Role| {
                let values = dataset.sites[site]
                    .target(target, 0..dataset.sites[site].len())
                    .enumerate();
                let values = Vec::from_iter(
                    values
                        .filter(|&(step, _)| split.is(role, site, step))
                        .map(|(_, value)| value),
                );
                let own = Moments::from_iter(values.iter().copied());
                let sizes = Moments::from_iter(values.iter().map(|value| value.abs()));
                (own.count() >= FEWEST && own.deviation() > 0.0)
                    .then(|| (own.deviation(), sizes.mean()))
            };
            let trained =
                Vec::from_iter((0..dataset.sites.len()).map(|site| measure(site, Role::Train)));
            let spreads = trained.iter().flatten().map(|own| own.0);
            let ratios = trained.iter().flatten().map(|own| own.0 / own.1);
            let proportion = (proportional
                && disparity(spreads.clone()) > EXPLAINED * disparity(ratios.clone()))
            .then(|| {
                (
                    median(ratios),
                    trained
                        .iter()
                        .flatten()
                        .map(|own| own.1)
                        .fold(f64::MAX, f64::min),
                )
            });
            let typical = Some(median(spreads))
                .filter(|typical| typical.is_finite())
                .unwrap_or_else(|| pooled(dataset, split, target));
            let spread = |(site, own): (usize, &Option<(f64, f64)>)| match own
                .or_else(|| measure(site, Role::Valid))
            {
                Some((spread, size)) => {
                    spread.max(LEAST * proportion.map_or(typical, |(ratio, _)| ratio * size))
                }
                None => typical,
            };
            (trained.iter().enumerate().map(spread).collect(), proportion)
        };
        let (all, proportions) = (0..dataset.layout.targets.len()).map(of_target).unzip();
        Self {
            all,
            proportions,
            is_by_site: true,
        }
    }

    pub fn of(&self, site: usize, target: usize) -> f64 {
        self.all[target][site]
    }
}
