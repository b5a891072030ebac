//! What no formula, contraction or gather can say. Each computes in `f32`, and has no kernel on a GPU.

use super::differ;
use crate::dim::concat;
use crate::{Dim, DimOp, Few, Listed, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// A recurrent layer with `H` units and `G` gates, in `D` directions, of which a second runs backwards.
    ///
    /// Its inputs are the gates' sums over the layer's input, `[T, B, D, G·H]`; the recurrent weights, `[D, H, G·H]`; three
    /// vectors of the cell's and the bound on the sums, `[D, 4, H]`; the first hidden and cell state, `[2, D, B, H]`;
    /// and the length of each sequence, `[B]`. It gives `[T + 2, D, B, H]`: each hidden state, and then the last of both.
    Recur {
        cell: Recurrence,
        backwards: bool,
    },
    /// Non-maximum suppression of boxes `[B, N, 4]`, by scores `[B, C, N]` and three limits: the most boxes of a class,
    /// their overlap, and a score to exceed, which may be NaN. It gives `[B, C, N]`: the boxes that stay, and then −1.
    Suppress {
        centred: bool,
    },
    Determinant,
    /// Numbers between 0 and 1, in the shape of its sizes. The `number` tells one such step from another.
    Random {
        number: usize,
    },
}

/// As in ONNX, with its order of gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recurrence {
    /// Its vectors are the peepholes.
    Lstm,
    /// Its first vector is the recurrent bias of the new state. The reset gate comes before the product, or after it.
    Gru {
        resets_after: bool,
    },
    Rnn {
        relu: bool,
    },
}

impl Recurrence {
    pub fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru { .. } => 3,
            Self::Rnn { .. } => 1,
        }
    }
}

impl Algorithm {
    pub(super) fn reads(self) -> usize {
        match self {
            Self::Recur { .. } => 5,
            Self::Suppress { .. } => 3,
            Self::Determinant => 1,
            Self::Random { .. } => 0,
        }
    }

    pub(super) const fn symbol(self) -> &'static str {
        match self {
            Self::Recur { cell: Recurrence::Lstm, .. } => "lstm",
            Self::Recur { cell: Recurrence::Gru { .. }, .. } => "gru",
            Self::Recur { cell: Recurrence::Rnn { .. }, .. } => "rnn",
            Self::Suppress { .. } => "non_max_suppression",
            Self::Determinant => "determinant",
            Self::Random { .. } => "random",
        }
    }

    pub(super) fn infer<D: Dim>(self, inputs: &[Operand<'_, D>], sizes: &[D]) -> Result<Few<D>, String> {
        let expect = |input: usize, shape: &[&D]| {
            let (Operand { name, shape: own, .. }, shape) =
                (&inputs[input], Few::from_iter(shape.iter().copied().cloned()));
            let misfit = || format!("`{name}` has shape {}, where {} is needed", Listed(own), Listed(&shape));
            if differ(own, &shape) { Err(misfit()) } else { Ok(()) }
        };
        let [two, three, four] = [2, 3, 4].map(D::constant);
        match (self, inputs.first().map_or(&[][..], |it| it.shape), inputs.get(1).map_or(&[][..], |it| it.shape)) {
            (Self::Recur { cell, .. }, [steps, batch, ..], [directions, units, _]) => {
                let sums = &units.apply(DimOp::Mul, &D::constant(cell.gates()));
                expect(0, &[steps, batch, directions, sums]).and(expect(1, &[directions, units, sums]))?;
                expect(2, &[directions, &four, units]).and(expect(3, &[&two, directions, batch, units]))?;
                expect(4, &[batch])?;
                Ok(concat(&[&[steps.apply(DimOp::Add, &two), directions.clone(), batch.clone(), units.clone()]]))
            }
            (Self::Suppress { .. }, _, shape @ [batch, _, boxes]) => {
                if boxes.known().is_some_and(|boxes| boxes > crate::limits::INDEXED) {
                    return Err(format!("{boxes} boxes are over the limit of {}", crate::limits::INDEXED));
                }
                expect(0, &[batch, boxes, &four]).and(expect(2, &[&three])).map(|()| concat(&[shape]))
            }
            (Self::Determinant, [outer @ .., rows, columns], _) if !rows.differs(columns) => Ok(concat(&[outer])),
            (Self::Random { .. }, ..) => Ok(concat(&[sizes])),
            (_, shape, _) => Err(format!("`{}` cannot have shape {}", inputs[0].name, Listed(shape))),
        }
    }
}
