//! Transcribing samples as they arrive.

use std::io::{self, Cursor, Read};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::Result;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use refrain_recipes::asr::{Decoding, Recognizer};
use refrain_train::Progress;

use crate::applications::Model;
use crate::faults::{ModelError, keyworded, raised};
use crate::keywords::{Keywords, parse};

enum News {
    Warning(String),
    /// Words that are settled, as JSON.
    Words(String),
    /// All samples so far have been heard.
    Waiting,
    Over(Result<()>),
}

struct Relay(Sender<News>);

impl Progress for Relay {
    fn warn(&self, line: &str) {
        let _ = self.0.send(News::Warning(keyworded(line)));
    }
}

/// The samples as a WAV of floats, whose length is not known.
struct Feed {
    bytes: Cursor<Vec<u8>>,
    more: Mutex<Receiver<Vec<u8>>>,
    news: Sender<News>,
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.bytes.position() == self.bytes.get_ref().len() as u64 {
            let _ = self.news.send(News::Waiting);
            match self.more.get_mut().map(|more| more.recv()) {
                Ok(Ok(bytes)) => self.bytes = Cursor::new(bytes),
                _ => break,
            }
        }
        self.bytes.read(buffer)
    }
}

fn listen(recognizer: &Recognizer, decoding: &Decoding, feed: Feed) -> Result<()> {
    let relay = Relay(feed.news.clone());
    recognizer
        .transcriber(decoding, &relay)?
        .stream("<stream>", feed, None, |settled| {
            let words = refrain_asr::transcript_json("", settled).to_string();
            Ok(relay
                .0
                .send(News::Words(words))
                .map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe))?)
        })?;
    Ok(())
}

/// A thread that transcribes one stream. It ends when this is dropped.
#[pyclass(module = "refrain._native")]
pub struct Listener {
    samples: Option<Sender<Vec<u8>>>,
    news: Mutex<Receiver<News>>,
    is_waiting: bool,
}

#[pymethods]
impl Listener {
    #[new]
    fn new(model: &Model, rate: u32, keywords: Keywords) -> PyResult<Self> {
        let flags =
            parse::<refrain_asr::Flags>(["transcribe", "-", "-"].map(Into::into).into(), keywords)?;
        let recognizer = model.opened.clone().downcast::<Recognizer>();
        let recognizer =
            recognizer.map_err(|_| ModelError::new_err("this is no model of speech"))?;
        let ((samples, more), (news, received)) = (channel(), channel());
        let (unknown, bytes_a_second) =
            (u32::MAX.to_le_bytes(), rate.saturating_mul(4).to_le_bytes());
        let header = [
            b"RIFF",
            &unknown[..],
            b"WAVEfmt \x10\0\0\0\x03\0\x01\0",
            &rate.to_le_bytes(),
            &bytes_a_second,
            b"\x04\0\x20\0data",
            &unknown,
        ];
        let feed = Feed {
            bytes: Cursor::new(header.concat()),
            more: more.into(),
            news: news.clone(),
        };
        let threads = refrain_cli::Program::hardware(&flags).threads();
        std::thread::Builder::new().spawn(move || {
            let heard = || {
                rayon::ThreadPoolBuilder::new()
                    .num_threads(threads)
                    .build()?
                    .install(|| listen(&recognizer, &flags.decoding(), feed))
            };
            let _ = news.send(News::Over(heard()));
        })?;
        Ok(Self {
            samples: Some(samples),
            news: received.into(),
            is_waiting: false,
        })
    }

    /// The words that these samples settle, or without any the last ones.
    fn hear(
        &mut self,
        samples: Option<PyReadonlyArray1<f32>>,
        reporter: &Bound<PyAny>,
    ) -> PyResult<Vec<String>> {
        let bytes = samples.map(|own| {
            own.as_array()
                .iter()
                .flat_map(|own| own.to_le_bytes())
                .collect()
        });
        match (bytes, &self.samples) {
            (Some(bytes), Some(samples)) => drop(samples.send(bytes)),
            _ => self.samples = None,
        }
        let (mut settled, news) = (Vec::new(), &self.news);
        while let Some(news) = reporter.py().detach(|| news.lock().ok()?.recv().ok()) {
            match news {
                News::Warning(line) => drop(reporter.call_method1("warn", (line,))?),
                News::Words(words) => settled.push(words),
                // The first wait is for the first samples.
                News::Waiting
                    if std::mem::replace(&mut self.is_waiting, true) && self.samples.is_some() =>
                {
                    break;
                }
                News::Waiting => (),
                News::Over(result) => result.map_err(raised)?,
            }
        }
        Ok(settled)
    }
}
