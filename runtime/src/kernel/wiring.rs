//! Which values the operands of a formula are.

use gearsmith_core::{Frame, Profile, Role, Strides};

use crate::TensorSpec;
use crate::simd::Fold;

/// How a formula's operands connect to the entry's values.
pub struct Wiring {
    pub operands: &'static [Wire],
    /// The reductions of each pass.
    pub folds: &'static [&'static [Fold]],
    pub profile: Profile,
}

#[derive(Clone, Copy)]
pub struct Wire {
    pub value: usize,
    pub role: Role,
    pub part: u8,
    pub access: Access,
}

/// Which method of the formula reaches an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Dense,
    Part,
    Broadcast,
    /// Anywhere in the row, and so at any stride.
    Gathered,
    Store,
}

impl Wire {
    pub const fn new(value: usize, role: Role, part: u8, access: Access) -> Self {
        Self { value, role, part, access }
    }
}

/// An operand's stride along each dim of the frame's domain.
pub(crate) fn index_map(frame: &Frame, wire: &Wire, spec: &TensorSpec) -> Strides {
    match wire.access {
        Access::Store => frame.output_map(wire.role, spec.shape(), spec.strides()),
        _ => frame.index_map(wire.role, spec.shape(), spec.strides()),
    }
}
