//! The four applications' commands, on data and models in memory.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use refrain_cli::{Captured, ColumnKind, Held, Program, capture};
use refrain_recipes::{Error, asr, pairs, series, tagger};
use refrain_store::{Cause, ModelFile};
use refrain_train::Run;

use crate::faults::{keyworded, raised};
use crate::given::Data;
use crate::keywords::{Keywords, parse};
use crate::work::work;

/// Calls a function that is generic over the flags of the named application.
macro_rules! of_application {
    ($name:expr, $($function:ident)::+($($argument:expr),*)) => {
        match $name {
            asr::APPLICATION => $($function)::+::<refrain_asr::Flags>($($argument),*),
            pairs::APPLICATION => $($function)::+::<refrain_pairs::Flags>($($argument),*),
            series::APPLICATION => $($function)::+::<refrain_series::Flags>($($argument),*),
            _ => $($function)::+::<refrain_tagger::Flags>($($argument),*),
        }
    };
}

/// An open model of any application.
#[pyclass(frozen, module = "refrain._native")]
pub struct Model {
    #[pyo3(get)]
    application: String,
    /// The two columns of its data that come back in its predictions.
    #[pyo3(get)]
    key_columns: [Option<String>; 2],
    pub opened: Arc<dyn Any + Send + Sync>,
}

impl Model {
    fn open(run: &Path) -> Result<Self, Error> {
        // No model has this application, so the error names its own.
        let refused = ModelFile::<()>::read(&Run::model_of(run), "").err();
        let application = match refused.map(|error| error.cause) {
            Some(Cause::OtherApplication { found, .. }) => found,
            _ => tagger::APPLICATION.into(),
        };
        let owned = |names: [Option<&str>; 2]| names.map(|name| name.map(String::from));
        let (key_columns, opened): (_, Arc<dyn Any + Send + Sync>) = match &*application {
            asr::APPLICATION => ([None, None], Arc::new(asr::Recognizer::open(run)?)),
            pairs::APPLICATION => ([None, None], Arc::new(pairs::Matcher::open(run)?)),
            series::APPLICATION => series::Predictor::open(run)
                .map(|own| (owned(own.key_columns()), Arc::new(own) as _))?,
            _ => tagger::Labeler::open(run)
                .map(|own| (owned(own.key_columns()), Arc::new(own) as _))?,
        };
        Ok(Self {
            application,
            key_columns,
            opened,
        })
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, run: PathBuf) -> PyResult<Self> {
        py.detach(|| Self::open(&run))
            .map_err(|error| raised(error.into()))
    }
}

fn execute<P: Program>(
    words: Vec<OsString>,
    keywords: Keywords,
    held: Held,
    reporter: &Bound<PyAny>,
) -> PyResult<Captured> {
    let flags = parse::<P>(words, keywords)?;
    let hardware = flags.hardware();
    work(reporter, hardware.threads(), |progress| {
        hardware.select_device()?;
        capture(|| flags.execute(held, progress))
    })
}

/// Runs the command that `words` begin with. Returns its `output`, its `columns`, and how training went.
#[pyfunction]
pub fn call<'py>(
    application: &str,
    words: Vec<OsString>,
    keywords: Keywords,
    data: BTreeMap<String, Vec<Data>>,
    model: Option<&Model>,
    reporter: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let data = data
        .into_iter()
        .map(|(name, all)| (name, all.into_iter().map(|own| own.0).collect()));
    let held = Held {
        model: model.map(|own| own.opened.clone()),
        data: data.collect(),
    };
    let captured = of_application!(application, execute(words, keywords, held, reporter))?;
    let (py, result) = (reporter.py(), PyDict::new(reporter.py()));
    result.set_item("output", PyBytes::new(py, &captured.bytes))?;
    if let Some(outcome) = captured.outcome {
        result.set_item(
            "summary",
            keyworded(&String::from_utf8_lossy(&captured.bytes)),
        )?;
        result.set_item("verdict", outcome.verdict.map(|own| own.lines.join("\n")))?;
        result.set_item("scores", outcome.best.valid)?;
    }
    let (columns, (header, cells)) = (PyDict::new(py), captured.table.unwrap_or_default());
    for (place, name) in header.iter().enumerate() {
        let own = cells.every(place, header.len());
        let numbers = || Vec::from_iter(own.clone().map(|cell| cell.parse().unwrap_or(f64::NAN)));
        match ColumnKind::of(name) {
            ColumnKind::Texts => columns.set_item(name, Vec::from_iter(own)),
            ColumnKind::Integers
                if let Ok(all) = own.clone().map(str::parse).collect::<Result<Vec<i64>, _>>() =>
            {
                columns.set_item(name, all.into_pyarray(py))
            }
            _ => columns.set_item(name, numbers().into_pyarray(py)),
        }?;
    }
    result.set_item("columns", columns)?;
    Ok(result)
}

/// Runs an application as its binary would, and returns the exit code.
#[pyfunction]
pub fn main(application: &str, arguments: Vec<OsString>) -> u8 {
    let exit = of_application!(application, refrain_cli::main(arguments));
    (0..=u8::MAX)
        .find(|&code| ExitCode::from(code) == exit)
        .unwrap_or(1)
}
