//! What an expression comes to while tracing.

use crate::ir::dag::Id;

#[derive(Clone, Debug)]
pub(super) enum Symbolic {
    Number(Id),
    Mask(Id),
    Switch(bool),
    /// True for erf.
    Approximate(bool),
    Optional(Option<Box<Symbolic>>),
    Tuple(Vec<Symbolic>),
    /// An attribute that shapes the rows or the outputs, and has no value in the body.
    Shaping,
    /// What an error left. It causes no further ones.
    Poison,
}

impl Symbolic {
    pub fn parts(&self) -> usize {
        1 + match self {
            Self::Tuple(values) => values.iter().map(Self::parts).sum(),
            Self::Optional(Some(inner)) => inner.parts(),
            _ => 0,
        }
    }

    pub fn kind(&self) -> String {
        match self {
            Self::Number(_) | Self::Poison => "a number".into(),
            Self::Mask(_) | Self::Switch(_) => "a condition".into(),
            Self::Approximate(_) => "a form of GELU".into(),
            Self::Optional(_) => "an optional operand".into(),
            Self::Tuple(values) => format!("a tuple of {}", values.len()),
            Self::Shaping => "a shape attribute".into(),
        }
    }
}
