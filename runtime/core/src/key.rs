use std::fmt;

use crate::DType;

/// Whether every row of every operand, and every part of a split row, starts on a multiple of 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Alignment {
    Aligned,
    Unaligned,
}

impl Alignment {
    pub const BYTES: usize = 16;
    pub const BOTH: [Self; 2] = [Self::Aligned, Self::Unaligned];
}

impl fmt::Display for Alignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Aligned { "aligned" } else { "unaligned" })
    }
}

/// Names the variant that serves a call. It reads in decimal, as `GGGADVP`:
///
/// | Digits | Meaning |
/// |---|---|
/// | `GGG` | The gear, from 1 in written order; 0 for the fallback |
/// | `A` | 0 if all operands are aligned to 16 bytes, else 1 |
/// | `D` | 1 `f16`, 2 `bf16`, 3 `f32` |
/// | `V` | The attribute variant: for `geglu` 0 tanh, 1 erf, plus 2 for `activate_left`. Tens go in front of `GGG` |
/// | `P` | The path: 1 whole rows, 2 rows of one element, 3 long rows in tiles, 4 narrow rows, 5 rows in registers, 6 columns, 7 long columns in tiles, 8 a user's tile function, 9 a contraction or a move |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TilingKey(u64);

impl TilingKey {
    #[doc(hidden)]
    pub const TILE_PATH: u8 = 8;
    #[doc(hidden)]
    pub const CONTRACTION_PATH: u8 = 9;

    #[doc(hidden)]
    pub const fn new(gear: Option<usize>, alignment: Alignment, dtype: DType, choice: usize, path: u8) -> Self {
        let gear = match gear {
            Some(index) => index as u64 + 1,
            None => 0,
        };
        let (choice, dtype) = (choice as u64, dtype as u64 + 1);
        let low = alignment as u64 * 1000 + dtype * 100 + choice % 10 * 10 + path as u64;
        Self((choice / 10 * 1000 + gear) * 10_000 + low)
    }

    #[doc(hidden)]
    pub const fn from_value(value: u64) -> Self {
        Self(value)
    }

    #[doc(hidden)]
    pub const fn with_path(self, path: u8) -> Self {
        Self(self.0 / 10 * 10 + path as u64)
    }

    /// The other key of its pair, for one that is aligned.
    pub(crate) const fn unaligned(self) -> Self {
        Self(self.0 + 1000)
    }

    /// The key as a number.
    pub const fn value(self) -> u64 {
        self.0
    }

    /// The gear's number, from 1 in written order, or `None` for the fallback.
    pub const fn gear(self) -> Option<usize> {
        match self.0 / 10_000 % 1000 {
            0 => None,
            gear => Some(gear as usize),
        }
    }

    /// Whether all operands are aligned.
    pub const fn is_aligned(self) -> bool {
        (self.0 / 1000).is_multiple_of(10)
    }

    /// The last digit.
    pub const fn path(self) -> u8 {
        (self.0 % 10) as u8
    }
}

impl fmt::Display for TilingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
