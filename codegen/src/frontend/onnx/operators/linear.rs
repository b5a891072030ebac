//! A tensor of integers with its scales and zero points, as the quantised operators list them.

use gearsmith_core::contraction::Spacing;
use gearsmith_core::{DType, Dim, DimOp, Listed, contiguous_strides};

use crate::frontend::onnx::node::{Node, Outcome, axis};
use crate::grid::Grid;
use crate::ir::Expr;
use crate::ir::builder::{Affine, Built, SIGNED, Span, Tensor, UNSIGNED};
use crate::source::TensorData;

/// The scales and zero points of a tensor, each with its rank or with one element.
#[derive(Clone, Copy)]
pub(super) struct Linear<'g> {
    pub scale: Tensor<'g>,
    pub zero: Option<Tensor<'g>>,
    /// A dim along which so many neighbours share them, if they are not broadcast there.
    pub blocked: Option<(usize, usize)>,
}

impl<'g> Node<'_, 'g> {
    /// The integers that an input may hold.
    pub(super) fn span(&self, position: usize) -> Outcome<Span> {
        let x = self.input(position)?;
        let bounds = x.dtype.bounds().filter(|_| x.dtype != DType::Bool);
        let of_dtype = bounds.and_then(|[least, most]| Some([least.try_into().ok()?, most.try_into().ok()?]));
        let refusal = || format!("`{}` is {}, where only integers of up to 32 bits are supported", x.name(), x.dtype);
        self.spans[position].or(of_dtype).ok_or_else(refusal)
    }

    /// The scale and the zero point at two positions, for `x`. A list goes along its dim `along`.
    pub(super) fn linear(&self, x: Tensor<'g>, [scale, zero]: [usize; 2], along: i64) -> Outcome<Linear<'g>> {
        let placed = |list: Tensor<'g>| match list.rank() {
            _ if list.is_single() => list.reshape(&[]),
            1 => {
                let after = axis(along, x.rank()).map(|axis| x.rank() - 1 - axis)?;
                list.unsqueeze(1, after).inspect(|placed| _ = placed.name.set(list.name().into()))
            }
            _ => Ok(list),
        };
        let scale = self.optional(scale).map_or(Ok(self.graph.float(1.0)), placed)?;
        self.optional(zero).map(|_| self.span(zero)).transpose()?;
        Ok(Linear { scale, zero: self.optional(zero).map(placed).transpose()?, blocked: None })
    }

    /// The floats that the input at a position stands for. Its scale and its zero point follow it.
    pub(super) fn dequantized(&self, position: usize, along: i64) -> Built<'g> {
        let x = self.input(position)?;
        self.input(position + 1)?;
        self.linear(x, [position + 1, position + 2], along)?.dequantize(x, self.span(position)?, false)
    }

    /// Floats as the integers of the scale at a position, and of the zero point after it. Without that they are `like`
    /// another input.
    pub(super) fn quantized(&self, y: Tensor<'g>, position: usize, like: usize) -> Built<'g> {
        let span = self.span(if self.optional(position + 1).is_some() { position + 1 } else { like })?;
        self.input(position)?;
        self.linear(y, [position, position + 1], 1)?.quantize(y, span)
    }
}

impl<'g> Linear<'g> {
    /// For each dim of `x`, how many neighbours share a value of this scale or zero point.
    fn blocks(&self, x: Tensor<'g>, values: Tensor<'g>) -> Outcome<Vec<Expr>> {
        let misfit = || {
            format!("`{}` {} does not fit `{}` {}", values.name(), Listed(&values.shape), x.name(), Listed(&x.shape))
        };
        let lacking = x.rank().checked_sub(values.rank()).ok_or_else(misfit)?;
        let block = |(dim, size): (usize, &Expr)| {
            let block = Expr::constant(self.blocked.filter(|it| it.0 == dim).map_or(1, |it| it.1));
            let count = size.apply(DimOp::Add, &block).apply(DimOp::Sub, &Expr::constant(1)).apply(DimOp::Div, &block);
            match dim.checked_sub(lacking).map(|dim| &values.shape[dim]).filter(|own| own.known() != Some(1)) {
                None => Ok(size.clone()),
                Some(own) if own.differs(&count) => Err(misfit()),
                Some(_) => Ok(block),
            }
        };
        x.shape.iter().enumerate().map(block).collect()
    }

    /// Both as floats that broadcast to `x`.
    pub fn affine(&self, x: Tensor<'g>) -> Outcome<Affine<'g>> {
        let spread = |values: Tensor<'g>| match (self.blocks(x, values)?, self.blocked) {
            (_, Some((axis, block))) if values.rank() == x.rank() && values.shape[axis].known() != Some(1) => {
                let (mut shape, length) =
                    (values.shape.clone(), values.shape[axis].apply(DimOp::Mul, &Expr::constant(block)));
                shape.insert(axis + 1, Expr::constant(block));
                let repeated = values.unsqueeze(axis + 1, 1)?.expand(&shape)?.with_dims(axis..axis + 2, &[length])?;
                repeated.slice(axis, &Expr::default(), &x.shape[axis], 1)
            }
            _ => Ok(values),
        };
        let zero = self.zero.map_or(Ok(x.graph.float(0.0)), |zero| spread(zero.widened()?))?;
        Ok(Affine { scale: spread(self.scale.cast(DType::F32)?)?, zero })
    }

    /// The spacing of each block of a constant, if the build knows them.
    fn grid(&self, x: Tensor<'g>) -> Outcome<Option<Grid>> {
        let list = |values: Tensor<'g>| {
            Ok::<_, String>(values.data().zip(Expr::all_known::<Vec<_>>(&self.blocks(x, values)?)))
        };
        if self.zero.is_some_and(|zero| zero.dtype.is_float() && !zero.is_within(|zero| zero == f32::from(zero as u8)))
        {
            return Ok(None);
        }
        let (Some(shape), Some(scales), Some(zeros)) =
            (x.fixed_shape(), list(self.scale)?, list(self.zero.unwrap_or(x.graph.float(0.0)))?)
        else {
            return Ok(None);
        };
        let strides = contiguous_strides(&shape);
        let place = |blocks: &[usize], index: usize| {
            let dims = shape.iter().zip(&strides).zip(blocks);
            dims.fold(0, |place, ((size, &stride), &block)| {
                place * size.div_ceil(block) + index / stride as usize % size / block
            })
        };
        let blocks: Vec<usize> = scales.1.iter().zip(&zeros.1).map(|(&a, &b)| a.min(b)).collect();
        let spacing = |index| Spacing {
            scale: scales.0.float(place(&scales.1, index)),
            zero: zeros.0.int(place(&zeros.1, index)) as i32,
        };
        Ok((!shape.contains(&0)).then(|| Grid::new(&shape, &blocks, spacing)))
    }

    /// A constant becomes a weight that remembers its integers. If it `rounds`, floats that meet it may be rounded too.
    pub fn dequantize(&self, x: Tensor<'g>, span: Span, rounds: bool) -> Built<'g> {
        let Some((data, grid)) = x.data().map(|_| self.grid(x)).transpose()?.and_then(|grid| x.data().zip(grid)) else {
            return x.dequantize(self.affine(x)?);
        };
        let weight =
            x.on_grid(&Vec::from_iter(self.zero.into_iter().chain([self.scale])), data, span, Grid { rounds, ..grid });
        _ = weight.name.set(format!("{}.dequantized", x.name()));
        Ok(weight)
    }

    pub fn quantize(&self, x: Tensor<'g>, span @ [least, most]: Span) -> Built<'g> {
        let Some((data, grid)) = x.data().map(|_| self.grid(x)).transpose()?.and_then(|grid| x.data().zip(grid)) else {
            return x.quantize(self.affine(x)?, span);
        };
        let integer = |index: usize| {
            let Spacing { scale, zero } = grid.at(index);
            ((data.float(index) / scale).round_ties_even() + zero as f32).max(least as f32).min(most as f32) as i64
        };
        let dtype =
            [(DType::U8, UNSIGNED), (DType::I8, SIGNED)].into_iter().find(|(_, own)| own[0] <= least && most <= own[1]);
        let integers = TensorData::of_ints(
            dtype.map_or(DType::I32, |it| it.0),
            data.shape.clone(),
            (0..data.count()).map(integer),
        );
        Ok(x.graph.derived(integers, &Vec::from_iter(self.zero.into_iter().chain([self.scale, x]))))
    }
}
