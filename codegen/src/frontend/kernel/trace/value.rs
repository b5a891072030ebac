//! What an expression comes to while tracing.

use gearsmith_core::Role;

use super::inference::IntType;
use crate::ir::dag::Id;

#[derive(Clone, Debug)]
pub(super) enum Symbolic {
    Number(Id),
    Int(Id, IntType),
    Mask(Id),
    Switch(bool),
    /// True for erf.
    Approximate(bool),
    Optional(Option<Box<Symbolic>>),
    Tuple(Vec<Symbolic>),
    /// Parts that are joined, or a row that is summed over all rows. It can only be returned.
    Output(Role, Vec<Symbolic>),
    /// An attribute that shapes the rows or the outputs, and has no value in the body.
    Shaping,
    /// What an error left. It causes no further ones.
    Poison,
}

impl Symbolic {
    pub fn parts(&self) -> usize {
        1 + match self {
            Self::Tuple(values) | Self::Output(_, values) => values.iter().map(Self::parts).sum(),
            Self::Optional(Some(inner)) => inner.parts(),
            _ => 0,
        }
    }

    pub fn kind(&self) -> String {
        match self {
            Self::Number(_) | Self::Poison => "a float".into(),
            Self::Int(_, IntType::Known(dtype)) => format!("an integer of type `{dtype}`"),
            Self::Int(_, IntType::OfLiteral(_)) => "an integer".into(),
            Self::Output(Role::PerColumn, _) => "a sum of rows".into(),
            Self::Output(..) => "a joined row".into(),
            Self::Mask(_) | Self::Switch(_) => "a condition".into(),
            Self::Approximate(_) => "a form of GELU".into(),
            Self::Optional(_) => "an optional operand".into(),
            Self::Tuple(values) => format!("a tuple of {}", values.len()),
            Self::Shaping => "a shape attribute".into(),
        }
    }
}
