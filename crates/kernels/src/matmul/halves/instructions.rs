//! The few instructions that products of bf16 tiles are made of, and their portable stand-in.

/// 32 bf16 in pairs, of which the first is in the low bits.
pub(super) type Line = [u32; 16];
/// A left factor's line is a row. A right factor's holds two depths of 16 columns.
pub(super) type Tile = [Line; 16];
pub(super) type Sums = [[f32; 16]; 16];

/// A value of this type proves that the CPU has its instructions.
pub(super) trait Instructions: Copy + Send + Sync + 'static {
    /// Runs `body`, which must be inlined, with the instructions enabled.
    fn run<R>(self, body: impl FnOnce() -> R) -> R;

    /// The first 16 values of `a` and of `b` in bf16, and then what that leaves of them. They
    /// alternate if `PAIRED`, and else follow each other. Missing values are zero.
    fn halves<const PAIRED: bool>(self, a: &[f32], b: &[f32]) -> [Line; 2];

    /// Transposes the pairs.
    fn transpose(self, tile: &mut Tile);

    /// The registers, to use before anything else does on this thread.
    fn registers(self) -> impl Registers;
}

/// Eight tile registers. The first four hold sums, and the others factors.
pub(super) trait Registers {
    fn zero<const SUM: usize>(&mut self);

    /// # Safety
    /// `from` must point at 16 rows of 16 values, `stride` apart.
    unsafe fn load<const SUM: usize>(&mut self, from: *const f32, stride: usize);

    /// # Safety
    /// The same, and nothing else may be using those values.
    unsafe fn store<const SUM: usize>(&mut self, to: *mut f32, stride: usize);

    /// Takes up a factor, past the L1 cache if it `STREAMS`.
    ///
    /// # Safety
    /// The tile must stay as it is until the last [`dot`](Self::dot) that reads it.
    unsafe fn take<const FACTOR: usize, const STREAMS: bool>(&mut self, tile: *const Tile);

    /// `SUM += LEFT × RIGHT`
    ///
    /// # Safety
    /// Both factors must have been taken up.
    unsafe fn dot<const SUM: usize, const LEFT: usize, const RIGHT: usize>(&mut self);
}

/// Registers for a CPU without any. A factor stays where it is.
#[repr(C, align(64))]
pub(super) struct InMemory<F>([Sums; 4], [*const Tile; 8], F);

impl<F: Fn(&mut Sums, &Tile, &Tile)> InMemory<F> {
    #[inline(always)]
    pub fn new(dot: F) -> Self {
        Self([Sums::default(); 4], [std::ptr::null(); 8], dot)
    }
}

impl<F: Fn(&mut Sums, &Tile, &Tile)> Registers for InMemory<F> {
    #[inline(always)]
    fn zero<const SUM: usize>(&mut self) {
        self.0[SUM] = Sums::default();
    }

    #[inline(always)]
    unsafe fn load<const SUM: usize>(&mut self, from: *const f32, stride: usize) {
        for (row, sums) in self.0[SUM].iter_mut().enumerate() {
            // SAFETY: the caller vouches for the rows.
            *sums = unsafe { *from.add(row * stride).cast() };
        }
    }

    #[inline(always)]
    unsafe fn store<const SUM: usize>(&mut self, to: *mut f32, stride: usize) {
        for (row, sums) in self.0[SUM].iter().enumerate() {
            // SAFETY: the caller vouches for the rows.
            unsafe { *to.add(row * stride).cast() = *sums };
        }
    }

    #[inline(always)]
    unsafe fn take<const FACTOR: usize, const STREAMS: bool>(&mut self, tile: *const Tile) {
        self.1[FACTOR] = tile;
    }

    #[inline(always)]
    unsafe fn dot<const SUM: usize, const LEFT: usize, const RIGHT: usize>(&mut self) {
        // SAFETY: the caller has taken up both tiles, and they are still there.
        unsafe { self.2(&mut self.0[SUM], &*self.1[LEFT], &*self.1[RIGHT]) }
    }
}

/// The instructions in plain Rust.
#[derive(Clone, Copy)]
pub(super) struct StandIn;

/// The nearest bf16, or the even one of two.
#[inline(always)]
fn rounded(value: f32) -> f32 {
    let bits = value.to_bits();
    let bits = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) & !0xffff;
    if value.is_nan() {
        f32::NAN
    } else {
        f32::from_bits(bits)
    }
}

impl Instructions for StandIn {
    #[inline(always)]
    fn run<R>(self, body: impl FnOnce() -> R) -> R {
        pulp::Arch::new().dispatch(body)
    }

    #[inline(always)]
    fn halves<const PAIRED: bool>(self, a: &[f32], b: &[f32]) -> [Line; 2] {
        let (mut values, mut halves) = ([0.0; 32], [[0; 16]; 2]);
        for (target, source) in values.chunks_mut(16).zip([a, b]) {
            std::iter::zip(target, source).for_each(|(target, source)| *target = *source);
        }
        for line in &mut halves {
            let half = values.map(rounded);
            for (at, pair) in line.iter_mut().enumerate() {
                let [first, second] = if PAIRED {
                    [at, at + 16]
                } else {
                    [2 * at, 2 * at + 1]
                };
                *pair = half[first].to_bits() >> 16 | half[second].to_bits();
            }
            values = std::array::from_fn(|at| values[at] - half[at]);
        }
        halves
    }

    fn transpose(self, tile: &mut Tile) {
        *tile = std::array::from_fn(|column| std::array::from_fn(|row| tile[row][column]));
    }

    #[inline(always)]
    fn registers(self) -> impl Registers {
        InMemory::new(move |sums: &mut Sums, left: &Tile, right: &Tile| {
            self.run(
                #[inline(always)]
                || dot(sums, left, right),
            )
        })
    }
}

#[inline(always)]
fn dot(sums: &mut Sums, left: &Tile, right: &Tile) {
    let values = |pair: u32| (f32::from_bits(pair << 16), f32::from_bits(pair & !0xffff));
    for (row, pairs) in sums.iter_mut().zip(left) {
        let mut sums = *row;
        for (&pair, line) in pairs.iter().zip(right) {
            for (sum, &other) in sums.iter_mut().zip(line) {
                let ((a, b), (c, d)) = (values(pair), values(other));
                *sum += a * c + b * d;
            }
        }
        *row = sums;
    }
}
