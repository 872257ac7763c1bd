//! Kaldi's data folders, archives of matrices, alignments and feature settings.

mod alignments;
mod folder;
mod matrix;
mod objects;
mod options;
mod script;

pub use alignments::read_alignments;
pub(crate) use folder::list;
pub use folder::read_transcripts;
pub use matrix::{write_matrix_header, write_matrix_values};
pub use options::feature_settings;
pub use script::Place;
pub(crate) use script::rows;
