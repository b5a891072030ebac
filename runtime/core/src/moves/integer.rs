//! Arithmetic on integers and booleans, as the generator folds it and the runtime computes it.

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
}
