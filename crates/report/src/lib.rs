//! Showing plain numbers to people: as an HTML page, in TensorBoard, or in words.
//!
//! A [`Page`] is one file with no script and nothing to fetch. It holds [`Figure`]s, in which all
//! text is escaped. [`Events`] writes TensorBoard's log format. Long work speaks to a [`Progress`].
//!
//! ```
//! use refrain_report::{Chart, Figure, Page};
//!
//! let chart = Chart::new("epoch").line("training", [(1.0, 0.9), (2.0, 0.4)]);
//! let html = Page::new("<run>", "Finished").section("Curves", [Figure::chart("Loss", &chart)]).html();
//! assert!(html.contains("&lt;run&gt;") && html.contains("<svg"));
//! ```

mod chart;
mod events;
mod figure;
mod heatmap;
mod page;
mod progress;
mod step;
mod timeline;
#[doc(hidden)]
pub mod words;

pub use chart::Chart;
pub use events::Events;
pub use figure::Figure;
pub use heatmap::Heatmap;
pub use page::Page;
pub use progress::{Progress, Quiet};
pub use step::{StepRecord, Times};
pub use timeline::Timeline;
