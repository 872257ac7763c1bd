//! Running a binary in a folder of its own.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The workspace's binaries and examples by name. Asking for this test too selects the dependencies' features
/// as `cargo test` did, so that nothing else is built again.
static BINARIES: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--workspace",
            "--bins",
            "--test=applications",
            "--examples",
            "--message-format=json-render-diagnostics",
        ])
        .args(cfg!(feature = "mpi").then_some("--features=mpi"))
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let binary = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).unwrap();
        let path = message["executable"]
            .as_str()
            .filter(|_| message["profile"]["test"] == false)?;
        Some((message["target"]["name"].as_str()?.to_owned(), path.into()))
    };
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(binary)
        .collect()
});

pub struct Scratch {
    folder: tempfile::TempDir,
    binary: &'static Path,
}

pub struct Printed {
    pub out: String,
    pub err: String,
}

impl Scratch {
    pub fn new(binary: &str) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            binary: &BINARIES[binary],
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn weights(&self, run: &str) -> BTreeMap<String, candle_core::Tensor> {
        candle_core::safetensors::load(
            self.path(&format!("{run}/model.safetensors")),
            &candle_core::Device::Cpu,
        )
        .unwrap()
        .into_iter()
        .collect()
    }

    /// `arguments` are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.binary);
        command
            .args(arguments.split_whitespace())
            .env("REFRAIN_CACHE", self.path("cache"))
            .current_dir(self.folder.path());
        command
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> Printed {
        exits(&mut self.command(arguments), 0)
    }

    /// Checks the exit code, and that the message has each of `parts`.
    #[track_caller]
    pub fn fails(&self, arguments: &str, code: i32, parts: &[&str]) {
        let Printed { out, err } = exits(&mut self.command(arguments), code);
        assert!(
            out.is_empty() && parts.iter().all(|part| err.contains(part)),
            "{arguments}: {out}{err}"
        );
    }
}

#[track_caller]
pub fn exits(command: &mut Command, code: i32) -> Printed {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{command:?}: {out}{err}");
    Printed { out, err }
}

pub type Rows = Vec<Vec<String>>;

/// A value from -1 to 1 that looks random.
pub fn noise(sequence: usize, step: usize, column: usize) -> f64 {
    let bits = ((sequence * 1000 + step) * 10 + column) as u64;
    let bits = (bits.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    ((bits >> 40) % 201) as f64 / 100.0 - 1.0
}

pub fn csv(rows: &Rows) -> String {
    rows.iter().map(|row| row.join(",") + "\n").collect()
}

pub fn parsed(text: &str) -> Rows {
    text.lines()
        .map(|line| line.split(',').map(String::from).collect())
        .collect()
}
