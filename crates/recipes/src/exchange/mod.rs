//! Models from PyTorch, and to it and ONNX.

mod bare;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use candle_core::Tensor;
use candle_nn::VarBuilder;
use refrain_models::CellKind;
use refrain_store::Array;
use refrain_store::onnx::Cell;
use refrain_store::{Cause, ModelFile, write_atomically};
use refrain_tensor::Parameters;
use refrain_train::{Overrides, Progress, Run, save_model};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub(crate) use bare::Bare;
use refrain_store::onnx::Graph;
pub use settings::ImportSettings;

/// What `eval` says of a model that has seen no data.
pub(crate) const UNFITTED: &str =
    "the model was imported, so its baselines were fitted to no training data and show little";

/// What a model is exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A graph from raw inputs to results, with its scalers.
    Onnx,
    /// The weights under PyTorch's names, with the description in the metadata.
    Safetensors,
}

/// An application's description of its model.
pub(crate) trait Portable: Serialize + DeserializeOwned {
    const APPLICATION: &str;
    type Settings: Serialize + DeserializeOwned + Default;

    fn section(settings: &Self::Settings) -> &ImportSettings;

    /// The settings that the shapes of the weights give away.
    fn sizes(bare: &Bare) -> Overrides;

    /// The settings of a PyTorch script that does nothing special.
    fn plain_settings() -> Self::Settings {
        Self::Settings::default()
    }

    /// The model of `bare`, whose rows it may reorder. Paths are taken from `folder`.
    fn describe(
        settings: &Self::Settings,
        bare: &mut Bare,
        folder: &Path,
        progress: &dyn Progress,
    ) -> Result<Self>;

    /// Makes the model's layers, which take their weights from `builder`.
    fn make_layers(&self, builder: VarBuilder) -> Result<()>;

    /// Adds the inputs, the nodes, the outputs and the metadata.
    fn draw(&self, graph: &Graph) -> Result<()>;
}

/// The part of a [`Portable`] that is alike in every application's module.
macro_rules! common_items {
    () => {
        const APPLICATION: &str = super::APPLICATION;
        type Settings = super::Settings;

        fn section(settings: &Self::Settings) -> &$crate::ImportSettings {
            &settings.import
        }

        fn make_layers(&self, builder: candle_nn::VarBuilder) -> anyhow::Result<()> {
            self.build(builder).map(drop)
        }
    };
}

/// An application's public `import` and `export`.
macro_rules! entry_points {
    ($description:ty) => {
        /// Makes the run folder `out` of `weights` from PyTorch. `config` says what they do not.
        pub fn import(
            weights: &std::path::Path,
            config: Option<&std::path::Path>,
            out: &std::path::Path,
            progress: &dyn refrain_train::Progress,
        ) -> anyhow::Result<()> {
            $crate::exchange::import::<$description>(weights, config, out, progress)
        }

        /// The model of a run folder or a model file, as the bytes of a file for other programs.
        pub fn export(run: &std::path::Path, format: $crate::Format) -> anyhow::Result<Vec<u8>> {
            $crate::exchange::export::<$description>(run, format)
        }
    };
}

pub(crate) use {common_items, entry_points};

fn is_bare(path: &Path, application: &str) -> bool {
    ModelFile::<IgnoredAny>::read(path, application)
        .is_err_and(|error| matches!(error.cause, Cause::Bare(_)))
}

/// What a run starts from: a model file, or else bare weights, whose sizes then lie under `overrides`.
pub(crate) fn initial<D: Portable>(
    run: &mut Run,
    overrides: &Overrides,
    progress: &dyn Progress,
) -> Result<(Option<PathBuf>, Option<Bare>, Overrides)> {
    let (file, given) = (
        run.initial_model(overrides)?,
        overrides.apply(&D::Settings::default())?,
    );
    let Some(copy) = file.as_ref().filter(|file| is_bare(file, D::APPLICATION)) else {
        return Ok((file, None, overrides.clone()));
    };
    ensure!(
        !D::section(&given).describes_data(),
        "of [import], training takes rename and ignore alone; import the weights first, and give that run to --init"
    );
    let bare = Bare::read(
        copy,
        overrides.run()?.init.as_ref().unwrap_or(copy),
        D::section(&given),
    )?;
    progress.note("--init has weights alone, so scalers, symbols and the order of classes come from this data; to keep the earlier ones, import the weights first");
    bare.warn_of_relu(progress);
    let mut all = D::sizes(&bare);
    all.extend(overrides);
    Ok((None, Some(bare), all))
}

/// Makes a run folder `out` of `weights`.
pub(crate) fn import<D: Portable>(
    weights: &Path,
    config: Option<&Path>,
    out: &Path,
    progress: &dyn Progress,
) -> Result<()> {
    ensure!(
        !out.exists()
            || out
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none()),
        "{}: it is in use; --out takes a new or empty folder",
        out.display()
    );
    let (weights, folder) = (
        &Run::model_of(weights),
        config.and_then(Path::parent).unwrap_or(Path::new("")),
    );
    let given = config
        .map(Overrides::read::<D::Settings>)
        .transpose()?
        .unwrap_or_default();
    let mut bare = Bare::read(
        weights,
        weights,
        D::section(&given.apply(&D::Settings::default())?),
    )?;
    let settings = given.apply(&D::sizes(&bare).apply(&D::plain_settings())?)?;

    let run = Path::new(".").join(folder);
    let is_of_run = config.is_some_and(|config| config == Run::config_of(folder))
        && Run::model_of(&run).is_file()
        && !is_bare(&Run::model_of(&run), D::APPLICATION);
    let described = is_of_run
        .then(|| Run::model_of(&run))
        .or_else(|| (!is_bare(weights, D::APPLICATION)).then(|| weights.clone()));
    let describes_data = D::section(&settings).describes_data();
    let description = match described.filter(|_| !describes_data) {
        Some(model) => {
            let description = ModelFile::<D>::read(&model, D::APPLICATION)?.description;
            progress.note(&format!(
                "taking the layers, scalers and labels of {}",
                model.display()
            ));
            description
        }
        None if !describes_data && given.run()?.threads.is_some() => bail!(
            "{}: a training run's settings lack its scalers and labels; give the config.toml in the run folder, beside its model",
            config.unwrap_or(folder).display()
        ),
        None => {
            D::describe(&settings, &mut bare, folder, progress).with_context(|| match config {
                Some(config) => format!("cannot import with {}", config.display()),
                None => "cannot import without --config".into(),
            })?
        }
    };
    crate::limits::check_size(&description)?;
    let parameters = Parameters::seeded(0);
    description.make_layers(parameters.builder())?;
    bare.load_into(&parameters)?;
    bare.warn_of_relu(progress);

    std::fs::create_dir_all(out).with_context(|| format!("{}: cannot make it", out.display()))?;
    save_model(
        &Run::model_of(out),
        D::APPLICATION,
        &description,
        &parameters,
    )?;
    Ok(write_atomically(
        &Run::config_of(out),
        toml::to_string(&settings)?.as_bytes(),
    )?)
}

/// The bytes of the model in a run folder or a model file.
pub(crate) fn export<D: Portable>(run: &Path, format: Format) -> Result<Vec<u8>> {
    let (description, (), weights) = crate::opening::open(run, D::APPLICATION, D::make_layers)?;
    if format == Format::Safetensors {
        let path = Run::model_of(run);
        return std::fs::read(&path).with_context(|| format!("{}: cannot read it", path.display()));
    }
    let graph = Graph::new(arrays(&weights)?);
    graph.note("application", D::APPLICATION);
    graph.note("model", &description);
    description.draw(&graph)?;
    graph.finish().map_err(anyhow::Error::msg)
}

fn arrays(weights: &BTreeMap<String, Tensor>) -> Result<BTreeMap<String, Array>> {
    let array = |(name, tensor): (&String, &Tensor)| {
        let (shape, values) = (tensor.dims().to_vec(), tensor.flatten_all()?.to_vec1()?);
        Ok((name.clone(), Array { shape, values }))
    };
    weights.iter().map(array).collect()
}

/// A model's cell, as its graph has it.
pub(crate) fn onnx_cell(kind: CellKind) -> Cell {
    match kind {
        CellKind::Gru => Cell::Gru,
        CellKind::Lstm => Cell::Lstm,
        _ => Cell::Rnn,
    }
}
