//! How the build folded a constant from others, so that a session can do it again when one of those is replaced.

use crate::moves::Rearrangement;
use crate::{DType, Dim, Listed, Packing, contiguous_strides, narrow, widen};

/// One operation on constants. Its arithmetic is that of the generator's folding, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipe {
    /// With the first index of a slice. A cast is between floats.
    View(Rearrangement, usize),
    /// Along this dim.
    Concat(usize),
    Gather(usize),
    Map(Arithmetic),
}

/// An operation on floats, which broadcast.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Neg,
    Abs,
    Sqrt,
    PowHalf,
    PowMinusHalf,
    Floor,
    Ceil,
    Add,
    Sub,
    Mul,
    Div,
    Maximum,
    Minimum,
    Select,
}

/// The dtype, the shape and the row-major bytes of an operand.
pub type Ingredient<'a> = (DType, &'a [usize], &'a [u8]);

impl Recipe {
    /// The row-major bytes of the result, which has this dtype and shape.
    pub fn apply(self, operands: &[Ingredient<'_>], dtype: DType, shape: &[usize]) -> Result<Vec<u8>, String> {
        let converted = |operand: Ingredient<'_>| viewed(operand, Rearrangement::Cast, 0, dtype, operand.1);
        match self {
            _ if shape.contains(&0) => Ok(Vec::new()),
            Self::View(view, first) => viewed(operands[0], view, first, dtype, shape),
            Self::Concat(axis) => {
                let parts = operands.iter().copied().map(converted).collect::<Result<Vec<_>, _>>()?;
                let rows = Dim::product(&shape[..axis]);
                let row = |row| parts.iter().map(move |part| &part[row * (part.len() / rows)..][..part.len() / rows]);
                Ok((0..rows).flat_map(row).collect::<Vec<_>>().concat())
            }
            Self::Gather(axis) => gathered(operands[0], operands[1], axis),
            Self::Map(arithmetic) => {
                let wide = |&operand| viewed(operand, Rearrangement::Expand, 0, DType::F32, shape);
                let operands = operands.iter().map(wide).collect::<Result<Vec<_>, _>>()?;
                let mut result = vec![0; Dim::product(shape) * dtype.size()];
                for (index, element) in result.chunks_exact_mut(dtype.size()).enumerate() {
                    let read = |operand: &Vec<u8>| widen(DType::F32, &operand[index * 4..]);
                    let value = arithmetic.of([0, 1, 2].map(|operand| operands.get(operand).map_or(0.0, read)));
                    narrow(value, dtype, element);
                }
                Ok(result)
            }
        }
    }
}

impl Arithmetic {
    fn of(self, [a, b, c]: [f32; 3]) -> f32 {
        let either = |condition: bool, a, b| if condition { a } else { b };
        match self {
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            // The power of −0 or of −∞ is that of its magnitude.
            Self::PowHalf => either(a == 0.0 || a.is_infinite(), a.abs(), a).sqrt(),
            Self::PowMinusHalf => 1.0 / Self::PowHalf.of([a, b, c]),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Maximum => either(a > b || a.is_nan(), a, b),
            Self::Minimum => either(a < b || a.is_nan(), a, b),
            Self::Select => either(a != 0.0, b, c),
        }
    }
}

fn viewed(
    (from, own, bytes): Ingredient<'_>,
    view: Rearrangement,
    first: usize,
    dtype: DType,
    shape: &[usize],
) -> Result<Vec<u8>, String> {
    let (offset, strides) = view
        .apply(own, &contiguous_strides(own), &[first], shape)
        .ok_or_else(|| format!("{} cannot be reshaped to {}", Listed(own), Listed(shape)))?;
    let read = |at: isize, count: usize| &bytes[(offset + at) as usize * from.size()..][..count * from.size()];
    let mut result = vec![0; Dim::product(shape) * dtype.size()];
    // As in any cast, a value that is too large becomes an infinity.
    let _ = Packing::plain(shape, &strides).pack((from, read), dtype, &mut result);
    Ok(result)
}

fn gathered((dtype, shape, table): Ingredient<'_>, indexes: Ingredient<'_>, axis: usize) -> Result<Vec<u8>, String> {
    let indexes: Vec<i64> = match indexes {
        (DType::I32, _, bytes) => bytes.as_chunks().0.iter().map(|&index| i32::from_ne_bytes(index).into()).collect(),
        (_, _, bytes) => bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect(),
    };
    let (length, slice) = (shape[axis] as i64, Dim::product(&shape[axis + 1..]) * dtype.size());
    if let Some(index) = indexes.iter().find(|index| !(-length..length).contains(index)) {
        return Err(format!("index {index} is out of range for dim {axis}, which has {length} elements"));
    }
    let picked = table.chunks_exact(shape[axis] * slice).flat_map(|slices| {
        indexes.iter().map(move |index| &slices[index.rem_euclid(length) as usize * slice..][..slice])
    });
    Ok(picked.collect::<Vec<_>>().concat())
}
