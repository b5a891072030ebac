//! Arithmetic on integers and booleans, and its like on `f64`, as the generator folds it and the runtime computes it.

/// It wraps around. Comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Integer {
    Add,
    Sub,
    Mul,
    /// Rounds towards 0.
    Div,
    /// Has the sign of the dividend.
    Rem,
    /// Has the sign of the divisor.
    Mod,
    Pow,
    Min,
    Max,
    Less,
    Equal,
    And,
    Or,
    Xor,
    /// By the low six bits of the second. To the right the sign is kept.
    Shl,
    Shr,
}

impl Integer {
    /// `None` for a division by 0.
    #[inline(always)]
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        Some(match self {
            Self::Div | Self::Rem | Self::Mod if b == 0 => return None,
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.wrapping_div(b),
            Self::Rem => a.wrapping_rem(b),
            Self::Mod => match a.wrapping_rem(b) {
                rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
                rest => rest,
            },
            Self::Pow if b < 0 => 1i64.checked_div(a)?.wrapping_pow(2 - (b & 1) as u32),
            Self::Pow => (0..63)
                .rev()
                .fold(1i64, |power, bit| power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => (a < b).into(),
            Self::Equal => (a == b).into(),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a.wrapping_shl(b as u32),
            Self::Shr => a.wrapping_shr(b as u32),
        })
    }

    /// The same without a sign.
    pub fn apply_unsigned(self, a: u64, b: u64) -> Option<u64> {
        match self {
            Self::Div => a.checked_div(b),
            Self::Rem | Self::Mod => a.checked_rem(b),
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
            Self::Less => Some((a < b).into()),
            Self::Shr => Some(a.wrapping_shr(b as u32)),
            Self::Add
            | Self::Sub
            | Self::Mul
            | Self::Pow
            | Self::Equal
            | Self::And
            | Self::Or
            | Self::Xor
            | Self::Shl => self.apply(a as i64, b as i64).map(i64::cast_unsigned),
        }
    }

    /// The same on floats. `Min` and `Max` keep a NaN, and the operations on bits give one.
    pub fn apply_float(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Mod => match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Self::Pow => a.powf(b),
            Self::Min | Self::Max if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Less => (a < b).into(),
            Self::Equal => (a == b).into(),
            Self::And | Self::Or | Self::Xor | Self::Shl | Self::Shr => f64::NAN,
        }
    }
}
