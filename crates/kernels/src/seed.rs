//! Seeds that split by name and by position.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// The source of every random choice in Refrain.
///
/// A seed has no state. Each consumer derives its own from a name or a position, so what it
/// draws does not depend on what ran before it, on which thread, or on whether a run was resumed.
///
/// ```
/// use refrain_kernels::Seed;
///
/// let dropout = Seed::new(7).named("dropout");
/// assert_eq!(dropout.at(3), dropout.at(3));
/// assert_ne!(dropout.at(3), dropout.at(4));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seed(u64);

impl Seed {
    /// The root seed for a number that the user chose.
    pub fn new(seed: u64) -> Self {
        Self(0).at(seed)
    }

    /// The seed of the part called `name`.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        name.bytes()
            .fold(self.at(u64::MAX), |seed, byte| seed.at(byte.into()))
    }

    /// The seed at `position`: an epoch, a step, a layer or an example.
    #[must_use]
    pub fn at(self, position: u64) -> Self {
        Self(scramble(self.0 ^ scramble(position)))
    }

    /// A generator whose stream is the same on every platform.
    pub fn rng(self) -> impl rand::Rng + Clone + Send {
        ChaCha8Rng::seed_from_u64(self.0)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }
}

/// One round of SplitMix64, a bijection in which every input bit reaches every output bit.
fn scramble(value: u64) -> u64 {
    let value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}
