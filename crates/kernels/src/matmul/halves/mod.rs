//! Products on tiles of bf16, with sums in `f32`.
//!
//! A value is either rounded to bf16, or cut into two whose three largest products are added. The
//! second keeps 16 bits of it, and pays only on AMX.

mod cutting;
mod instructions;
mod strip;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

use super::matrix::Matrix;
use super::unit::{Blocks, Start, Unit};
use cutting::Cutter;
use instructions::StandIn;

/// Instructions for bf16 that this CPU has.
#[derive(Clone, Copy)]
pub(crate) enum Tiles {
    #[cfg(target_arch = "x86_64")]
    Amx(x86::Native<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::Native<false>),
    /// AMX in plain Rust, so that any machine tests its layouts and tolerances.
    StandIn,
}

impl Tiles {
    /// AMX, or else AVX512-BF16, if the CPU has it and it agrees with the stand-in.
    pub fn detect(is_amx: bool) -> Option<Self> {
        static FOUND: [LazyLock<Option<Tiles>>; 2] = cfg_select! {
            target_arch = "x86_64" => [
                LazyLock::new(|| Tiles::Avx512(x86::Native::detect()?).checked("AVX512-BF16")),
                LazyLock::new(|| Tiles::Amx(x86::Native::detect()?).checked("AMX")),
            ],
            _ => [const { LazyLock::new(|| None) }; 2],
        };
        *FOUND[usize::from(is_amx)]
    }

    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    fn checked(self, name: &str) -> Option<Self> {
        let agrees = |is_rounded| {
            let of = |tiles| Some(Halves::new(tiles, is_rounded)?.with_unit(sample));
            let [found, expected] = [self, Self::StandIn].map(|own| of(own).unwrap_or_default());
            std::iter::zip(found, expected).all(|(a, b)| (a - b).abs() < 1e-4)
        };
        if agrees(true) && agrees(false) {
            return Some(self);
        }
        eprintln!("warning: this CPU's {name} failed Refrain's check, so it is not used");
        None
    }
}

/// Products that reach every instruction: both loops, whole and partial tiles, and each way to cut.
fn sample(unit: &dyn Unit) -> Vec<f32> {
    const SIDE: usize = 40;
    let values = Vec::from_iter((0..SIDE * SIDE).map(|at| (at * at % 1009) as f32 / 505.0 - 1.0));
    let (square, mut sums) = (Matrix::dense(&values, SIDE), vec![0.0; values.len()]);
    unit.multiply(square.transposed(), square, Start::Zero, (&mut sums, SIDE));
    let packed = unit.pack(&Blocks::transpose_of(square));
    packed.multiply(square, Start::Target, (&mut sums, SIDE));
    sums
}

/// Tiles, and what goes into them.
#[derive(Clone, Copy)]
pub(super) struct Halves {
    tiles: Tiles,
    pub is_rounded: bool,
}

impl Halves {
    pub fn new(tiles: Tiles, is_rounded: bool) -> Option<Self> {
        let halves = Self { tiles, is_rounded };
        (is_rounded || !halves.are_on_vectors()).then_some(halves)
    }

    fn are_on_vectors(self) -> bool {
        cfg_select! {
            target_arch = "x86_64" => matches!(self.tiles, Tiles::Avx512(_)),
            _ => false,
        }
    }

    /// Whether they beat `f32` on a product. A tile costs the same however little of it is filled.
    /// At best, AMX is 3.4 times as fast with three terms and 7 with one, and AVX512-BF16 1.9.
    pub fn pay(self, [rows, depth, columns]: [usize; 3]) -> bool {
        let (side, weights) = (depth.min(columns), depth * columns);
        let work = rows.saturating_mul(weights);
        if self.are_on_vectors() {
            let filled = |size: usize, whole| size as f32 / size.next_multiple_of(whole) as f32;
            work >= 1 << 19 && filled(rows, 16) * filled(depth, 32) * filled(columns, 32) >= 0.75
        } else if self.is_rounded {
            // Large weights come from memory, where bf16 is half as many bytes.
            side >= 32 && work >= 1 << 16 && (rows >= 3 || weights >= 1 << 16)
        } else {
            side >= 48 && work >= 1 << 19 && rows >= 8
        }
    }

    pub fn with_unit<R>(self, body: impl FnOnce(&dyn Unit) -> R) -> R {
        match (self.tiles, self.is_rounded) {
            #[cfg(target_arch = "x86_64")]
            (Tiles::Amx(amx), false) => body(&Cutter::<_, 2>(amx)),
            #[cfg(target_arch = "x86_64")]
            (Tiles::Amx(amx), true) => body(&Cutter::<_, 1>(amx)),
            #[cfg(target_arch = "x86_64")]
            (Tiles::Avx512(vectors), _) => body(&Cutter::<_, 1>(vectors)),
            (Tiles::StandIn, false) => body(&Cutter::<_, 2>(StandIn)),
            (Tiles::StandIn, true) => body(&Cutter::<_, 1>(StandIn)),
        }
    }
}
