//! cuDNN's convolution, through the calls that versions 8 and 9 share.

use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};

use gearsmith_core::DType;

use super::library::{Descriptor, PerDevice, Pointer, Wanted, functions};
use crate::Device;
use crate::cuda::{Gpu, Handle};
use crate::error::{Result, refuse};

functions! { $ cudnnGetErrorString;
    cudnnCreate(*mut Pointer);
    cudnnSetStream(Pointer, Pointer);
    cudnnCreateTensorDescriptor(*mut Pointer);
    cudnnSetTensor4dDescriptor(Pointer, c_int, c_int, c_int, c_int, c_int, c_int);
    cudnnDestroyTensorDescriptor(Pointer);
    cudnnCreateFilterDescriptor(*mut Pointer);
    cudnnSetFilter4dDescriptor(Pointer, c_int, c_int, c_int, c_int, c_int, c_int);
    cudnnDestroyFilterDescriptor(Pointer);
    cudnnCreateConvolutionDescriptor(*mut Pointer);
    cudnnSetConvolution2dDescriptor(Pointer, c_int, c_int, c_int, c_int, c_int, c_int, c_int, c_int);
    cudnnSetConvolutionGroupCount(Pointer, c_int);
    cudnnSetConvolutionMathType(Pointer, c_int);
    cudnnDestroyConvolutionDescriptor(Pointer);
    cudnnGetConvolutionForwardWorkspaceSize(Pointer, Pointer, Pointer, Pointer, Pointer, c_int, *mut usize);
    cudnnConvolutionForward(
        Pointer, *const f32, Pointer, Pointer, Pointer, Pointer, Pointer, c_int, Pointer, usize, *const f32, Pointer, Pointer
    );
}

const LIBRARY: Wanted = Wanted {
    name: "cuDNN",
    files: if cfg!(windows) { &["cudnn64_9.dll", "cudnn64_8.dll"] } else { &["libcudnn.so.9", "libcudnn.so.8"] },
    package: "nvidia-cudnn-cu12",
};

const CROSS_CORRELATION: c_int = 1;
/// This one allows TF32.
const DEFAULT_MATH: c_int = 0;
const TENSOR_OP_MATH: c_int = 1;
const FMA_MATH: c_int = 3;
/// The implicit products, with and without precomputed indexes. Both are deterministic, and round as a plain sum does.
const ALGORITHMS: [c_int; 2] = [1, 0];

struct Dnn {
    functions: Functions,
    /// It serves one thread and one stream at a time.
    handle: Mutex<Handle>,
}

/// Dims are in the order NCHW, and each pair is for the height, then the width. Nothing has gaps.
pub(super) struct Problem {
    pub dtype: DType,
    pub channels_last: bool,
    /// Of `x`, `w` and `y`.
    pub shapes: [[usize; 4]; 3],
    pub pads: [usize; 2],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub groups: usize,
    pub allow_tf32: bool,
}

/// A convolution with its algorithm.
pub(super) struct Forward {
    gpu: &'static dyn Gpu,
    dnn: &'static Dnn,
    /// Of `x`, `w`, the convolution and `y`.
    descriptors: [Descriptor; 4],
    algorithm: c_int,
    pub workspace: usize,
}

fn ints<const N: usize>(sizes: [usize; N]) -> Result<[c_int; N]> {
    match sizes.iter().find(|&&size| c_int::try_from(size).is_err()) {
        Some(size) => refuse!(Shape, "cuDNN cannot take a size of {size}"),
        None => Ok(sizes.map(|size| size as c_int)),
    }
}

fn dtype(dtype: DType) -> c_int {
    match dtype {
        DType::F16 => 2,
        DType::BF16 => 9,
        _ => 0,
    }
}

impl Dnn {
    fn open(gpu: &dyn Gpu) -> Result<Self> {
        let (functions, mut handle) = (LIBRARY.load(Functions::find)?, std::ptr::null_mut());
        gpu.enter(&mut || call!(functions, cudnnCreate(&mut handle)))?;
        Ok(Self { functions, handle: Handle(handle).into() })
    }

    fn image(&self, problem: &Problem, shape: [usize; 4]) -> Result<Descriptor> {
        let (it, [n, c, h, w], format) = (&self.functions, ints(shape)?, problem.channels_last.into());
        let image =
            Descriptor::new(|made| call!(it, cudnnCreateTensorDescriptor(made)), it.cudnnDestroyTensorDescriptor)?;
        call!(it, cudnnSetTensor4dDescriptor(image.get(), format, dtype(problem.dtype), n, c, h, w)).map(|()| image)
    }

    fn filters(&self, problem: &Problem) -> Result<Descriptor> {
        let (it, [k, c, h, w], format) = (&self.functions, ints(problem.shapes[1])?, problem.channels_last.into());
        let filters =
            Descriptor::new(|made| call!(it, cudnnCreateFilterDescriptor(made)), it.cudnnDestroyFilterDescriptor)?;
        call!(it, cudnnSetFilter4dDescriptor(filters.get(), dtype(problem.dtype), format, k, c, h, w)).map(|()| filters)
    }

    fn convolution(&self, problem: &Problem) -> Result<Descriptor> {
        let (it, [groups], sums) = (&self.functions, ints([problem.groups])?, dtype(DType::F32));
        let ([top, left], [down, across], [tall, wide]) =
            (ints(problem.pads)?, ints(problem.strides)?, ints(problem.dilations)?);
        let math = match problem.dtype {
            DType::F32 if problem.allow_tf32 => DEFAULT_MATH,
            DType::F32 => FMA_MATH,
            _ => TENSOR_OP_MATH,
        };
        let create = |made| call!(it, cudnnCreateConvolutionDescriptor(made));
        let own = Descriptor::new(create, it.cudnnDestroyConvolutionDescriptor)?;
        call!(
            it,
            cudnnSetConvolution2dDescriptor(own.get(), top, left, down, across, tall, wide, CROSS_CORRELATION, sums)
        )?;
        call!(it, cudnnSetConvolutionGroupCount(own.get(), groups))?;
        call!(it, cudnnSetConvolutionMathType(own.get(), math)).map(|()| own)
    }
}

impl Forward {
    pub fn new(gpu: &'static dyn Gpu, device: Device, problem: &Problem) -> Result<Self> {
        static OPEN: PerDevice<Dnn> = PerDevice::new();
        let (dnn, [x, _, y]) = (OPEN.get(device, || Dnn::open(gpu))?, problem.shapes);
        let descriptors =
            [dnn.image(problem, x)?, dnn.filters(problem)?, dnn.convolution(problem)?, dnn.image(problem, y)?];
        let ([x, w, own, y], mut workspace) = (descriptors.each_ref().map(Descriptor::get), 0);
        let handle = dnn.handle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut offered = |algorithm| {
            let mut ask = || {
                call!(
                    dnn.functions,
                    cudnnGetConvolutionForwardWorkspaceSize(handle.0, x, w, own, y, algorithm, &mut workspace)
                )
            };
            gpu.enter(&mut ask).map(|()| algorithm)
        };
        let algorithm = offered(ALGORITHMS[0]).or_else(|_| offered(ALGORITHMS[1]))?;
        Ok(Self { gpu, dnn, descriptors, algorithm, workspace })
    }

    /// # Safety
    /// The addresses are those of the problem's operands and of a workspace, on the GPU, and are multiples of 16.
    pub unsafe fn queue(&self, [x, w, y, workspace]: [Pointer; 4], stream: Handle) -> Result<()> {
        let (it, [of_x, of_w, own, of_y]) = (&self.dnn.functions, self.descriptors.each_ref().map(Descriptor::get));
        let handle = self.dnn.handle.lock().unwrap_or_else(PoisonError::into_inner);
        let (algorithm, bytes) = (self.algorithm, self.workspace);
        self.gpu.enter(&mut || {
            call!(it, cudnnSetStream(handle.0, stream.0))?;
            let queued = call!(
                it,
                cudnnConvolutionForward(
                    handle.0, &1.0, of_x, x, of_w, w, own, algorithm, workspace, bytes, &0.0, of_y, y
                )
            );
            // The handle outlives the stream, so it must not keep it.
            queued.and(call!(it, cudnnSetStream(handle.0, Handle::THREAD_STREAM.0)))
        })
    }
}
