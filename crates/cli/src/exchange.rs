//! The arguments of `import` and `export`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use refrain_recipes_core::{Error, Format};
use refrain_train::{Progress, Run};

use crate::{check_output, print, write_file};

/// The arguments of `import`.
#[derive(Args, Clone, Debug)]
pub struct ImportFlags {
    /// A file from torch.save, or a safetensors file. No code in it is run
    #[arg(value_name = "WEIGHTS")]
    weights: PathBuf,
    /// What the weights do not say: columns, scalers and labels. Or the config.toml of the run that they came from
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// A new or empty folder for the model
    #[arg(long, value_name = "RUN")]
    out: PathBuf,
}

impl ImportFlags {
    /// Calls a recipe's `import`.
    pub fn run(
        &self,
        import: impl FnOnce(&Path, Option<&Path>, &Path, &dyn Progress) -> Result<(), Error>,
        progress: &dyn Progress,
    ) -> Result<()> {
        import(&self.weights, self.config.as_deref(), &self.out, progress)?;
        print(&format!("imported into {}", self.out.display()))
    }
}

/// The arguments of `export`.
#[derive(Args, Clone, Debug)]
pub struct ExportFlags {
    /// A run folder or its model file
    #[arg(value_name = "RUN")]
    run: PathBuf,
    /// FILE.onnx for ONNX Runtime and the like, or FILE.safetensors for PyTorch
    #[arg(long, value_name = "FILE", value_parser = exported)]
    out: PathBuf,
    /// Give the ONNX graph a state that goes in and comes out, to run a sequence in parts
    #[arg(long)]
    state: bool,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn exported(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text))
        .filter(|path| has_extension(path, "onnx") || has_extension(path, "safetensors"))
        .ok_or("expected a name that ends in .onnx or .safetensors")
}

impl ExportFlags {
    /// Whether the name is that of a graph.
    pub fn is_onnx(&self) -> bool {
        has_extension(&self.out, "onnx")
    }

    /// Writes what a recipe's `export` gives for the format that the name ends in.
    pub fn run(&self, export: impl FnOnce(&Path, Format) -> Result<Vec<u8>, Error>) -> Result<()> {
        let is_onnx = self.is_onnx();
        ensure!(
            is_onnx || !self.state,
            "--state is for a graph, so name the file .onnx"
        );
        // It may be the only copy of another model.
        ensure!(
            is_onnx || !self.out.exists(),
            "{}: it exists, and weights are never overwritten; choose another --out",
            self.out.display()
        );
        check_output(&self.out, &[Run::model_of(&self.run)])?;
        let format = match is_onnx {
            true if self.state => Format::OnnxWithState,
            true => Format::Onnx,
            false => Format::Safetensors,
        };
        let bytes = export(&self.run, format)?;
        write_file(&self.out, |file| file.write_all(&bytes))?;
        print(&format!("exported to {}", self.out.display()))
    }
}

/// What `--encoder` stands for in the settings. A folder's path must hold from anywhere.
pub fn encoder_name(given: String) -> String {
    let folder = std::path::absolute(&given)
        .ok()
        .filter(|path| path.is_dir());
    folder.map_or(given, |path| path.display().to_string())
}
