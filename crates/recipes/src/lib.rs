//! Refrain's four applications under one name, each behind a feature of that name. They take files
//! or data in memory, and fail with an [`Error`] that says what is at fault.
//!
//! ```
//! use refrain_recipes::asr::{self, Corpus, Decoding, Recognizer};
//! use refrain_train::{Overrides, Quiet, Run};
//!
//! let mut overrides = Overrides::default();
//! overrides.set("train", "epochs", Some(1));
//! overrides.set("model", "hidden", Some(8));
//! let scratch = tempfile::tempdir()?;
//! let sample = Corpus::sample();
//! asr::train(&sample, &overrides, Run::create(scratch.path(), asr::APPLICATION)?, &Quiet)?;
//!
//! let recognizer = Recognizer::open(scratch.path())?;
//! let scores = recognizer.transcriber(&Decoding::default(), &Quiet)?.evaluate(&sample.valid, &Quiet)?;
//! assert_eq!(scores.all.count, sample.valid.len());
//! # Ok::<(), anyhow::Error>(())
//! ```

#[cfg(feature = "asr")]
#[doc(inline)]
pub use refrain_recipes_asr as asr;
pub use refrain_recipes_core::{Error, Format, HoldoutSettings, ImportSettings, Result};
#[cfg(feature = "pairs")]
#[doc(inline)]
pub use refrain_recipes_pairs as pairs;
/// ```
/// use refrain_recipes::series::{self, Data, Predictor, Selection};
/// use refrain_train::{Overrides, Quiet, Run};
///
/// let scratch = tempfile::tempdir()?;
/// let (table, run) = (scratch.path().join("river.csv"), scratch.path().join("run"));
/// let rows = (0..200).map(|day| format!("{day},{},{}\n", day % 7, (day + 6) % 7));
/// std::fs::write(&table, format!("time,rain,flow\n{}", String::from_iter(rows)))?;
///
/// let mut overrides = Overrides::default();
/// overrides.set_paths("run", "data", &[&table]);
/// overrides.set("columns", "target", Some(vec!["flow"]));
/// overrides.set("train", "epochs", Some(2));
/// series::train(&overrides, Run::create(&run, series::APPLICATION)?, &Quiet)?;
///
/// let scores = Predictor::open(&run)?.evaluate(&Data::new([table]), &Selection::default(), &Quiet)?;
/// assert_eq!(scores.summary.overall.count, 200);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[cfg(feature = "series")]
#[doc(inline)]
pub use refrain_recipes_series as series;
/// ```
/// use refrain_recipes::tagger::{self, Data, Labeler};
/// use refrain_train::{Overrides, Quiet, Run};
///
/// let scratch = tempfile::tempdir()?;
/// let (table, run) = (scratch.path().join("walks.csv"), scratch.path().join("run"));
/// let rows = (0..200).map(|row| format!("{},{},{}\n", row / 50, row % 5, ["rest", "walk"][row % 5 / 3]));
/// std::fs::write(&table, format!("id,speed,label\n{}", String::from_iter(rows)))?;
///
/// let mut overrides = Overrides::default();
/// overrides.set_paths("run", "data", &[&table]);
/// overrides.set("train", "epochs", Some(2));
/// tagger::train(&overrides, Run::create(&run, tagger::APPLICATION)?, &Quiet)?;
///
/// let scores = Labeler::open(&run)?.compare(&Data::new([table]), &Quiet)?.evaluation();
/// assert_eq!((scores.pooled.count, scores.recordings.len()), (200, 4));
/// # Ok::<(), anyhow::Error>(())
/// ```
#[cfg(feature = "tagger")]
#[doc(inline)]
pub use refrain_recipes_tagger as tagger;
