//! Tables and arrays, as sites whose rows are in order of time. A site is any one sequence: the
//! tagger's are recordings.
//!
//! A [`Layout`] says which columns a model reads, and as what. A [`Dataset`] has the sites that were
//! read by it, and [`Features`] turns their rows into the values that a network takes. This crate
//! serves Refrain's own applications, and no release promises its names.

mod arrays;
mod cells;
mod columns;
mod dataset;
mod error;
mod features;
pub mod graph;
mod layout;
pub mod names;
mod site;
mod tables;
mod time;

pub use arrays::{axes, targets_of};
pub use cells::category;
pub use columns::{Free, TIMES, check_categorical};
pub use dataset::{Dataset, MISSING_CODE, Terms, Written};
pub use features::{FAR, Features, bounded};
pub use layout::{Input, Layout, SITE};
pub use names::fold;
pub use site::Site;
pub use tables::{check_tables, read_table};
pub use time::{GAP, Interval, format_date};
