//! Tensors of integers that stand for floats.

use std::rc::Rc;

use gearsmith_core::contraction::{Bits, Spacing};
use gearsmith_core::{Contraction, DType, Dim};

use super::tensor::{Built, Tensor, TensorDef};
use crate::grid::Grid;
use crate::ir::{Expr, Map, Op};
use crate::source::TensorData;

/// What some integers stand for: `(integer − zero) · scale`. Both are floats.
#[derive(Clone, Copy)]
pub(crate) struct Affine<'g> {
    pub scale: Tensor<'g>,
    pub zero: Tensor<'g>,
}

/// The least and the most of a type of integers.
pub(crate) type Span = [i32; 2];

pub(crate) const UNSIGNED: Span = [0, 255];
pub(crate) const SIGNED: Span = [-128, 127];

impl<'g> TensorDef<'g> {
    /// Its integers as floats.
    pub fn widened(&'g self) -> Built<'g> {
        match self.dtype.is_byte() && self.data().is_none() {
            true => self.dequantize(Affine { scale: self.graph.float(1.0), zero: self.graph.float(0.0) }),
            false => self.cast(DType::F32),
        }
    }

    /// The nearest integers within a span, in the narrowest dtype for that. NaN gives the least.
    pub fn quantize(&'g self, Affine { scale, zero }: Affine<'g>, span: Span) -> Built<'g> {
        let rounded = |zero, span, dtype| self.graph.add(Op::Map(Map::Quantize(span)), &[self, scale, zero], dtype);
        match span {
            // The kernels read unsigned bytes, and whatever dequantises these goes back to those.
            SIGNED => rounded(zero.plus(128.0)?, UNSIGNED, DType::U8)?.shifted(-128.0, SIGNED, DType::I8),
            [0, ..=255] => rounded(zero, span, DType::U8),
            [-128..0, ..=127] => rounded(zero, span, DType::I8),
            [0, 65535] => rounded(zero, span, DType::F32)?.cast(DType::U16),
            [-32768, 32767] => rounded(zero, span, DType::F32)?.cast(DType::I16),
            _ => rounded(zero, span, DType::F32)?.cast(DType::I32),
        }
    }

    pub fn dequantize(&'g self, affine: Affine<'g>) -> Built<'g> {
        let (x, Affine { scale, zero }) = match self.dtype {
            DType::I8 if self.is_shifted() => self.unsigned(affine)?,
            DType::I8 | DType::U8 => (self, affine),
            _ => (self.cast(DType::F32)?, affine),
        };
        self.graph.add(Op::Map(Map::Dequantize), &[x, scale, zero], DType::F32)
    }

    /// Bytes as unsigned ones that stand for the same.
    pub fn unsigned(&'g self, affine: Affine<'g>) -> Result<(Tensor<'g>, Affine<'g>), String> {
        let bytes = match self.dtype {
            DType::U8 => return Ok((self, affine)),
            _ if self.is_shifted() => self.inputs[0].inputs[0],
            _ => self.shifted(128.0, UNSIGNED, DType::U8)?,
        };
        Ok((bytes, Affine { zero: affine.zero.plus(128.0)?, ..affine }))
    }

    fn shifted(&'g self, by: f32, span: Span, dtype: DType) -> Built<'g> {
        let [one, zero, opposite] = [1.0, 0.0, -by].map(|value| self.graph.float(value));
        let floats = self.graph.add(Op::Map(Map::Dequantize), &[self, one, opposite], DType::F32)?;
        self.graph.add(Op::Map(Map::Quantize(span)), &[floats, one, zero], dtype)
    }

    /// Whether [`Self::quantize`] made these signed bytes from unsigned ones. Nothing else rounds to their span.
    fn is_shifted(&self) -> bool {
        self.op == Op::Map(Map::Quantize(SIGNED))
    }

    /// A contraction of the floats that these bytes stand for, with one scale and one zero point. `others` are the
    /// weight, if it takes one, and maybe a bias.
    pub fn contract_bytes(
        &'g self,
        own: Contraction,
        affine: Affine<'g>,
        others: &[Tensor<'g>],
        dtype: DType,
    ) -> Built<'g> {
        let ((x, Affine { scale, zero }), mut others) = (self.unsigned(affine)?, others.to_vec());
        if let [w] = others[..] {
            let shape =
                if own.window().is_some() { w.fixed_shape().ok_or("its filters vary")?[..1].into() } else { vec![] };
            let zeros = std::iter::repeat_n(0.0, Dim::product(&shape));
            others.push(self.graph.constant(TensorData::of_floats(DType::F32, shape, zeros)));
        }
        self.graph.add(Op::Contract(own), &[&[x], &others[..], &[scale, zero]].concat(), dtype)
    }

    /// A weight with the floats that a constant of integers stands for, which remembers those integers. It has a
    /// spacing for each block of this shape, and takes the place of all that it is made from.
    pub fn on_grid(&'g self, sources: &[Tensor<'g>], integers: &TensorData, span: Span, mut grid: Grid) -> Tensor<'g> {
        let (bits, middle) = match span {
            [-8, 7] | [0, 15] => (Some(Bits::Four), span[0] + 8),
            SIGNED | UNSIGNED => (Some(Bits::Eight), span[0] + 128),
            _ => (None, 0),
        };
        let value = |index: usize| {
            let Spacing { scale, zero } = grid.at(index);
            (integers.int(index) - i64::from(zero)) as f32 * scale
        };
        let data = TensorData::of_floats(DType::F32, integers.shape.clone(), (0..integers.count()).map(value));
        grid.spacings.iter_mut().for_each(|spacing| spacing.zero -= middle);
        let is_finite = data.bytes.as_chunks().0.iter().all(|&bytes| f32::from_ne_bytes(bytes).is_finite());
        let grid = bits.filter(|_| is_finite).map(|bits| Rc::new(Grid { bits, ..grid }));
        self.graph.derived(TensorData { grid, ..data }, &[&[self], sources].concat())
    }

    /// A weight on a grid in another dtype or shape, if its integers can still be told from that.
    pub fn still_on_grid(&'g self, dtype: DType, shape: Vec<usize>) -> Option<Tensor<'g>> {
        let data = self.data()?;
        let grid = data.grid.clone().filter(|grid| grid.fits(&shape) && dtype.is_float())?;
        let own = TensorData::of_floats(dtype, shape, (0..data.count()).map(|index| data.float(index)));
        let is_near = |index| (own.float(index) - data.float(index)).abs() <= grid.at(index).scale.abs() / 5.0;
        (dtype == data.dtype || (0..data.count()).all(is_near))
            .then(|| self.graph.derived(TensorData { grid: Some(grid.clone()), ..own }, &[self]))
    }

    /// A weight on a grid, times a constant list along one of its dims.
    pub fn rescaled(&'g self, list: Tensor<'g>, axis: usize) -> Option<Tensor<'g>> {
        let (data, factors) = (self.data()?, list.data()?);
        let (old, inner) = (data.grid.as_ref()?, Dim::product(&data.shape[axis + 1..]));
        let factor = |index: usize| factors.float(index / inner % data.shape[axis]);
        let mut blocks = old.blocks(&data.shape);
        blocks[axis] = 1;
        let grid = Grid::new(&data.shape, &blocks, |index| {
            let Spacing { scale, zero } = old.at(index);
            Spacing { scale: scale * factor(index), zero }
        });
        let values = (0..data.count()).map(|index| data.float(index) * factor(index));
        let scaled = TensorData::of_floats(DType::F32, data.shape.clone(), values);
        let grid = Some(Rc::new(Grid { bits: old.bits, rounds: old.rounds, ..grid }));
        Some(self.graph.derived(TensorData { grid, ..scaled }, &[self, list]))
    }

    /// Whether it has one element in every call.
    pub fn is_single(&self) -> bool {
        Expr::product(&self.shape).known() == Some(1)
    }
}
