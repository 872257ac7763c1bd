//! One channel out of several.

/// Channels cancel if their sum has under this share of their energy. Unrelated ones have all of it.
const CANCELLED: f64 = 0.25;

/// Takes one channel, or the mean of all. While they cancel, the first stands for the mean.
pub(super) struct Mixer {
    pub channels: usize,
    pub chosen: Option<usize>,
    /// Interleaved samples that are not mixed yet.
    pub pending: Vec<f32>,
    /// The samples that are mixed alike. It is fixed, so that a stream gives what its file gives.
    window: usize,
    /// The energy so far of the channels' sum, and of the channels themselves.
    together: f64,
    apart: f64,
}

impl Mixer {
    pub fn new(channels: usize, rate: u32) -> Self {
        Self {
            channels,
            chosen: (channels == 1).then_some(0),
            pending: Vec::new(),
            window: channels * (rate as usize / 10),
            together: 0.0,
            apart: 0.0,
        }
    }

    /// Moves what is ready to `mono`, which is everything if no `more` will come.
    pub fn mix(&mut self, more: bool, mono: &mut Vec<f32>) {
        let mut ready = self.pending.len();
        if more && self.chosen.is_none() {
            ready -= ready % self.window;
        }
        for window in self.pending[..ready].chunks(self.window) {
            let frames = window.chunks_exact(self.channels);
            let sums = frames.clone().map(|frame| frame.iter().sum::<f32>());
            if self.chosen.is_none() {
                let energy = |sample: f32| f64::from(sample).powi(2);
                self.together += sums.clone().map(energy).sum::<f64>();
                self.apart += window.iter().copied().map(energy).sum::<f64>();
            }
            let cancels = self.together < CANCELLED * self.apart;
            match self.chosen.or(cancels.then_some(0)) {
                Some(channel) => mono.extend(frames.map(|frame| frame[channel])),
                None => mono.extend(sums.map(|sum| sum / self.channels as f32)),
            }
        }
        self.pending.drain(..ready);
    }
}
