//! The instruction sets that a user can name.

use std::fmt;
use std::sync::OnceLock;

use crate::error::{Error, Result};
use crate::matmul::Tiles;
use crate::simd::{Simd, Vectors, dispatch};

/// The environment variable that names the instruction set to use.
const VARIABLE: &str = "REFRAIN_ISA";
const STAND_IN: &str = "amx-stand-in";

/// An instruction set that this CPU has: `amx`, `avx512`, `avx2`, `neon` or `portable`. `REFRAIN_ISA`
/// also takes `amx-stand-in`, which computes as AMX does but slowly, for checking results.
#[derive(Clone, Copy)]
pub struct Isa {
    name: &'static str,
    vectors: Vectors,
    pub(crate) tiles: Option<Tiles>,
}

impl From<Isa> for Vectors {
    #[inline(always)]
    fn from(isa: Isa) -> Self {
        isa.vectors
    }
}

impl Isa {
    /// Every instruction set that this CPU has, fastest first. The last ones are portable.
    pub fn available() -> Vec<Self> {
        Self::matching(|name| name != STAND_IN).collect()
    }

    /// Those, and AMX's stand-in.
    #[doc(hidden)]
    pub fn testable() -> Vec<Self> {
        Self::matching(|_| true).collect()
    }

    /// AMX is not touched unless it is wanted.
    fn matching(is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Self> {
        let with_fastest = |name| {
            let (_, fastest) = Vectors::available().next()?;
            Some((name, fastest))
        };
        let all = with_fastest("amx").into_iter().chain(Vectors::available());
        let all = all.chain(with_fastest(STAND_IN));
        let wanted = all.filter(move |(name, _)| is_wanted(name));
        wanted.filter_map(|(name, vectors)| {
            let tiles = match name {
                "amx" => Some(Tiles::detect(true)?),
                "avx512" => Tiles::detect(false),
                STAND_IN => Some(Tiles::StandIn),
                _ => None,
            };
            Some(Self {
                name,
                vectors,
                tiles,
            })
        })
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
        let is_wanted = |own: &str| name.is_empty() || own.eq_ignore_ascii_case(name);
        Self::matching(is_wanted).next().ok_or_else(|| {
            let names = Vec::from_iter(Self::matching(|_| true).map(Self::name)).join(", ");
            Error::Invalid(format!("{VARIABLE} is {name:?}, but this CPU has: {names}"))
        })
    }

    /// The name that `REFRAIN_ISA` takes.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// Whether it can multiply in bf16, with AMX or AVX512-BF16.
    pub fn has_bf16(self) -> bool {
        self.tiles.is_some()
    }

    /// The number of `f32` in a vector.
    pub(crate) fn lanes(self) -> usize {
        fn lanes<S: Simd>(_: S) -> usize {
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
