//! The tables that are given, and the sample.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use refrain_assets::{NIGHT_STEP_SECONDS, SLEEPERS, simulated_nights};
use refrain_data::{DateOrder, Table};
use refrain_dataset::{check_tables, read_table};
use refrain_recipes_core::{Error, Result, ensure_data, ensure_settings};
use refrain_report::words::a_few;
use refrain_train::Progress;

use crate::Settings;

/// The extensions of a folder's tables. Each kind only counts without those before it, since notes
/// and copies have them too.
const EXTENSIONS: [&[&str]; 6] = [
    &["csv", "tsv", "tab"],
    &["gz"],
    &["parquet"],
    &["ts"],
    &["txt", "dat"],
    &["xlsx"],
];

/// Tables of recordings, in files or in memory.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Data {
    /// Tables, and folders of them.
    pub paths: Vec<PathBuf>,
    /// The column of recordings, if it is not that of training.
    pub id: Option<String>,
    /// What comes first in the dates.
    pub dates: Option<DateOrder>,
    /// What stands in place of `paths`.
    tables: Arc<[Table]>,
}

impl Data {
    /// These tables and folders.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Tables in memory, which are read as files of the same names would be.
    pub fn from_tables(tables: impl IntoIterator<Item = Table>) -> Self {
        Self {
            tables: tables.into_iter().collect(),
            ..Self::default()
        }
    }

    /// At least one table, and the files that those came from.
    pub(crate) fn open(
        &self,
        expected: &[&str],
        progress: &dyn Progress,
    ) -> Result<(Arc<[Table]>, Vec<PathBuf>)> {
        let files = self.files(progress)?;
        if files.is_empty() {
            check_tables(&self.tables)?;
            return Ok((Arc::clone(&self.tables), files));
        }
        ensure_settings!(
            self.tables.is_empty(),
            "data in memory takes no paths beside it"
        );
        progress.begin("opening tables", files.len());
        let read = |path: &PathBuf| read_table(path, expected).inspect(|_| progress.advance(1, ""));
        let tables = files.iter().map(read).collect::<Result<_, _>>();
        progress.end();
        Ok((tables?, files))
    }

    /// The files that are read, with each folder's in the order of their names.
    pub fn files(&self, progress: &dyn Progress) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.paths {
            match path.is_dir() {
                true => files.extend(tables_in(path, progress)?),
                false => files.push(path.clone()),
            }
        }
        let mut seen = std::collections::HashSet::new();
        for file in &files {
            ensure_data!(
                seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())),
                "{}: it is given twice",
                file.display()
            );
        }
        Ok(files)
    }
}

fn tables_in(folder: &Path, progress: &dyn Progress) -> Result<Vec<PathBuf>> {
    let listed = folder
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(Error::reading(folder))?;
    let name = |path: &PathBuf| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    // Systems and spreadsheets leave these beside a user's files.
    paths.retain(|path| !name(path).starts_with('.') && !name(path).starts_with("~$"));
    paths.sort();
    let has = |path: &PathBuf, kind: &[&str]| {
        !path.is_dir()
            && path.extension().is_some_and(|own| {
                kind.iter()
                    .any(|extension| own.eq_ignore_ascii_case(extension))
            })
    };
    let kind = EXTENSIONS
        .into_iter()
        .find(|kind| paths.iter().any(|path| has(path, kind)));
    let (tables, others): (Vec<_>, Vec<_>) = paths
        .into_iter()
        .partition(|path| has(path, kind.unwrap_or_default()));
    let others = a_few(&Vec::from_iter(others.iter().map(name)));
    ensure_data!(
        !tables.is_empty(),
        "{}: it has no .csv, .tsv, .txt, .parquet or .xlsx files{}",
        folder.display(),
        if others.is_empty() {
            String::new()
        } else {
            format!(", only {others}; give the folders that have them")
        }
    );
    if !others.is_empty() {
        progress.warn(&format!(
            "{}: reading its tables, and not {others}",
            folder.display()
        ));
    }
    Ok(tables)
}

/// The nights of a simulated sleeper whom the sample does not have, as CSV.
pub fn sample_table() -> String {
    simulated_nights(SLEEPERS..SLEEPERS + 1)
}

/// The simulated sample.
pub(crate) fn sample() -> Result<Data> {
    let table = Table::parse("the sample", &simulated_nights(0..SLEEPERS), &[])?;
    Ok(Data::from_tables([table]))
}

/// The defaults that go with it.
pub(crate) fn sample_settings() -> Settings {
    let mut settings = Settings::default();
    (settings.sleep.wake, settings.sleep.step_seconds) =
        (Some("wake".into()), Some(NIGHT_STEP_SECONDS));
    settings
}
