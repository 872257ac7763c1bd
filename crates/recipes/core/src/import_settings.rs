//! What a file of weights does not say.

use std::collections::BTreeMap;
use std::path::PathBuf;

use refrain_data::Scaler;
use serde::{Deserialize, Serialize};

use crate::{Result, ensure_settings, fault};

/// The `[import]` section: how another program named its weights and prepared its data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ImportSettings {
    /// The layers to leave out, by their names in the file.
    pub ignore: Vec<String>,
    /// The layers that have another name in the file than in the model.
    pub rename: BTreeMap<String, String>,
    /// What was subtracted from each input.
    pub mean: Vec<f64>,
    /// What each was then divided by.
    pub deviation: Vec<f64>,
    /// What was subtracted from each target of a series.
    pub target_mean: Vec<f64>,
    /// What each was then divided by.
    pub target_deviation: Vec<f64>,
    /// The name of each output: a tagger's classes, or CTC's symbols.
    pub labels: Vec<String>,
    /// The output that is CTC's blank.
    pub blank: usize,
    /// A file with the word of each row of the embedding, one a line.
    pub vocabulary: Option<PathBuf>,
    /// The row that stands for padding.
    pub padding: usize,
    /// The row that stands for unknown words.
    pub unknown: Option<usize>,
}

impl ImportSettings {
    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether it has more than the names of layers.
    pub(crate) fn describes_data(&self) -> bool {
        let mut rest = self.clone();
        rest.ignore.clear();
        rest.rename.clear();
        !rest.is_empty()
    }

    /// A scaler for each column, where the inputs have so many columns.
    pub fn input_scalers(&self, columns: &[usize]) -> Result<Vec<Scaler>> {
        scalers("", &self.mean, &self.deviation, columns)
    }

    /// A scaler for each of so many targets.
    pub fn target_scalers(&self, count: usize) -> Result<Vec<Scaler>> {
        let (means, deviations) = (&self.target_mean, &self.target_deviation);
        scalers("target_", means, deviations, &vec![1; count])
    }

    /// The labels, of which there must be `count` different ones.
    pub fn checked_labels(&self, count: usize) -> Result<&[String]> {
        let labels = &self.labels;
        ensure_settings!(
            labels.len() == count,
            "import.labels has {} names, but must name each of the {count} outputs in their order",
            labels.len()
        );
        let mut seen = std::collections::HashSet::new();
        match labels.iter().find(|label| !seen.insert(*label)) {
            Some(twice) => Err(fault!(Settings, "import.labels has {twice:?} twice")),
            None => Ok(labels),
        }
    }
}

fn scalers(prefix: &str, means: &[f64], divisors: &[f64], sizes: &[usize]) -> Result<Vec<Scaler>> {
    let (total, needed) = (sizes.iter().sum(), sizes.len());
    let repeat = |(&value, &count): (&f64, &usize)| std::iter::repeat_n(value, count);
    let spread = |key: &str, values: &[f64], absent: f64| match values.len() {
        0 => Ok(vec![absent; total]),
        count if count == total => Ok(values.to_vec()),
        count if count == needed => Ok(values.iter().zip(sizes).flat_map(repeat).collect()),
        count => Err(fault!(
            Settings,
            "import.{prefix}{key} has {count} values, but needs {needed}"
        )),
    };
    let means = spread("mean", means, 0.0)?;
    let deviations = spread("deviation", divisors, 1.0)?;
    let are_finite = means.iter().chain(&deviations).all(|own| own.is_finite());
    ensure_settings!(
        are_finite && deviations.iter().all(|&value| value > 0.0),
        "import.{prefix}mean must be finite, and import.{prefix}deviation above 0"
    );
    let scaler = |(mean, deviation)| Scaler::given(mean, deviation);
    Ok(means.into_iter().zip(deviations).map(scaler).collect())
}
