//! A model, and the data that a command gives it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use refrain_audio::{Listing, Source, Utterance, is_audio_file};
use refrain_recipes_asr::{Recognizer, list_all};
use refrain_train::{Progress, Run};

use crate::flags::Input;

/// The files of a Kaldi folder that are read.
const KALDI_FILES: [&str; 5] = ["wav.scp", "feats.scp", "text", "segments", "utt2spk"];

pub struct Opened<'a> {
    pub recognizer: Recognizer,
    pub progress: &'a dyn Progress,
    pub input: Input,
    allow_commands: bool,
}

impl<'a> Opened<'a> {
    pub fn new(input: Input, allow_commands: bool, progress: &'a dyn Progress) -> Result<Self> {
        Ok(Self {
            recognizer: Recognizer::open(&input.run)?,
            progress,
            input,
            allow_commands,
        })
    }

    pub fn list(&self) -> Result<Listing> {
        self.list_of(&self.input.data)
    }

    pub fn list_of(&self, paths: &[PathBuf]) -> Result<Listing> {
        let mut reading = self.recognizer.reading();
        reading.allow_commands = self.allow_commands;
        Ok(list_all(paths, reading, self.progress)?)
    }

    /// `others` are further files that the command reads.
    pub fn check_output<'b>(
        &self,
        out: &Path,
        utterances: &[Utterance],
        others: impl Iterator<Item = &'b PathBuf>,
    ) -> Result<()> {
        let archive = |utterance: &Utterance| match &utterance.source {
            Source::Archive(place) => Some(place.path().to_owned()),
            _ => None,
        };
        let mut inputs = Vec::from_iter(utterances.iter().filter_map(archive));
        inputs.extend(others.cloned());
        inputs.extend([Run::model_of, Run::config_of].map(|file| file(&self.input.run)));
        inputs.dedup();
        check_output(out, &[&inputs[..], &self.input.data].concat())
    }
}

/// `--out *.wav`, with the name forgotten, must not cost a recording.
pub fn check_output(out: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    ensure!(
        !(out.exists() && (is_audio_file(out) || out.to_string_lossy().ends_with(".trans.txt"))),
        "{}: it is a recording or has their transcripts, and was not overwritten; choose another --out",
        out.display()
    );
    let mut files = Vec::new();
    for input in inputs.iter().map(AsRef::as_ref) {
        let folder = match input.extension() {
            Some(extension) if extension == "scp" || extension == "ark" => input.with_file_name(""),
            _ => input.into(),
        };
        files.extend(KALDI_FILES.map(|name| folder.join(name)));
        files.push(input.into());
    }
    refrain_cli::check_output(out, &files)
}
