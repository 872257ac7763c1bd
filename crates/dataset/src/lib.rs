//! Tables and arrays, as sites whose rows are in order of time. A site is any one sequence: the
//! tagger's are recordings.
//!
//! A [`Layout`] says which columns a model reads, and as what. A [`Dataset`] has the sites that were
//! read by it, and [`Features`] turns their rows into the values that a network takes. This crate
//! serves Refrain's own applications, and no release promises its names.

mod arrays;
mod attributes;
mod calendar;
mod cells;
mod codes;
mod columns;
mod dataset;
mod error;
mod features;
mod gaps;
pub mod graph;
mod layout;
pub mod names;
mod site;
mod tables;
mod time;
mod time_columns;
mod units;

pub use arrays::{axes, targets_of};
pub use attributes::join_attributes;
pub use calendar::{Calendar, business_month};
pub use cells::category;
pub use codes::{Code, MISSING_CODE};
pub use columns::{Free, check_categorical, check_excluded};
pub use dataset::{Dataset, Terms, Written};
pub use features::{FAR, Features, bounded};
pub use layout::{Input, Layout, SITE, SITES};
pub use names::fold;
pub use site::Site;
pub use time::{GAP, Interval, format_date};
pub use time_columns::TIMES;
pub use units::{check_tables, read_table};
