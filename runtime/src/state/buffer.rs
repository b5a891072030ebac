//! The memory of one tensor of a state.

use std::ops::Range;

use gearsmith_core::{Dim, Dims};

use crate::contraction::SCALE_BYTES;
use crate::error::Result;
use crate::moves::transfer_to_cache;
use crate::tensor::Raw;
use crate::{DType, Session, Tensor, TensorSpec};

pub(super) struct Buffer {
    /// What it holds lies at the start of each dim. The rest is never touched, and so takes no pages.
    room: Tensor,
    pub shape: Dims,
    /// Whether its rows are floats that were rounded to bytes, each followed by its scale.
    is_scaled: bool,
}

/// How a buffer is to lie.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub dtype: DType,
    pub is_scaled: bool,
    /// A dim, and the length that it has room for.
    pub room: Option<(usize, usize)>,
}

impl Buffer {
    pub fn of(tensor: Tensor) -> Self {
        Self { shape: tensor.shape().iter().copied().collect(), room: tensor, is_scaled: false }
    }

    pub fn into_tensor(self) -> Tensor {
        self.room
    }

    pub fn room(&self) -> TensorSpec {
        self.room.spec()
    }

    pub fn raw(&self) -> Result<Raw> {
        let spec = TensorSpec::strided(self.room.dtype(), &self.shape, self.room().strides())?;
        Ok(Raw { spec, ..self.room.raw() })
    }

    /// Those that it holds.
    pub fn bytes(&self) -> usize {
        let scales = if self.is_scaled { Dim::product(&self.shape[..self.shape.len() - 1]) * SCALE_BYTES } else { 0 };
        Dim::product(&self.shape) * self.room.dtype().size() + scales
    }

    /// With no spare room.
    pub fn layout(&self) -> Layout {
        Layout { dtype: self.room.dtype(), is_scaled: self.is_scaled, room: None }
    }

    /// A copy, whose dtype is its own unless it is on the CPU and has floats.
    pub fn copied(&self, session: &Session, Layout { dtype, is_scaled, room }: Layout) -> Result<Self> {
        let (mut dims, last) = (self.shape.clone(), self.shape.len().saturating_sub(1));
        room.inspect(|&(axis, length)| dims[axis] = length);
        dims.last_mut().filter(|_| is_scaled).into_iter().for_each(|size| *size += SCALE_BYTES);
        // SAFETY: only what is copied here, or appended later, is ever read.
        let room = unsafe { Tensor::uninit(self.room.device(), &TensorSpec::new(dtype, dims)?) }?;
        let copy = Self { room, shape: self.shape.clone(), is_scaled };
        if self.shape.contains(&0) {
            return Ok(copy);
        }
        if dtype != self.room.dtype() {
            // SAFETY: the two have one shape, and the copy has room for its scales.
            unsafe { transfer_to_cache(session, &self.raw()?, &copy.raw()?) };
            return Ok(copy);
        }
        // A GPU copies only bytes without gaps, and those end at the one dim that has room to spare.
        let has_room = |&axis: &usize| [self, &copy].iter().any(|it| it.room.shape()[axis] > self.shape[axis]);
        let axis = (0..self.shape.len() - usize::from(is_scaled)).find(has_room).unwrap_or(0).min(last);
        let count = Dim::product(&self.shape[..axis]);
        let held = self.bytes() / count;
        // SAFETY: both have these bytes, and they are apart.
        (0..count)
            .try_for_each(|index| unsafe { self.run(index..count, held)?.copy_to(&copy.run(index..count, held)?) })?;
        Ok(copy)
    }

    /// The first bytes of one of some equal parts, which is the first of the `rest`.
    fn run(&self, rest: Range<usize>, bytes: usize) -> Result<Raw> {
        let whole = self.room.raw();
        let start = whole.start.wrapping_add(whole.spec.bytes() / rest.end * rest.start);
        Ok(Raw { spec: TensorSpec::new(DType::U8, [bytes])?, start, ..whole })
    }
}
