//! A model, and the data that a command gives it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use refrain_audio::{Audio, Listing, Reading, Source, Utterance, is_audio_file};
use refrain_cli::{Given, Held};
use refrain_data::Readable;
use refrain_recipes_asr::{Error, Recognizer, noted};
use refrain_train::{Progress, Run};

use crate::flags::Input;

/// The files of a Kaldi folder that are read.
const KALDI_FILES: [&str; 5] = ["wav.scp", "feats.scp", "text", "segments", "utt2spk"];

/// The entries of some corpora, in files or in memory.
pub fn list(all: Vec<Given>, reading: Reading) -> Result<Listing> {
    let listing = |given| {
        let Given::Table(table, mut recordings) = given else {
            return Ok(Listing::read(given.path(), reading)?);
        };
        let mut listing = Listing::of_table(&table)?;
        for utterance in &mut listing.utterances {
            let Some(place) = &utterance.listed else {
                continue;
            };
            if let Some((samples, rate)) = recordings.get_mut(place.line - 1) {
                let audio = Audio::new(std::mem::take(samples), *rate);
                utterance.source =
                    Source::from(&audio.map_err(|cause| Error::from(cause).at(place))?);
            }
        }
        Ok(listing)
    };
    all.into_iter().map(listing).collect()
}

pub struct Opened<'a> {
    pub recognizer: Arc<Recognizer>,
    pub progress: &'a dyn Progress,
    pub input: Input,
    held: Held,
    allow_commands: bool,
}

impl<'a> Opened<'a> {
    pub fn new(
        input: Input,
        held: Held,
        allow_commands: bool,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        Ok(Self {
            recognizer: held.open(&input.run, Recognizer::open)?,
            progress,
            input,
            held,
            allow_commands,
        })
    }

    pub fn list(&mut self) -> Result<Listing> {
        self.list_of("data", &self.input.data.clone())
    }

    /// The entries of the argument `name`, which has these `paths`.
    pub fn list_of(&mut self, name: &str, paths: &[PathBuf]) -> Result<Listing> {
        let mut reading = self.recognizer.reading();
        reading.allow_commands = self.allow_commands;
        Ok(noted(
            list(self.held.take(name, paths), reading)?,
            self.progress,
        ))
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
