//! The real binaries, run end to end in scratch folders.

mod asr;
mod bench;
mod scratch;
