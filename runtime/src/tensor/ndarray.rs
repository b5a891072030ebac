//! Views of `ndarray` arrays, and the reverse, without a copy.

use ndarray::{ArrayView, ArrayViewD, ArrayViewMut, Dimension};

use super::{Element, Raw, Tensor, TensorSpec, View, ViewMut};
use crate::error::{Error, ErrorKind, Result};

/// Fails if the rank is over 8.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for View<'a> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self> {
        let spec = TensorSpec::strided(T::DTYPE, array.shape(), array.strides())?;
        Ok(Self::of(Raw::new(spec, array.as_ptr().cast_mut().cast())))
    }
}

/// Fails if the rank is over 8.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
    type Error = Error;

    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        let spec = TensorSpec::strided(T::DTYPE, array.shape(), array.strides())?;
        Ok(Self::of(Raw::new(spec, array.as_mut_ptr().cast())))
    }
}

/// Fails if `T` is not the tensor's element type.
impl<'a, T: Element> TryFrom<&'a Tensor> for ArrayViewD<'a, T> {
    type Error = Error;

    fn try_from(tensor: &'a Tensor) -> Result<Self> {
        Self::from_shape(tensor.shape(), tensor.as_slice()?).map_err(|error| Error::new(ErrorKind::Shape, error))
    }
}
