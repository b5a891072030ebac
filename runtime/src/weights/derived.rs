//! What is made of weights when a plan first needs it, and shared by all later ones: their copies on GPUs, and what
//! paired products know of them.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Arc, Mutex, PoisonError};

use gearsmith_core::{Dim, Dims, Packing, Strides, contiguous_strides, sort_few};

use crate::contraction::{Broadcasts, Pairing};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Address;
use crate::tensor::Raw;
use crate::{Device, Isa, Tensor, TensorSpec};

/// By the addresses of the weights on the host.
#[derive(Default)]
pub(super) struct Derived {
    uploads: Mutex<BTreeMap<Vec<usize>, Vec<Upload>>>,
    /// By their columns and terms too, since a file stores equal bytes once; and by what multiplies them.
    pairings: Mutex<BTreeMap<[usize; 5], Option<Arc<Pairing>>>>,
}

/// Those of the weights that are part of a library.
pub(super) static OF_EMBEDDED: Derived = Derived::new();

struct Upload {
    layout: TensorSpec,
    tensor: Tensor,
}

/// Values that a GPU has as one tensor, concatenated along an axis. The first begins where that does.
#[derive(Clone)]
pub(crate) struct Concatenation {
    pub values: Vec<usize>,
    pub axis: usize,
    pub whole: TensorSpec,
}

impl Derived {
    pub const fn new() -> Self {
        Self { uploads: Mutex::new(BTreeMap::new()), pairings: Mutex::new(BTreeMap::new()) }
    }

    /// # Safety
    /// As for [`Pairing::of`].
    pub unsafe fn pairing(&self, weight: &[u8], packing: &Packing, isa: Isa, way: Broadcasts) -> Option<Arc<Pairing>> {
        let key = [weight.as_ptr().addr(), packing.columns(), packing.shape()[2], isa as usize, way as usize];
        // SAFETY: it needs no more than this function does.
        let find = || unsafe { Pairing::of(weight.as_ptr().cast(), packing, isa, way) }.map(Arc::new);
        self.pairings.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(find).clone()
    }

    /// Where weights lie on a device, in a layout without gaps that has the shape of their concatenation along `axis`.
    ///
    /// # Safety
    /// Each part has its weight's dtype and shape, and begins where that lies in the form of its packing.
    pub unsafe fn upload(
        &self,
        parts: &[(Raw, Packing)],
        axis: usize,
        layout: &TensorSpec,
        device: Device,
    ) -> Result<Address> {
        let mut all = self.uploads.lock().unwrap_or_else(PoisonError::into_inner);
        let uploads = all.entry(parts.iter().map(|part| part.0.start.addr()).collect()).or_default();
        if let Some(upload) = uploads.iter().find(|it| it.layout == *layout && it.tensor.device() == device) {
            return Ok(Address(upload.tensor.raw().start));
        }

        let unpack = |(stored, packing): &(Raw, Packing)| {
            let (dtype, mut plain) = (stored.spec.dtype(), vec![0; stored.spec.bytes()]);
            // SAFETY: a weight that is stored in this packing has so many bytes.
            packing.unpack(dtype, unsafe { slice::from_raw_parts(stored.start, packing.bytes(dtype)) }, &mut plain);
            plain
        };
        let (dtype, shape, mut plain) =
            (parts[0].0.spec.dtype(), layout.shape(), Vec::from_iter(parts.iter().map(unpack)));
        if plain.len() > 1 {
            let lines = Dim::product(&shape[..axis]);
            let line =
                |line: usize| plain.iter().map(move |part| &part[line * part.len() / lines..][..part.len() / lines]);
            plain = vec![(0..lines).flat_map(line).collect::<Vec<_>>().concat()];
        }

        let (mut order, own): (Dims, _) = ((0..shape.len()).collect(), contiguous_strides(shape));
        sort_few(&mut order, |&dim| -layout.strides()[dim]);
        let (dims, strides): (Dims, Strides) = order.iter().map(|&dim| (shape[dim], own[dim])).unzip();
        let mut laid_out = vec![0; layout.bytes()];
        let read = |at: isize, count: usize| &plain[0][at as usize * dtype.size()..][..count * dtype.size()];
        Packing::plain(&dims, &strides)
            .pack((dtype, read), layout.dtype(), &mut laid_out)
            .map_err(|cause| Error::new(ErrorKind::DType, format_args!("it {cause}")))?;

        // SAFETY: these are the bytes of such a tensor, and a copy to a GPU needs no alignment.
        let tensor =
            unsafe { Raw::new(TensorSpec::new(layout.dtype(), dims)?, laid_out.as_mut_ptr()).copied_to(device) }?;
        let start = Address(tensor.raw().start);
        uploads.push(Upload { layout: *layout, tensor });
        Ok(start)
    }
}
