//! The tile instructions on AMX, and on the vectors of AVX512-BF16.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::cast;

use super::instructions::{InMemory, Instructions, Line, Registers, Sums, Tile};

/// AVX512-BF16, which cuts the factors, and multiplies them unless there is `AMX`.
#[derive(Clone, Copy)]
pub(crate) struct Native<const AMX: bool>(());

impl<const AMX: bool> Native<AMX> {
    pub(super) fn detect() -> Option<Self> {
        let has_vectors = pulp::x86::V4::is_available() && is_x86_feature_detected!("avx512bf16");
        (has_vectors && (!AMX || is_amx_granted())).then_some(Self(()))
    }
}

/// Linux lets a process use the tiles once it has asked.
fn is_amx_granted() -> bool {
    const BF16_AND_TILE: u32 = 1 << 22 | 1 << 24;
    const ARCH_PRCTL: usize = 158;
    const REQUEST_PERMISSION: usize = 0x1023;
    const TILE_DATA: usize = 18;
    if !cfg!(target_os = "linux") || __cpuid_count(7, 0).edx & BF16_AND_TILE != BF16_AND_TILE {
        return false;
    }
    let result: usize;
    // SAFETY: this system call touches no memory of ours, and changes only the listed registers.
    unsafe {
        asm!("syscall", inlateout("rax") ARCH_PRCTL => result, in("rdi") REQUEST_PERMISSION,
            in("rsi") TILE_DATA, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result == 0
}

#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512dq,avx512bf16")]
fn enabled<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The lanes of two vectors of `N / 2`, alternating.
const fn zipped<const N: usize>() -> [u16; N] {
    let (mut order, mut at) = ([0; N], 0);
    while at < N {
        order[at] = (at / 2 + at % 2 * N / 2) as u16;
        at += 1;
    }
    order
}

macro_rules! instructions {
    ($amx:literal, $registers:expr) => {
        impl Instructions for Native<$amx> {
            #[inline(always)]
            fn run<R>(self, body: impl FnOnce() -> R) -> R {
                // SAFETY: `detect` has found these instructions.
                unsafe { enabled(body) }
            }

            #[inline(always)]
            fn halves<const PAIRED: bool>(self, a: &[f32], b: &[f32]) -> [Line; 2] {
                // SAFETY: as above.
                unsafe { halves::<PAIRED>(a, b) }
            }

            #[inline(always)]
            fn transpose(self, tile: &mut Tile) {
                // SAFETY: as above.
                unsafe { transpose(tile) }
            }

            #[inline(always)]
            fn registers(self) -> impl Registers {
                // SAFETY: as above.
                unsafe { $registers }
            }
        }
    };
}

instructions!(true, Amx::configured());
instructions!(
    false,
    InMemory::new(|sums, left, right| dot(sums, left, right))
);

#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
fn halves<const PAIRED: bool>(a: &[f32], b: &[f32]) -> [Line; 2] {
    let load = |values: &[f32]| match values.first_chunk::<16>() {
        Some(&whole) => cast(whole),
        // A load that masks off an unmapped address takes hundreds of cycles.
        None if values.is_empty() => _mm512_setzero_ps(),
        // SAFETY: the mask keeps the load within the slice.
        None => unsafe { _mm512_maskz_loadu_ps((1 << values.len()) - 1, values.as_ptr()) },
    };
    let round = |a, b| {
        // SAFETY: any bits are a valid vector.
        let line = unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(b, a)) };
        if PAIRED {
            _mm512_permutexvar_epi16(cast(const { zipped::<32>() }), line)
        } else {
            line
        }
    };
    let (a, b) = (load(a), load(b));
    let high = round(a, b);
    let widen = |half| _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(half));
    let (of_a, of_b) = match PAIRED {
        true => (
            _mm512_slli_epi32::<16>(high),
            _mm512_and_si512(high, _mm512_set1_epi32(!0xffff)),
        ),
        false => (
            widen(_mm512_castsi512_si256(high)),
            widen(_mm512_extracti64x4_epi64::<1>(high)),
        ),
    };
    let low = round(_mm512_sub_ps(a, cast(of_a)), _mm512_sub_ps(b, cast(of_b)));
    cast([high, low])
}

/// Four perfect shuffles of the lines.
#[target_feature(enable = "avx512f")]
fn transpose(tile: &mut Tile) {
    let [first, second] = cast::<_, [__m256i; 2]>(const { zipped::<32>() });
    let orders = [_mm512_cvtepu16_epi32(first), _mm512_cvtepu16_epi32(second)];
    let mut lines: [__m512i; 16] = cast(*tile);
    for _ in 0..4 {
        let old = lines;
        for (at, line) in lines.iter_mut().enumerate() {
            *line = _mm512_permutex2var_epi32(old[at / 2], orders[at % 2], old[at / 2 + 8]);
        }
    }
    *tile = cast(lines);
}

#[target_feature(enable = "avx512f,avx512bf16")]
fn dot(sums: &mut Sums, left: &Tile, right: &Tile) {
    let mut rows: [__m512; 16] = cast(*sums);
    for (at, &line) in right.iter().enumerate() {
        for (sum, pairs) in rows.iter_mut().zip(left) {
            // SAFETY: any bits are a valid vector.
            let [pair, line] =
                unsafe { transmute::<[Line; 2], [__m512bh; 2]>([[pairs[at]; 16], line]) };
            *sum = _mm512_dpbf16_ps(*sum, line, pair);
        }
    }
    *sums = cast(rows);
}

/// The real registers, each 16 rows of 64 bytes. The compiler never uses them.
struct Amx;

impl Amx {
    /// Other libraries on the same thread, such as PyTorch's oneDNN, leave other shapes behind.
    ///
    /// # Safety
    /// The process must have been granted AMX.
    #[inline(always)]
    unsafe fn configured() -> Self {
        const CONFIGURATION: [u8; 64] = {
            let (mut bytes, mut tile) = ([0; 64], 0);
            bytes[0] = 1;
            while tile < 8 {
                (bytes[16 + 2 * tile], bytes[48 + tile]) = (64, 16);
                tile += 1;
            }
            bytes
        };
        // SAFETY: it reads these 64 bytes, which describe palette 1.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &CONFIGURATION, options(nostack, readonly)) };
        Self
    }
}

macro_rules! load {
    ($instruction:literal, $tile:ident, $from:expr, $bytes:expr) => {
        // SAFETY: the tiles are configured, and the caller vouches for the memory.
        unsafe {
            asm!(concat!($instruction, " tmm{}, [{} + {}]"), const $tile, in(reg) $from,
                in(reg) $bytes, options(nostack, readonly))
        }
    };
}

impl Registers for Amx {
    #[inline(always)]
    fn zero<const SUM: usize>(&mut self) {
        // SAFETY: the tiles are configured.
        unsafe { asm!("tilezero tmm{}", const SUM, options(nostack, nomem)) }
    }

    #[inline(always)]
    unsafe fn load<const SUM: usize>(&mut self, from: *const f32, stride: usize) {
        load!("tileloadd", SUM, from, 4 * stride)
    }

    #[inline(always)]
    unsafe fn store<const SUM: usize>(&mut self, to: *mut f32, stride: usize) {
        // SAFETY: the tiles are configured, and the caller vouches for the memory.
        unsafe {
            asm!("tilestored [{} + {}], tmm{}", in(reg) to, in(reg) 4 * stride, const SUM, options(nostack))
        }
    }

    #[inline(always)]
    unsafe fn take<const FACTOR: usize, const STREAMS: bool>(&mut self, tile: *const Tile) {
        match STREAMS {
            true => load!("tileloaddt1", FACTOR, tile, size_of::<Line>()),
            false => load!("tileloadd", FACTOR, tile, size_of::<Line>()),
        }
    }

    #[inline(always)]
    unsafe fn dot<const SUM: usize, const LEFT: usize, const RIGHT: usize>(&mut self) {
        // SAFETY: the tiles are configured, and have one shape.
        unsafe {
            asm!("tdpbf16ps tmm{}, tmm{}, tmm{}", const SUM, const LEFT, const RIGHT, options(nostack, nomem))
        }
    }
}
