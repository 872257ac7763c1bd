//! The tables or arrays that are given, and the sample.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use refrain_assets::{SOIL_FEATURES, SOIL_SITES, soil_n2o};
use refrain_data::{Array, DateOrder, Table, Texts};
use refrain_dataset::names::{RESPELL, warn_of_twins};
use refrain_dataset::{
    Dataset, Layout, SITE, SITES, TIMES, Terms, check_tables, join_attributes, read_table,
};
use refrain_recipes_core::inventory::{add_array, add_file, add_table};
use refrain_recipes_core::{Error, Result, ensure_settings, fault};
use refrain_train::{Inventory, Progress};

use crate::Settings;

const TERMS: Terms = Terms {
    noun: "site",
    setting: "`columns.site`",
    usual_columns: &SITES,
    takes_clocks: false,
};

/// The names of the arrays in a `.npz`, with those that `numpy.savez` gives to unnamed ones.
const INPUT_ARRAYS: [&str; 3] = ["x", "inputs", "arr_0"];
const TARGET_ARRAYS: [&str; 3] = ["y", "targets", "arr_1"];
const ATTRIBUTES: &str = "file of attributes";
/// The sample's last sites are its test set.
const SAMPLE_TEST_SITES: usize = 4;

/// Tables or arrays, in files or in memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Data {
    /// Tables, or one array of inputs.
    pub paths: Vec<PathBuf>,
    /// The targets of that array, unless its `.npz` has them.
    pub targets: Option<PathBuf>,
    /// Tables of sites' attributes, in addition to those that the model has.
    pub attributes: Vec<PathBuf>,
    /// What comes first in the dates.
    pub dates: Option<DateOrder>,
    /// What stands in place of `paths`.
    series: Option<Series>,
    /// And of `attributes`.
    sites: Vec<Table>,
}

impl Data {
    /// These files alone.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Tables in memory, which are read as files of the same names would be.
    pub fn from_tables(tables: impl IntoIterator<Item = Table>) -> Self {
        Self {
            series: Some(Series::Tables(tables.into_iter().collect())),
            ..Self::default()
        }
    }

    /// Arrays in memory: `inputs` of shape `[time, site, feature]` or `[time, site, feature, layer]`,
    /// and `targets` of shape `[time, site, target]`.
    pub fn from_arrays(inputs: Array, targets: Option<Array>) -> Self {
        let (inputs, targets) = (Arc::new(inputs), targets.map(Arc::new));
        Self {
            series: Some(Series::Arrays { inputs, targets }),
            ..Self::default()
        }
    }

    /// With the sites' attributes from a table in memory. Several tables are joined by site.
    #[must_use]
    pub fn with_attributes(mut self, table: Table) -> Self {
        self.sites.push(table);
        self
    }

    /// Adds what it holds, as the data that is `for_validation` or else for training.
    pub(crate) fn note_in(&self, inventory: &mut Inventory, for_validation: bool) -> Result<()> {
        let [own, of_targets] = match for_validation {
            true => ["validation file", "file of validation targets"],
            false => ["data file", "file of targets"],
        };
        let files = self.paths.iter().map(|path| (own, path));
        let targets = self.targets.iter().map(|path| (of_targets, path));
        let attributes = self.attributes.iter().map(|path| (ATTRIBUTES, path));
        for (noun, path) in files.chain(targets).chain(attributes) {
            add_file(inventory, noun, path)?;
        }
        for table in &self.sites {
            add_table(inventory, ATTRIBUTES, table);
        }
        match &self.series {
            Some(Series::Tables(all)) => all.iter().for_each(|one| add_table(inventory, own, one)),
            Some(Series::Arrays { inputs, targets }) => {
                add_array(inventory, own, inputs)?;
                if let Some(targets) = targets {
                    add_array(inventory, of_targets, targets)?;
                }
            }
            None => (),
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Series {
    /// At least one.
    Tables(Arc<[Table]>),
    Arrays {
        inputs: Arc<Array>,
        targets: Option<Arc<Array>>,
    },
}

pub(crate) struct Source {
    pub series: Series,
    /// At most one, once they have been joined.
    pub attributes: Vec<Table>,
    pub dates: Option<DateOrder>,
}

/// One test site of the simulated sample, as CSV.
pub fn sample_table() -> String {
    soil_n2o(SOIL_SITES - 1..SOIL_SITES)
}

/// The simulated sample, with the other files of `named`.
pub(crate) fn sample(named: Data) -> Result<Data> {
    let table = Table::parse("the sample", &soil_n2o(0..SOIL_SITES), &[SITE])?;
    let series = Some(Series::Tables([table].into()));
    Ok(Data { series, ..named })
}

/// The defaults that go with it.
pub(crate) fn sample_settings() -> Settings {
    let mut settings = Settings::default();
    settings.columns.target = vec!["n2o".into()];
    settings.columns.layered = SOIL_FEATURES.map(String::from).into();
    let tested = SOIL_SITES - SAMPLE_TEST_SITES + 1..=SOIL_SITES;
    settings.split.test_sites = tested.map(|site| site.to_string()).collect();
    settings
}

/// The first of `arrays` that has one of `names`, in their order.
fn take(arrays: &mut Vec<Array>, names: &[&str]) -> Option<Array> {
    let has = |own: &Array, name: &str| own.name().eq_ignore_ascii_case(name);
    let named = |name: &&str| arrays.iter().position(|own| has(own, name));
    let index = names.iter().find_map(named)?;
    Some(arrays.remove(index))
}

fn open_arrays(path: &Path, targets: Option<&Path>) -> Result<Series> {
    let mut arrays = Array::open(path, &[INPUT_ARRAYS, TARGET_ARRAYS].concat())?;
    let own = take(&mut arrays, &TARGET_ARRAYS);
    let inputs = take(&mut arrays, &INPUT_ARRAYS).or_else(|| arrays.pop());
    let inputs =
        inputs.ok_or_else(|| unfit(path, "it has targets, but no array of inputs named x"))?;
    let given = targets.map(|path| Array::open(path, &TARGET_ARRAYS));
    let targets = given.transpose()?.and_then(|mut all| all.pop()).or(own);
    let (inputs, targets) = (Arc::new(inputs), targets.map(Arc::new));
    Ok(Series::Arrays { inputs, targets })
}

fn unfit(path: &Path, cause: &str) -> Error {
    fault!(Data, "{}: {cause}", path.display())
}

impl Source {
    /// `expected` are columns that tell a table's header from notes above it.
    pub fn open<'a>(data: &Data, expected: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let is_mixed = data.series.is_some() && !data.paths.is_empty()
            || !data.sites.is_empty() && !data.attributes.is_empty();
        ensure_settings!(!is_mixed, "data in memory takes no paths beside it");
        let named = expected.into_iter().map(String::as_str);
        let expected = Vec::from_iter(named.chain(TIMES).chain(SITES));
        let array = data.paths.iter().find(|path| Array::is_file(path));
        let series = match (&data.paths[..], array) {
            ([_], Some(path)) => open_arrays(path, data.targets.as_deref())?,
            (_, Some(path)) => {
                let cause = "an array must be the only data; give its targets with `files.targets`";
                return Err(unfit(path, cause));
            }
            _ if let Some(path) = &data.targets => {
                let cause = "`files.targets` goes with an array of inputs; name a table's columns with `columns.target`";
                return Err(unfit(path, cause));
            }
            (_, None) if let Some(series) = &data.series => series.clone(),
            (paths, None) => {
                let read = |path: &PathBuf| read_table(path, &expected);
                Series::Tables(paths.iter().map(read).collect::<Result<_, _>>()?)
            }
        };
        match &series {
            Series::Tables(tables) if data.paths.is_empty() => check_tables(tables)?,
            _ => (),
        }
        let read = data.attributes.iter().map(|own| read_table(own, &expected));
        let attributes = read.chain(data.sites.iter().cloned().map(Ok));
        Ok(Self {
            series,
            attributes: attributes.collect::<Result<_, _>>()?,
            dates: data.dates,
        })
    }

    /// `site` is the column of sites, unless that has a usual name.
    pub fn join_attributes(&mut self, site: Option<String>) -> Result<()> {
        if self.attributes.len() > 1 {
            let layout = Layout {
                site,
                ..Layout::default()
            };
            self.attributes = vec![join_attributes(&self.attributes, &layout)?];
        }
        Ok(())
    }

    pub fn name(&self) -> String {
        match &self.series {
            Series::Tables(tables) => tables[0].name(),
            Series::Arrays { inputs, .. } => inputs.path().display().to_string(),
        }
    }

    /// `with_targets` says whether the targets are read, and so must be there. `keeps_times` says
    /// whether the times are wanted as they were written.
    pub fn read(
        self,
        layout: Layout,
        with_targets: bool,
        keeps_times: bool,
        progress: &dyn Progress,
    ) -> Result<Dataset> {
        let mut dataset = Dataset::new(self.name(), layout, TERMS);
        dataset.written_times = keeps_times.then(Texts::default);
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
        for table in &self.attributes {
            dataset.layout.take_attributes(table, progress)?;
            let column = dataset.layout.site_column(table)?;
            let names = table.rows().map(|row| row.cell(column));
            warn_of_twins(&table.name(), names, "sites", RESPELL, progress);
        }
        match self.series {
            Series::Tables(tables) => {
                dataset.add_tables(&tables, self.dates, with_targets, progress)?
            }
            Series::Arrays { inputs, targets } => {
                dataset.add_arrays(inputs, targets, with_targets)?
            }
        }
        Ok(dataset.survey(first, &name, with_targets, progress)?)
    }
}
