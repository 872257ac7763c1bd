//! Opening the files of a command, or the sample in their place.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use refrain_assets::{SOIL_FEATURES, SOIL_SITES, soil_n2o};
use refrain_data::{Array, DateOrder, Table};
use refrain_train::Progress;

use super::Settings;
use crate::dataset::{Dataset, Layout, SITE, TIMES, Terms, read_table};
use crate::names::{RESPELL, warn_of_twins};

const TERMS: Terms = Terms {
    noun: "site",
    flag: "--site",
    usual_column: Some(SITE),
    takes_clocks: false,
};

/// The names of the arrays in a `.npz`, with those that `numpy.savez` gives to unnamed ones.
const INPUT_ARRAYS: [&str; 3] = ["x", "inputs", "arr_0"];
const TARGET_ARRAYS: [&str; 3] = ["y", "targets", "arr_1"];
/// The sample's last sites are its test set.
const SAMPLE_TEST_SITES: usize = 4;

/// The files that a command reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Data {
    /// Tables, or one array of inputs.
    pub paths: Vec<PathBuf>,
    /// The targets of that array, unless its `.npz` has them.
    pub targets: Option<PathBuf>,
    /// A table of sites' attributes, in addition to those that the model has.
    pub attributes: Option<PathBuf>,
    /// What comes first in the dates.
    pub dates: Option<DateOrder>,
}

impl Data {
    /// These files alone.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

pub(super) enum Series {
    /// At least one.
    Tables(Vec<Table>),
    Arrays {
        inputs: Arc<Array>,
        targets: Option<Arc<Array>>,
    },
}

pub(super) struct Files {
    pub series: Series,
    pub attributes: Option<Table>,
    pub dates: Option<DateOrder>,
}

/// One test site of the simulated sample, as CSV.
pub fn sample_table() -> String {
    soil_n2o(SOIL_SITES - 1..SOIL_SITES)
}

/// The defaults that go with the sample.
pub(super) fn sample_settings() -> Settings {
    let mut settings = Settings::default();
    settings.columns.target = vec!["n2o".into()];
    settings.columns.layered = SOIL_FEATURES.map(String::from).into();
    settings.split.test_sites = (SOIL_SITES - SAMPLE_TEST_SITES..SOIL_SITES)
        .map(|site| (site + 1).to_string())
        .collect();
    settings
}

/// The first of `arrays` that has one of `names`, in their order.
fn take(arrays: &mut Vec<Array>, names: &[&str]) -> Option<Array> {
    let index = names.iter().find_map(|name| {
        arrays
            .iter()
            .position(|array| array.name().eq_ignore_ascii_case(name))
    })?;
    Some(arrays.remove(index))
}

fn open_arrays(path: &Path, targets: Option<&Path>) -> Result<Series> {
    let mut arrays = Array::open(path, &[INPUT_ARRAYS, TARGET_ARRAYS].concat())?;
    let own = take(&mut arrays, &TARGET_ARRAYS);
    let Some(inputs) = take(&mut arrays, &INPUT_ARRAYS).or_else(|| arrays.pop()) else {
        bail!(
            "{}: it has targets, but no array of inputs named x",
            path.display()
        );
    };
    let given = targets
        .map(|path| Array::open(path, &TARGET_ARRAYS))
        .transpose()?;
    Ok(Series::Arrays {
        inputs: Arc::new(inputs),
        targets: given
            .and_then(|mut arrays| arrays.pop())
            .or(own)
            .map(Arc::new),
    })
}

impl Files {
    /// `expected` are columns that tell a table's header from notes above it. Without any path,
    /// this is the sample.
    pub fn open<'a>(data: &Data, expected: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let expected: Vec<&str> = expected
            .into_iter()
            .map(String::as_str)
            .chain(TIMES)
            .chain([SITE])
            .collect();
        let series = match (
            &data.paths[..],
            data.paths.iter().find(|path| Array::is_file(path)),
        ) {
            ([_], Some(path)) => open_arrays(path, data.targets.as_deref())?,
            (_, Some(path)) => bail!(
                "{}: an array must be the only DATA; give its targets with --targets",
                path.display()
            ),
            _ if let Some(path) = &data.targets => bail!(
                "{}: --targets goes with an array of inputs; name a table's columns with --target",
                path.display()
            ),
            ([], None) => Series::Tables(vec![Table::parse(
                "the sample",
                &soil_n2o(0..SOIL_SITES),
                &expected,
            )?]),
            (paths, None) => {
                let read = |path: &PathBuf| read_table(path, &expected);
                Series::Tables(paths.iter().map(read).collect::<Result<_>>()?)
            }
        };
        Ok(Self {
            series,
            attributes: data
                .attributes
                .as_ref()
                .map(|path| read_table(path, &expected))
                .transpose()?,
            dates: data.dates,
        })
    }

    pub fn name(&self) -> String {
        match &self.series {
            Series::Tables(tables) => tables[0].header_location().path.display().to_string(),
            Series::Arrays { inputs, .. } => inputs.path().display().to_string(),
        }
    }

    /// `with_targets` says whether the targets are read, and so must be there.
    pub fn read(
        self,
        layout: Layout,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let mut dataset = Dataset::new(self.name(), layout, TERMS);
        self.add_to(&mut dataset, with_targets, progress)?;
        Ok(dataset)
    }

    /// Adds their sites, apart from any that have the same names.
    pub fn add_to(
        self,
        dataset: &mut Dataset,
        with_targets: bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        let (first, name) = (dataset.sites.len(), self.name());
        if let Some(table) = &self.attributes {
            dataset.layout.take_attributes(table)?;
            let (column, file) = (
                dataset.layout.site_column(table)?,
                table.header_location().path,
            );
            warn_of_twins(
                &file.display().to_string(),
                table.rows().map(|row| row.cell(column)),
                "sites",
                RESPELL,
                progress,
            );
        }
        match self.series {
            Series::Tables(tables) => {
                dataset.add_tables(&tables, self.dates, with_targets, progress)?
            }
            Series::Arrays { inputs, targets } => {
                dataset.add_arrays(inputs, targets, with_targets)?
            }
        }
        dataset.survey(first, &name, with_targets, progress)
    }
}
