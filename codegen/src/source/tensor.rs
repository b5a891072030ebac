//! The elements of a user's tensor.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use bytes::Bytes;
use gearsmith_core::{DType, Listed, element_count, limits, widen};

use crate::grid::Grid;

/// A tensor from a user's file: row-major, in the machine's byte order.
#[derive(PartialEq, Eq)]
pub struct TensorData {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// They may be a part of a model's file, which is then in memory only once.
    pub bytes: Bytes,
    /// If its floats were integers in a model.
    pub grid: Option<Rc<Grid>>,
}

impl TensorData {
    pub(crate) fn new(dtype: DType, shape: Vec<usize>, bytes: Vec<u8>) -> Self {
        Self { dtype, shape, bytes: bytes.into(), grid: None }
    }

    pub(crate) fn count(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub(crate) fn float(&self, index: usize) -> f32 {
        if self.dtype.is_float() {
            widen(self.dtype, &self.bytes[index * self.dtype.size()..])
        } else {
            self.exact(index) as f32
        }
    }

    pub(crate) fn double(&self, index: usize) -> f64 {
        match self.dtype {
            DType::F64 => f64::from_ne_bytes(self.bytes.as_chunks().0[index]),
            dtype if dtype.is_float() => self.float(index).into(),
            _ => self.exact(index) as f64,
        }
    }

    fn exact(&self, index: usize) -> i128 {
        if self.dtype == DType::U64 { self.int(index).cast_unsigned().into() } else { self.int(index).into() }
    }

    /// A `u64` wraps around.
    pub(crate) fn int(&self, index: usize) -> i64 {
        match self.dtype {
            DType::I64 | DType::U64 => i64::from_ne_bytes(self.bytes.as_chunks().0[index]),
            DType::I32 => i32::from_ne_bytes(self.bytes.as_chunks().0[index]).into(),
            DType::Bool => self.bytes[index].min(1).into(),
            DType::I8 => self.bytes[index].cast_signed().into(),
            DType::U32 => u32::from_ne_bytes(self.bytes.as_chunks().0[index]).into(),
            DType::I16 => i16::from_ne_bytes(self.bytes.as_chunks().0[index]).into(),
            DType::U16 => u16::from_ne_bytes(self.bytes.as_chunks().0[index]).into(),
            dtype if dtype.is_float() => self.double(index) as i64,
            _ => self.bytes[index].into(),
        }
    }

    /// The elements of a shape that a file declares, if a tensor can have it.
    pub(crate) fn checked_count(shape: &[usize]) -> Result<usize, String> {
        if shape.len() > limits::RANK {
            return Err(format!(
                "shape {} has rank {}, over the limit of {}",
                Listed(shape),
                shape.len(),
                limits::RANK
            ));
        }
        element_count(shape).ok_or_else(|| format!("shape {} has more elements than memory can hold", Listed(shape)))
    }
}

/// Its ends tell most tensors apart, so the rest is read only to compare two that are likely equal.
impl Hash for TensorData {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let end = self.bytes.len().min(64);
        (self.dtype, &self.shape, &self.bytes[..end], &self.bytes[self.bytes.len() - end..]).hash(state);
    }
}
