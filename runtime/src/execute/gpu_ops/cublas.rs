//! cuBLASLt. Its matrices lie column by column, so it computes `yᵀ = bᵀ·aᵀ`.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use gearsmith_core::{Alignment, DType, nvidia};

use super::library::{Algorithms, Descriptor, PerDevice, Pointer, functions, load};
use crate::Device;
use crate::cuda::{Gpu, Handle};
use crate::error::{Result, refuse};

functions! { $ cublasLtGetStatusString;
    cublasLtCreate(*mut Pointer);
    cublasLtMatrixLayoutCreate(*mut Pointer, c_int, u64, u64, i64);
    cublasLtMatrixLayoutSetAttribute(Pointer, c_int, *const c_void, usize);
    cublasLtMatrixLayoutDestroy(Pointer);
    cublasLtMatmulDescCreate(*mut Pointer, c_int, c_int);
    cublasLtMatmulDescSetAttribute(Pointer, c_int, *const c_void, usize);
    cublasLtMatmulDescDestroy(Pointer);
    cublasLtMatmulPreferenceCreate(*mut Pointer);
    cublasLtMatmulPreferenceSetAttribute(Pointer, c_int, *const c_void, usize);
    cublasLtMatmulPreferenceDestroy(Pointer);
    cublasLtMatmulAlgoGetHeuristic(Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, c_int, *mut Choice, *mut c_int);
    cublasLtMatmul(
        Pointer, Pointer, *const f32, Pointer, Pointer, Pointer, Pointer, *const f32, Pointer, Pointer, Pointer, Pointer,
        *const [u64; 8], Pointer, usize, Pointer
    );
}

/// That of CUDA 12 comes first, since it runs on every driver that Gearsmith does.
const LIBRARY: nvidia::Library = nvidia::Library {
    files: if cfg!(windows) {
        &["cublasLt64_12.dll", "cublasLt64_13.dll"]
    } else {
        &["libcublasLt.so.12", "libcublasLt.so.13"]
    },
    package: "cublas",
};

const COMPUTE_32F: c_int = 68;
const COMPUTE_32F_FAST_TF32: c_int = 77;
const LAYOUT_BATCH_COUNT: c_int = 5;
const LAYOUT_STRIDED_BATCH_OFFSET: c_int = 6;
const DESC_TRANSA: c_int = 3;
const DESC_TRANSB: c_int = 4;
const DESC_EPILOGUE: c_int = 7;
const DESC_BIAS_POINTER: c_int = 8;
const EPILOGUE_BIAS: u32 = 4;
const PREF_MAX_WORKSPACE_BYTES: c_int = 1;
const PREF_REDUCTION_SCHEME_MASK: c_int = 3;
/// Of A, B, C and D.
const PREF_MIN_ALIGNMENT_BYTES: [c_int; 4] = [5, 6, 7, 8];
/// Partial sums stay in `f32`, and are added in a fixed order.
const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;
/// What NVIDIA advises for Hopper.
const MOST_WORKSPACE: u64 = 32 << 20;

/// `cublasLtMatmulHeuristicResult_t`.
#[derive(Default)]
#[repr(C)]
struct Choice {
    algorithm: [u64; 8],
    workspace: usize,
    status: c_int,
    waves: f32,
    reserved: [c_int; 4],
}

struct Blas {
    functions: Functions,
    handle: Handle,
    algorithms: Algorithms<Problem, Matmul>,
}

/// A batch of matrices, each of which lies as lines of neighbouring elements. Strides count elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Matrices {
    pub dtype: DType,
    pub lines: usize,
    pub length: usize,
    pub between_lines: usize,
    pub between_matrices: usize,
    /// Whether its lines are its columns.
    pub is_transposed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    /// `a`, `b` and `y`, each at a multiple of 16 bytes.
    pub operands: [Matrices; 3],
    pub batch: i32,
    /// Whether a vector of the dtype of `y` is added to each row.
    pub has_bias: bool,
    pub allow_tf32: bool,
}

/// A product with its algorithm.
pub(super) struct Matmul {
    gpu: &'static dyn Gpu,
    blas: &'static Blas,
    /// It has the address of the bias, which differs from call to call.
    operation: Mutex<Descriptor>,
    layouts: [Descriptor; 3],
    choice: Choice,
}

macro_rules! set {
    ($functions:expr, $function:ident($descriptor:expr, $attribute:expr, $value:expr)) => {{
        let value = $value;
        call!($functions, $function($descriptor.get(), $attribute, (&raw const value).cast(), size_of_val(&value)))
    }};
}

impl Blas {
    fn open(gpu: &dyn Gpu) -> Result<Self> {
        let (functions, mut handle) = (load("cuBLASLt", &LIBRARY, Functions::find)?, std::ptr::null_mut());
        gpu.enter(&mut || call!(functions, cublasLtCreate(&mut handle)))?;
        Ok(Self { functions, handle: Handle(handle), algorithms: Algorithms::new() })
    }

    fn layout(&self, matrices: &Matrices, batch: i32) -> Result<Descriptor> {
        let (it, dtype) = (&self.functions, dtype(matrices.dtype));
        let (rows, columns, between) = (matrices.length as u64, matrices.lines as u64, matrices.between_lines as i64);
        let create = |made| call!(it, cublasLtMatrixLayoutCreate(made, dtype, rows, columns, between));
        let layout = Descriptor::new(create, it.cublasLtMatrixLayoutDestroy)?;
        if batch > 1 {
            let offset = matrices.between_matrices as i64;
            set!(it, cublasLtMatrixLayoutSetAttribute(layout, LAYOUT_BATCH_COUNT, batch))?;
            set!(it, cublasLtMatrixLayoutSetAttribute(layout, LAYOUT_STRIDED_BATCH_OFFSET, offset))?;
        }
        Ok(layout)
    }

    fn operation(&self, Problem { operands: [a, b, _], has_bias, allow_tf32, .. }: &Problem) -> Result<Descriptor> {
        let it = &self.functions;
        let compute = if *allow_tf32 && a.dtype == DType::F32 { COMPUTE_32F_FAST_TF32 } else { COMPUTE_32F };
        let create = |made| call!(it, cublasLtMatmulDescCreate(made, compute, dtype(DType::F32)));
        let operation = Descriptor::new(create, it.cublasLtMatmulDescDestroy)?;
        set!(it, cublasLtMatmulDescSetAttribute(operation, DESC_TRANSA, i32::from(b.is_transposed)))?;
        set!(it, cublasLtMatmulDescSetAttribute(operation, DESC_TRANSB, i32::from(a.is_transposed)))?;
        if *has_bias {
            set!(it, cublasLtMatmulDescSetAttribute(operation, DESC_EPILOGUE, EPILOGUE_BIAS))?;
            // Until the first call, only the alignment of this address matters.
            set!(it, cublasLtMatmulDescSetAttribute(operation, DESC_BIAS_POINTER, Alignment::BYTES))?;
        }
        Ok(operation)
    }

    fn preference(&self, [a, b, y]: &[Matrices; 3]) -> Result<Descriptor> {
        let it = &self.functions;
        let create = |made| call!(it, cublasLtMatmulPreferenceCreate(made));
        let wish = Descriptor::new(create, it.cublasLtMatmulPreferenceDestroy)?;
        set!(it, cublasLtMatmulPreferenceSetAttribute(wish, PREF_MAX_WORKSPACE_BYTES, MOST_WORKSPACE))?;
        set!(
            it,
            cublasLtMatmulPreferenceSetAttribute(wish, PREF_REDUCTION_SCHEME_MASK, REDUCTION_SCHEME_COMPUTE_TYPE)
        )?;
        for (attribute, matrices) in PREF_MIN_ALIGNMENT_BYTES.into_iter().zip([b, a, y, y]) {
            let strides = (matrices.between_lines | matrices.between_matrices) * matrices.dtype.size();
            let alignment = 1u32 << (strides | Alignment::BYTES).trailing_zeros();
            set!(it, cublasLtMatmulPreferenceSetAttribute(wish, attribute, alignment))?;
        }
        Ok(wish)
    }
}

fn dtype(dtype: DType) -> c_int {
    match dtype {
        DType::F16 => 2,
        DType::BF16 => 14,
        _ => 0,
    }
}

impl Matmul {
    /// Takes the algorithm that the library expects to be quickest. Nothing is timed, so the choice is always the same.
    pub fn new(gpu: &'static dyn Gpu, device: Device, problem: &Problem) -> Result<Arc<Self>> {
        static OPEN: PerDevice<Blas> = PerDevice::new();
        let blas = OPEN.get(device, || Blas::open(gpu))?;
        blas.algorithms.get(problem, || Self::choose(gpu, blas, problem))
    }

    fn choose(gpu: &'static dyn Gpu, blas: &'static Blas, problem: &Problem) -> Result<Self> {
        let [a, b, y] = problem.operands.each_ref().map(|matrices| blas.layout(matrices, problem.batch));
        let (layouts, operation, wish) = ([a?, b?, y?], blas.operation(problem)?, blas.preference(&problem.operands)?);
        let ([a, b, y], mut choice, mut count) = (layouts.each_ref().map(Descriptor::get), Choice::default(), 0);
        gpu.enter(&mut || {
            let (handle, operation, wish) = (blas.handle.0, operation.get(), wish.get());
            call!(
                blas.functions,
                cublasLtMatmulAlgoGetHeuristic(handle, operation, b, a, y, y, wish, 1, &mut choice, &mut count)
            )
        })?;
        if count == 0 || choice.status != 0 {
            refuse!(Device, "cuBLASLt has no algorithm for these shapes");
        }
        Ok(Self { gpu, blas, operation: operation.into(), layouts, choice })
    }

    pub fn workspace(&self) -> usize {
        self.choice.workspace
    }

    /// An addend has the layout of `y`, and may be `y`.
    ///
    /// # Safety
    /// The addresses are those of the problem's operands and of a workspace, on the GPU.
    pub unsafe fn queue(
        &self,
        [a, b, y, workspace]: [Pointer; 4],
        [bias, addend]: [Option<Pointer>; 2],
        stream: Handle,
    ) -> Result<()> {
        let (Blas { functions, handle, .. }, [of_a, of_b, of_y]) =
            (self.blas, self.layouts.each_ref().map(Descriptor::get));
        let (operation, beta) =
            (self.operation.lock().unwrap_or_else(PoisonError::into_inner), f32::from(addend.is_some()));
        let c = addend.unwrap_or(y);
        bias.map_or(Ok(()), |bias| {
            set!(functions, cublasLtMatmulDescSetAttribute(operation, DESC_BIAS_POINTER, bias))
        })?;
        let (operation, Choice { algorithm, workspace: bytes, .. }) = (operation.get(), &self.choice);
        self.gpu.enter(&mut || {
            call!(
                functions,
                cublasLtMatmul(
                    handle.0, operation, &1.0, b, of_b, a, of_a, &beta, c, of_y, y, of_y, algorithm, workspace, *bytes,
                    stream.0
                )
            )
        })
    }
}
