//! Tensors as C describes them, which is how DLPack does.

use gearsmith_core::Listed;
use gearsmith_core::limits::RANK;

use super::pointers;
use super::status::{Failure, Outcome, invalid};
use crate::{DType, Device, TensorSpec, View};

/// `GearsmithTensor`.
#[repr(C)]
pub struct CTensor {
    pub data: *mut u8,
    pub device: i32,
    pub device_id: i32,
    pub rank: i32,
    pub dtype: u32,
    pub shape: *const i64,
    pub strides: *const i64,
    pub byte_offset: u64,
}

/// `GearsmithShape`.
#[repr(C)]
pub struct CShape {
    dtype: u32,
    rank: i32,
    dims: [i64; RANK],
}

/// From the lowest byte: the kind, the bits, and one lane.
const DTYPES: [(u32, DType); 13] = [
    (0x11002, DType::F16),
    (0x11004, DType::BF16),
    (0x12002, DType::F32),
    (0x12000, DType::I32),
    (0x14000, DType::I64),
    (0x10806, DType::Bool),
    (0x10801, DType::U8),
    (0x10800, DType::I8),
    (0x14002, DType::F64),
    (0x11000, DType::I16),
    (0x11001, DType::U16),
    (0x12001, DType::U32),
    (0x14001, DType::U64),
];

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_PINNED: i32 = 3;
const CUDA_MANAGED: i32 = 13;

impl CTensor {
    pub(super) unsafe fn spec(&self) -> Outcome<TensorSpec> {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(code, _)| *code == self.dtype) else {
            invalid!("its dtype is {}, but must be one of {}", dtype_name(self.dtype), Listed(DType::ALL));
        };
        let Some(rank) = usize::try_from(self.rank).ok().filter(|&rank| rank <= RANK) else {
            invalid!("its rank is {}, but must be 0 to {RANK}", self.rank);
        };
        // SAFETY: a C tensor's shape has `rank` items, and so have its strides unless they are NULL.
        unsafe {
            let strides = (!self.strides.is_null()).then(|| pointers::list(self.strides, rank, "strides"));
            layout(dtype, pointers::list(self.shape, rank, "shape")?, strides.transpose()?)
        }
    }

    pub(super) unsafe fn view(&self) -> Outcome<View<'static>> {
        let device = match (self.device, u16::try_from(self.device_id)) {
            (0 | CPU | CUDA_PINNED, _) => Device::Cpu,
            (CUDA | CUDA_MANAGED, Ok(id)) => Device::Cuda(id),
            (kind, _) => {
                invalid!("its device, of kind {kind} and id {}, is neither the CPU nor a CUDA GPU", self.device_id)
            }
        };
        // SAFETY: a C tensor's elements lie in its data, which the C program keeps.
        unsafe { view(device, self.data, self.byte_offset as usize, self.spec()?) }
    }
}

impl CShape {
    pub(super) fn of(spec: TensorSpec) -> Self {
        let dtype = DTYPES.iter().find(|(_, dtype)| *dtype == spec.dtype()).map_or(0, |(code, _)| *code);
        let dims = std::array::from_fn(|dim| spec.shape().get(dim).map_or(0, |&size| size as i64));
        Self { dtype, rank: spec.shape().len() as i32, dims }
    }
}

/// Its kind and its id.
pub(super) fn device_codes(device: Device) -> (i32, i32) {
    match device {
        Device::Cpu => (CPU, 0),
        Device::Cuda(id) => (CUDA, id.into()),
    }
}

/// Without strides it is row-major.
pub(super) fn layout(dtype: DType, dims: &[i64], strides: Option<&[i64]>) -> Outcome<TensorSpec> {
    let Ok(shape) = dims.iter().map(|&dim| usize::try_from(dim)).collect::<Result<Vec<_>, _>>() else {
        invalid!("shape {} has a dim that is negative or too large", Listed(dims));
    };
    let Some(strides) = strides else { return Ok(TensorSpec::new(dtype, shape)?) };
    let strides: Vec<isize> = strides.iter().map(|&stride| stride.try_into().unwrap_or(isize::MAX)).collect();
    Ok(TensorSpec::strided(dtype, shape, strides)?)
}

/// The caller keeps the memory for as long as the view is used. An empty tensor needs no address.
pub(super) unsafe fn view(device: Device, data: *mut u8, offset: usize, spec: TensorSpec) -> Outcome<View<'static>> {
    if data.is_null() && !spec.is_empty() {
        return Err(Failure::null("its data"));
    }
    // SAFETY: `data` holds every element of `spec` from `offset` on, and outlives the view.
    Ok(unsafe { View::from_device_parts(device, data.wrapping_add(offset), spec) }?)
}

fn dtype_name(code: u32) -> String {
    match code.to_le_bytes() {
        [0, bits, 1, 0] => format!("i{bits}"),
        [1, bits, 1, 0] => format!("u{bits}"),
        [2, bits, 1, 0] => format!("f{bits}"),
        [5, _, 1, 0] => "complex".into(),
        [6, _, 1, 0] => "bool".into(),
        _ => format!("{code:#x}"),
    }
}
