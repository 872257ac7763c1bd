//! Choosing an instruction set at run time.

use std::fmt;
use std::sync::OnceLock;

use super::portable::Portable;
use crate::error::{Error, Result};

/// The environment variable that names the instruction set to use.
const VARIABLE: &str = "REFRAIN_ISA";

/// An instruction set that this CPU has: `avx512`, `avx2`, `neon` or `portable`.
#[derive(Clone, Copy)]
pub struct Isa(pub(crate) Token);

#[derive(Clone, Copy)]
pub(crate) enum Token {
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
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Token::Avx512($simd) => dispatch!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Token::Avx2($simd) => dispatch!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Token::Neon($simd) => dispatch!(@run $simd, $body),
            $crate::simd::Token::Portable($simd) => dispatch!(@run $simd, $body),
            #[cfg(test)]
            $crate::simd::Token::Wide($simd) => dispatch!(@run $simd, $body),
        }
    };
    (@run $simd:ident, $body:expr) => {
        $crate::simd::Simd::run($simd, #[inline(always)] || $body)
    };
}
pub(crate) use dispatch;

impl Isa {
    /// Every instruction set that this CPU has, fastest first. The last ones are portable.
    pub fn available() -> Vec<Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Token::Neon),
            Some(Token::Portable(Portable)),
            #[cfg(test)]
            Some(Token::Wide(Portable)),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    /// The one that the environment variable `REFRAIN_ISA` names, or else the fastest.
    /// The variable is read once. It is an error to name one that the CPU does not have.
    pub fn detect() -> Result<Self> {
        static CHOICE: OnceLock<Result<Isa>> = OnceLock::new();
        let choose = || {
            let name = std::env::var_os(VARIABLE).unwrap_or_default();
            Self::choose(name.to_string_lossy().trim())
        };
        CHOICE.get_or_init(choose).clone()
    }

    fn choose(name: &str) -> Result<Self> {
        let available = Self::available();
        let wanted = |isa: &Self| name.is_empty() || isa.name().eq_ignore_ascii_case(name);
        available.iter().copied().find(wanted).ok_or_else(|| {
            let names: Vec<_> = available.iter().map(|isa| isa.name()).collect();
            Error::Invalid(format!(
                "{VARIABLE} is {name:?}, but this CPU has: {}",
                names.join(", ")
            ))
        })
    }

    /// The name that `REFRAIN_ISA` takes.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable(_) => "portable",
            #[cfg(test)]
            Token::Wide(_) => "wide",
        }
    }

    /// The number of `f32` in a vector.
    pub(crate) fn lanes(self) -> usize {
        fn lanes<S: super::Simd>(_: S) -> usize {
            S::LANES
        }
        dispatch!(self, simd => lanes(simd))
    }
}

impl fmt::Debug for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_forces_an_instruction_set() {
        assert_eq!(Isa::choose("").unwrap().name(), Isa::available()[0].name());
        assert_eq!(Isa::choose("Portable").unwrap().name(), "portable");
        let message = Isa::choose("mmx").unwrap_err().to_string();
        assert!(
            message.contains("REFRAIN_ISA") && message.contains("portable"),
            "{message}"
        );
    }
}
