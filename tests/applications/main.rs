//! The real binaries, run end to end in scratch folders.

mod asr;
mod asr_corpora;
mod asr_decoding;
mod asr_frames;
mod asr_shipping;
mod bench;
mod defaults;
mod devices;
mod encoders;
mod ensembles;
mod examples;
mod exchange;
mod fine_tuning;
mod formats;
#[cfg(target_os = "linux")]
mod limits;
mod manners;
mod pairs;
mod pairs_backlog;
mod precision;
#[cfg(feature = "mpi")]
mod ranks;
mod runs;
mod same_runs;
mod scratch;
mod series;
mod spellings;
mod tagger;
mod wording;
