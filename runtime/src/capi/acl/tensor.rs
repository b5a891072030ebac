//! `aclTensor`. As in CANN, anything may be described, and the operator that gets it refuses what it cannot take.

use super::Acl;
use crate::capi::handles::Handle;
use crate::capi::pointers::list;
use crate::capi::status::{Outcome, invalid};
use crate::capi::tensor::{layout, view};
use crate::memory::Address;
use crate::{DType, Device, View};

/// The values of `aclFormat` that only name the dims.
const PLAIN_FORMATS: [i32; 9] = [-1, 0, 1, 2, 16, 27, 30, 35, 47];

/// Where a tensor's elements lie in its storage.
pub struct AclLayout {
    dims: Vec<i64>,
    strides: Option<Vec<i64>>,
    offset: i64,
    /// The elements of the storage, if it has been given dims.
    storage: Option<i64>,
}

pub(super) struct AclTensor {
    layout: AclLayout,
    dtype: i32,
    format: i32,
    data: Address,
}

impl AclLayout {
    pub unsafe fn new(
        dims: (*const i64, u64),
        strides: *const i64,
        offset: i64,
        storage: (*const i64, u64),
    ) -> Outcome<Self> {
        // SAFETY: the C program passes each array with its length.
        let read = |first, count: u64, name| unsafe { list(first, count.try_into().unwrap_or(usize::MAX), name) };
        let strides = (!strides.is_null()).then(|| read(strides, dims.1, "stride")).transpose()?;
        let storage = if storage.0.is_null() { &[][..] } else { read(storage.0, storage.1, "storageDims")? };
        let storage = storage.iter().copied().reduce(i64::saturating_mul);
        Ok(Self { dims: read(dims.0, dims.1, "viewDims")?.into(), strides: strides.map(Vec::from), offset, storage })
    }
}

impl Acl {
    pub fn create_tensor(&self, layout: AclLayout, dtype: i32, format: i32, data: *mut u8) -> Handle {
        self.tensors.insert(AclTensor { layout, dtype, format, data: Address(data) })
    }

    pub fn destroy_tensor(&self, tensor: Handle) -> Outcome {
        self.tensors.remove(tensor).map(drop)
    }

    /// The caller keeps the tensor's memory for as long as the view is used.
    pub(super) unsafe fn view(&self, tensor: Handle) -> Outcome<View<'static>> {
        let tensor = self.tensors.get(tensor)?;
        let (&AclLayout { ref dims, ref strides, offset, storage }, data) = (&tensor.layout, tensor.data.0);
        let dtype = match tensor.dtype {
            0 => DType::F32,
            1 => DType::F16,
            27 => DType::BF16,
            other => invalid!("its aclDataType is {other}, but must be ACL_FLOAT, ACL_FLOAT16 or ACL_BF16"),
        };
        if !PLAIN_FORMATS.contains(&tensor.format) {
            invalid!("its aclFormat is {}, but must be ACL_FORMAT_ND or one that only names the dims", tensor.format);
        }
        let spec = layout(dtype, dims, strides.as_deref())?;
        let bytes = |elements: i64| (elements as usize).saturating_mul(dtype.size());
        if !spec.is_empty() {
            let [low, high] = [spec.span().start, spec.span().end].map(|reach| offset.saturating_add(reach as i64));
            if low < 0 || storage.is_some_and(|storage| high > storage) {
                invalid!("{spec} at offset {offset} reaches outside its storage");
            }
            let [low, high] = [low, high].map(|element| data.addr().saturating_add(bytes(element)));
            self.allocations.check("it", data.addr(), low..high)?;
        }
        // SAFETY: the elements lie in the tensor's memory, which the C program keeps.
        unsafe { view(Device::Cpu, data, bytes(offset), spec) }
    }
}
