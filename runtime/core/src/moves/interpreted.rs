//! Arithmetic that no kernel does: on the dtypes without kernels, products of integers, and remainders of floats.

use super::{Integer, broadcast_all};
use crate::{Dim, Few, Operand};

/// Its operands broadcast. It computes in `f64` if one is a float, else in `u64` if one is that, and else in `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpreted {
    /// A cast. It is no view, so that no rewrite takes it for one between the floats of kernels.
    Convert,
    /// The same bits as another dtype of their size.
    Reinterpret,
    Real(Real),
    Combine(Integer),
    /// Of booleans, the value where one holds, and the value elsewhere.
    Select,
    /// The sum of products along the last dim, which stays as 1.
    Dot,
}

/// A function of an `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Real {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    RoundTiesEven,
    Exp,
    ExpM1,
    Ln,
    Ln1p,
    Sigmoid,
    Erf,
    Erfc,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

impl Interpreted {
    pub fn reads(self) -> usize {
        match self {
            Self::Convert | Self::Reinterpret | Self::Real(_) => 1,
            Self::Combine(_) | Self::Dot => 2,
            Self::Select => 3,
        }
    }

    pub(super) fn infer<D: Dim>(self, inputs: &[Operand<'_, D>]) -> Result<Few<D>, String> {
        let mut shape = broadcast_all(inputs)?;
        shape.last_mut().filter(|_| self == Self::Dot).into_iter().for_each(|terms| *terms = D::constant(1));
        Ok(shape)
    }
}
