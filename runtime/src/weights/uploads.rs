//! The copies that GPUs have of weights. Each is made when a plan first needs it, and shared by all later ones.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Mutex, PoisonError};

use gearsmith_core::{Dims, Packing, Strides, sort_few};

use crate::error::{Error, ErrorKind, Result};
use crate::memory::Address;
use crate::tensor::Raw;
use crate::{Device, Tensor, TensorSpec};

/// By the address of the weight on the host.
pub(super) struct Uploads(Mutex<BTreeMap<usize, Vec<Upload>>>);

/// Those of the weights that are part of a library.
pub(super) static OF_EMBEDDED: Uploads = Uploads::new();

struct Upload {
    layout: TensorSpec,
    tensor: Tensor,
}

impl Uploads {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Where a weight lies on a device, in a layout without gaps that has its shape.
    ///
    /// # Safety
    /// `stored` has the weight's dtype and shape, and begins where it lies in the form of `packing`.
    pub unsafe fn get(&self, stored: Raw, packing: &Packing, layout: &TensorSpec, device: Device) -> Result<Address> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let uploads = all.entry(stored.start.addr()).or_default();
        if let Some(upload) = uploads.iter().find(|it| it.layout == *layout && it.tensor.device() == device) {
            return Ok(Address(upload.tensor.raw().start));
        }

        let (dtype, shape) = (stored.spec.dtype(), stored.spec.shape());
        let mut plain = vec![0; stored.spec.bytes()];
        // SAFETY: a weight that is stored in this packing has so many bytes.
        packing.unpack(dtype, unsafe { slice::from_raw_parts(stored.start, packing.bytes(dtype)) }, &mut plain);

        let mut order: Dims = (0..shape.len()).collect();
        sort_few(&mut order, |&dim| -layout.strides()[dim]);
        let (dims, strides): (Dims, Strides) =
            order.iter().map(|&dim| (shape[dim], stored.spec.strides()[dim])).unzip();
        let mut laid_out = vec![0; layout.bytes()];
        let read = |at: isize, count: usize| &plain[at as usize * dtype.size()..][..count * dtype.size()];
        Packing::plain(&dims, &strides)
            .pack((dtype, read), layout.dtype(), &mut laid_out)
            .map_err(|value| Error::new(ErrorKind::DType, format_args!("{value:e} is too large for {layout}")))?;

        // SAFETY: these are the bytes of such a tensor, and a copy to a GPU needs no alignment.
        let tensor =
            unsafe { Raw::new(TensorSpec::new(layout.dtype(), dims)?, laid_out.as_mut_ptr()).copied_to(device) }?;
        let start = Address(tensor.raw().start);
        uploads.push(Upload { layout: *layout, tensor });
        Ok(start)
    }
}
