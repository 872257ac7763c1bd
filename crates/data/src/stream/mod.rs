//! Text that is too large to hold, or that has not all arrived.

mod blocks;
mod file;
mod lines;

#[cfg(test)]
pub(crate) use blocks::BLOCK;
pub use file::TextFile;
pub(crate) use file::Texts;
pub use lines::Lines;
