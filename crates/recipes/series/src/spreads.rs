//! How much each site's targets vary, so that small sites count as much as large ones.

use refrain_data::Moments;
use refrain_recipes_core::Result;

use crate::metrics::median;
use crate::split::{Role, Split};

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

fn pooled(split: &Split, target: usize) -> f64 {
    let spread = Moments::from_iter(split.all_values(Role::Train, target)).deviation();
    if spread > 0.0 { spread } else { 1.0 }
}

impl Spreads {
    /// Only a forecast knows a site's size, and so can be `proportional` to it.
    ///
    /// Where a model cannot tell small sites from large ones, weights would only draw it towards
    /// the small ones, and it would lose much of the total. All sites then count as one.
    pub fn new(split: &Split, reads_targets: bool, proportional: bool) -> Result<Self> {
        let mut spreads = Self::of_sites(split, proportional);
        spreads.is_by_site = reads_targets || spreads.show_in_inputs(split)?;
        if !spreads.is_by_site {
            for (target, all) in spreads.all.iter_mut().enumerate() {
                all.fill(pooled(split, target));
            }
        }
        Ok(spreads)
    }

    /// Whether some input tells apart any two training sites whose spreads differ much, as a
    /// static one does.
    fn show_in_inputs(&self, split: &Split) -> Result<bool> {
        let (dataset, reach, mut sites) = (&split.dataset, split.reach(Role::Train), Vec::new());
        for &(site, end) in reach.iter().step_by(reach.len().div_ceil(MOST_COMPARED)) {
            let mut inputs = vec![Moments::default(); dataset.layout.width()];
            dataset.sites[site].each_row(0..end, |_, row, _| {
                for (input, &value) in inputs.iter_mut().zip(row) {
                    input.add(value);
                }
            })?;
            sites.push((site, inputs));
        }
        let is_apart = |(one, other): (&Moments, &Moments)| {
            one.count().min(other.count()) > 0
                && (one.mean() - other.mean()).abs() > APART * (one.deviation() + other.deviation())
        };
        let mut are_unlike = false;
        for (one, inputs) in &sites {
            for (other, others) in &sites {
                let differ = |spreads: &Vec<f64>| spreads[*one] > EXPLAINED * spreads[*other];
                if self.all.iter().any(differ) {
                    if !inputs.iter().zip(others).any(is_apart) {
                        return Ok(false);
                    }
                    are_unlike = true;
                }
            }
        }
        Ok(are_unlike)
    }

    /// By each site's training rows, or by its validation rows if it has none.
    fn of_sites(split: &Split, proportional: bool) -> Self {
        let dataset = &split.dataset;
        let of_target = |target: usize| {
            let measure = |site: usize, role: Role| {
                let (mut own, mut sizes) = (Moments::default(), Moments::default());
                for (_, value) in split.values(role, site, target) {
                    own.add(value);
                    sizes.add(value.abs());
                }
                (own.count() >= FEWEST && own.deviation() > 0.0)
                    .then(|| (own.deviation(), sizes.mean()))
            };
            let trained =
                Vec::from_iter((0..dataset.sites.len()).map(|site| measure(site, Role::Train)));
            let spreads = trained.iter().flatten().map(|own| own.0);
            let ratios = trained.iter().flatten().map(|own| own.0 / own.1);
            let sizes = trained.iter().flatten().map(|own| own.1);
            let is_explained = disparity(spreads.clone()) > EXPLAINED * disparity(ratios.clone());
            let proportion = (proportional && is_explained)
                .then(|| (median(ratios), sizes.fold(f64::MAX, f64::min)));
            let typical = Some(median(spreads)).filter(|typical| typical.is_finite());
            let typical = typical.unwrap_or_else(|| pooled(split, target));
            let spread = |(site, own): (usize, &Option<(f64, f64)>)| {
                let own = own.or_else(|| measure(site, Role::Valid));
                own.map_or(typical, |(spread, size)| {
                    spread.max(LEAST * proportion.map_or(typical, |(ratio, _)| ratio * size))
                })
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
