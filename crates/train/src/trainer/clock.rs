//! Time and memory, as the trainer reads them.

use std::time::{Duration, Instant};

/// Reading the memory costs a few system calls, so quicker steps share a reading.
const MEMORY_EVERY: Duration = Duration::from_millis(10);
/// Work that only shows the run is done at most this often, and takes at most a fiftieth of the time.
const LEAST_PAUSE: Duration = Duration::from_secs(2);
const PAUSE_RATIO: u32 = 50;

/// Cuts time into laps, so that every moment counts towards something.
pub(super) struct Stopwatch(pub Instant);

impl Stopwatch {
    /// The seconds since the last lap.
    pub fn lap(&mut self) -> f64 {
        let before = std::mem::replace(&mut self.0, Instant::now());
        (self.0 - before).as_secs_f64()
    }
}

#[derive(Default)]
pub(super) struct MemoryGauge(Option<(Instant, Option<f32>)>);

impl MemoryGauge {
    /// The process's resident megabytes, to a tenth.
    pub fn read(&mut self) -> Option<f32> {
        self.0.take_if(|(read, _)| read.elapsed() >= MEMORY_EVERY);
        let now = || {
            memory_stats::memory_stats().map(|usage| (usage.physical_mem / 100_000) as f32 / 10.0)
        };
        self.0.get_or_insert_with(|| (Instant::now(), now())).1
    }
}

/// When to do some work again that training does not need.
#[derive(Default)]
pub(super) struct Pace(Option<Instant>);

impl Pace {
    /// For work that a short run does only at its end.
    pub fn delayed() -> Self {
        Self(Some(Instant::now() + LEAST_PAUSE))
    }

    /// Runs `work` if it is due, or if it must be done `now`.
    pub fn run(&mut self, now: bool, work: impl FnOnce()) {
        let start = Instant::now();
        if now || self.0.is_none_or(|due| start >= due) {
            work();
            self.0 = Some(start + LEAST_PAUSE.max(PAUSE_RATIO * start.elapsed()));
        }
    }
}
