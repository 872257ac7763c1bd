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
    let entries = folder.read_dir();
    let listed = entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(Error::reading(folder))?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().display().to_string();
    // Systems and spreadsheets leave these beside a user's files.
    paths.retain(|path| !name(path).starts_with('.') && !name(path).starts_with("~$"));
    paths.sort();
    let has = |path: &PathBuf, kind: &[&str]| {
        let own = path.extension().unwrap_or_default();
        !path.is_dir() && kind.iter().any(|known| own.eq_ignore_ascii_case(known))
    };
    let occurs = |kind: &&[&str]| paths.iter().any(|path| has(path, kind));
    let kind = EXTENSIONS.into_iter().find(occurs).unwrap_or_default();
    let (tables, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| has(path, kind));
    let others = a_few(&Vec::from_iter(others.iter().map(name)));
    let (folder, mut advice) = (folder.display(), String::new());
    if !others.is_empty() {
        advice = format!(", only {others}; give the folders that have them");
    }
    ensure_data!(
        !tables.is_empty(),
        "{folder}: it has no .csv, .tsv, .txt, .parquet or .xlsx files{advice}"
    );
    if !others.is_empty() {
        progress.warn(&format!("{folder}: reading its tables, and not {others}"));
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
