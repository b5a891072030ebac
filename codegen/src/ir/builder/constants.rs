//! The elements of tensors that the build knows.

use gearsmith_core::{DType, narrow};

use super::tensor::{GraphBuilder, Tensor, TensorDef};
use crate::ir::{Expr, Int, Op};
use crate::source::TensorData;

/// Integer tensors with more elements are left to run time.
pub(crate) const MOST_INTS: usize = 4096;

impl TensorData {
    pub(crate) fn of_floats(dtype: DType, shape: Vec<usize>, values: impl ExactSizeIterator<Item = f32>) -> Self {
        let mut bytes = vec![0; values.len() * dtype.size()];
        bytes.chunks_exact_mut(dtype.size()).zip(values).for_each(|(element, value)| _ = narrow(value, dtype, element));
        Self::new(dtype, shape, bytes)
    }

    /// Values that the dtype cannot hold wrap around, as in a cast.
    pub(crate) fn of_ints(dtype: DType, shape: Vec<usize>, values: impl Iterator<Item = i64>) -> Self {
        let mut bytes = Vec::new();
        values.for_each(|value| match dtype.size() {
            8 => bytes.extend(value.to_ne_bytes()),
            4 => bytes.extend((value as i32).to_ne_bytes()),
            2 => bytes.extend((value as i16).to_ne_bytes()),
            _ => bytes.push(if dtype == DType::Bool { (value != 0).into() } else { value as u8 }),
        });
        Self::new(dtype, shape, bytes)
    }

    /// To any dtype, as in a cast.
    pub(crate) fn of_doubles(dtype: DType, shape: Vec<usize>, values: impl ExactSizeIterator<Item = f64>) -> Self {
        match (dtype, dtype.bounds()) {
            (DType::F64, _) => Self::new(dtype, shape, values.flat_map(f64::to_ne_bytes).collect()),
            (DType::Bool, _) => Self::of_ints(dtype, shape, values.map(|value| (value != 0.0).into())),
            (_, Some([least, most])) => {
                Self::of_ints(dtype, shape, values.map(|value| (value as i128).clamp(least, most) as i64))
            }
            (_, None) => Self::of_floats(dtype, shape, values.map(|value| value as f32)),
        }
    }
}

impl<'g> GraphBuilder<'g> {
    pub fn float(&'g self, value: f32) -> Tensor<'g> {
        self.constant(TensorData::of_floats(DType::F32, Vec::new(), [value].into_iter()))
    }

    /// A constant, unless some depend on the input shapes.
    pub fn ints(&'g self, values: Vec<Int>, shape: Vec<usize>, dtype: DType) -> Tensor<'g> {
        match values.iter().map(Int::known).collect::<Option<Vec<_>>>() {
            Some(values) => self.constant(TensorData::of_ints(dtype, shape, values.into_iter())),
            None => self.shared(Op::Known(values), &[], dtype, Expr::constants(&shape)),
        }
    }

    pub fn list(&'g self, values: &[i64]) -> Tensor<'g> {
        self.constant(TensorData::of_ints(DType::I64, vec![values.len()], values.iter().copied()))
    }

    pub fn floats(&'g self, values: &[f32]) -> Tensor<'g> {
        self.constant(TensorData::of_floats(DType::F32, vec![values.len()], values.iter().copied()))
    }

    pub fn int(&'g self, value: impl Into<Int>) -> Tensor<'g> {
        self.ints(vec![value.into()], Vec::new(), DType::I64)
    }
}

/// A method that gives elements, or a fact about them, [fixes](TensorDef::fix) the constant unless it says otherwise.
impl TensorDef<'_> {
    /// It fixes nothing, so it is for asking whether a tensor is a constant, and for folding.
    pub fn data(&self) -> Option<&TensorData> {
        if let Op::Constant(data) = &self.op { Some(data) } else { None }
    }

    /// Its dims, if all are numbers.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        Expr::all_known(&self.shape)
    }

    pub fn ints(&self) -> Option<Vec<Int>> {
        match &self.op {
            Op::Known(values) => Some(values.clone()),
            Op::Constant(data) if !data.dtype.is_float() && data.dtype.has_kernels() && data.count() <= MOST_INTS => {
                self.fix();
                Some((0..data.count()).map(|index| data.int(index).into()).collect())
            }
            _ => None,
        }
    }

    /// The one element of a float constant, unless that is an `f64`.
    pub fn scalar(&self) -> Option<f32> {
        self.data().filter(|_| self.is_scalar()).map(|data| data.float(0)).inspect(|_| self.fix())
    }

    /// Whether [`Self::scalar`] would give a number. It fixes nothing.
    pub fn is_scalar(&self) -> bool {
        self.data().is_some_and(|data| data.count() == 1 && data.dtype.is_float() && data.dtype.has_kernels())
    }

    /// Whether it is a constant whose elements all pass a test.
    pub fn is_all(&self, test: impl Fn(f32) -> bool) -> bool {
        self.is_within(test).then(|| self.fix()).is_some()
    }

    /// Whether it is a constant of finite elements. It fixes only that, which a session checks again in a replacement.
    pub fn is_finite(&self) -> bool {
        self.is_within(f32::is_finite).then(|| self.keep_finite()).is_some()
    }

    /// As [`Self::is_all`], for a choice that stays within the error bounds whatever the elements. It fixes nothing.
    pub fn is_within(&self, test: impl Fn(f32) -> bool) -> bool {
        let is_exact =
            |data: &TensorData, index| data.dtype.has_kernels() || data.double(index) == f64::from(data.float(index));
        self.data().is_some_and(|data| (0..data.count()).all(|index| is_exact(data, index) && test(data.float(index))))
    }
}
