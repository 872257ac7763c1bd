//! Choosing among the vector instructions at run time.

use super::portable::Portable;

/// Vector instructions that this CPU has.
#[derive(Clone, Copy)]
pub(crate) enum Vectors {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable(Portable<4, 16>),
    /// AVX-512's lanes and tiles in plain Rust, so that any machine tests that geometry.
    #[cfg(test)]
    Wide(Portable<16, 32>),
}

/// Evaluates `$body` with `$simd` bound to the token of `$isa` and its instructions enabled.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $crate::simd::Vectors::from($isa) {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Vectors::Avx512($simd) => dispatch!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Vectors::Avx2($simd) => dispatch!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Vectors::Neon($simd) => dispatch!(@run $simd, $body),
            $crate::simd::Vectors::Portable($simd) => dispatch!(@run $simd, $body),
            #[cfg(test)]
            $crate::simd::Vectors::Wide($simd) => dispatch!(@run $simd, $body),
        }
    };
    (@run $simd:ident, $body:expr) => {
        $crate::simd::Simd::run($simd, #[inline(always)] || $body)
    };
}
pub(crate) use dispatch;

impl Vectors {
    /// All of them with their names, fastest first.
    pub fn available() -> impl Iterator<Item = (&'static str, Self)> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            ("avx512", pulp::x86::V4::try_new().map(Self::Avx512)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", pulp::x86::V3::try_new().map(Self::Avx2)),
            #[cfg(target_arch = "aarch64")]
            ("neon", pulp::aarch64::Neon::try_new().map(Self::Neon)),
            ("portable", Some(Self::Portable(Portable))),
            #[cfg(test)]
            ("wide", Some(Self::Wide(Portable))),
        ];
        all.into_iter().filter_map(|(name, own)| Some((name, own?)))
    }
}
