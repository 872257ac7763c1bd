//! Many short texts in little more memory than their bytes.

/// The start of one text in this many is kept, and the others are found from there.
const STRIDE: usize = 8;

/// A list of texts without zero bytes.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    /// Each is followed by a zero.
    all: String,
    starts: Vec<usize>,
    count: usize,
}

impl Texts {
    /// None yet, with room for so many `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            all: String::with_capacity(bytes),
            ..Self::default()
        }
    }

    /// Adds one at the end.
    pub fn push(&mut self, text: &str) {
        if self.count.is_multiple_of(STRIDE) {
            self.starts.push(self.all.len());
        }
        self.all.extend([text, "\0"]);
        self.count += 1;
    }

    /// The texts at `first` and then at every `step` places.
    pub fn every(&self, first: usize, step: usize) -> impl Iterator<Item = &str> + Clone {
        let indices = (first..self.count).step_by(step);
        indices.map(|index| self.get(index))
    }

    /// Panics unless there is one with this index.
    pub fn get(&self, index: usize) -> &str {
        assert!(index < self.count);
        let rest = &self.all[self.starts[index / STRIDE]..];
        let (mut start, mut ends) = (0, memchr::memchr_iter(0, rest.as_bytes()));
        for _ in 0..index % STRIDE {
            start = ends.next().map_or(start, |end| end + 1);
        }
        &rest[start..ends.next().unwrap_or(start)]
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
        self.starts.clear();
        self.count = 0;
    }
}
