//! cuDNN's convolution with its epilogue, through the graph interface that versions 8 and 9 share.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use gearsmith_core::{Alignment, DType, nvidia};

use super::library::{Algorithms, Descriptor, PerDevice, Pointer, functions, load};
use crate::cuda::{Gpu, Handle};
use crate::error::{Result, refuse};
use crate::{Device, TensorSpec};

functions! { $ cudnnGetErrorString;
    cudnnCreate(*mut Pointer);
    cudnnSetStream(Pointer, Pointer);
    cudnnBackendCreateDescriptor(Kind, *mut Pointer);
    cudnnBackendSetAttribute(Pointer, c_int, c_int, i64, *const c_void);
    cudnnBackendGetAttribute(Pointer, c_int, c_int, i64, *mut i64, *mut c_void);
    cudnnBackendFinalize(Pointer);
    cudnnBackendDestroyDescriptor(Pointer);
    cudnnBackendExecute(Pointer, Pointer, Pointer);
}

const LIBRARY: nvidia::Library = nvidia::Library {
    files: if cfg!(windows) { &["cudnn64_9.dll", "cudnn64_8.dll"] } else { &["libcudnn.so.9", "libcudnn.so.8"] },
    package: "cudnn",
};

/// `cudnnBackendDescriptorType_t`.
#[derive(Clone, Copy)]
#[repr(C)]
enum Kind {
    Pointwise = 0,
    Convolution = 1,
    Engine = 2,
    EngineConfig = 3,
    Heuristics = 4,
    ExecutionPlan = 5,
    ForwardOperation = 10,
    PointwiseOperation = 13,
    OperationGraph = 15,
    VariantPack = 16,
    Tensor = 17,
}

/// A `cudnnBackendAttributeName_t`, with the `cudnnBackendAttributeType_t` of its values.
struct Attribute<T>(c_int, c_int, std::marker::PhantomData<fn(T)>);

macro_rules! attributes {
    ($($type:ty = $tag:literal: $($name:ident = $number:literal),*;)*) => {
        $($(const $name: Attribute<$type> = Attribute($number, $tag, std::marker::PhantomData);)*)*
    };
}

attributes! {
    Pointer = 0: PLAN_HANDLE = 400, GRAPH_HANDLE = 800;
    c_int = 1: MATH_PRECISION = 1, COMPUTE_TYPE = 100, DATA_TYPE = 901;
    bool = 2: IS_VIRTUAL = 907;
    i64 = 3: DILATIONS = 102, FILTER_STRIDES = 103, POST_PADDINGS = 104, PRE_PADDINGS = 105, SPATIAL_DIMS = 106,
        WORKSPACE_SIZE = 402, BYTE_ALIGNMENT = 900, DIMENSIONS = 902, STRIDES = 903, UNIQUE_ID = 906, UNIQUE_IDS = 1000;
    f32 = 4: ALPHA = 700, BETA = 701;
    Pointer = 6: DATA_POINTERS = 1001, WORKSPACE = 1003;
    c_int = 7: CONVOLUTION_MODE = 101;
    c_int = 8: HEURISTICS_MODE = 200;
    c_int = 10: NAN_PROPAGATION = 2;
    c_int = 11: NUMERICAL_NOTES = 1303;
    c_int = 14: POINTWISE_MODE = 0;
    Pointer = 15: HEURISTICS_GRAPH = 201, RESULTS = 202, ENGINE = 300, ENGINE_CONFIG = 401, CONVOLUTION = 702,
        FORWARD_W = 703, FORWARD_X = 704, FORWARD_Y = 705, POINTWISE = 750, POINTWISE_X = 751, POINTWISE_B = 752,
        POINTWISE_Y = 753, OPERATIONS = 801;
}

const CROSS_CORRELATION: c_int = 1;
const PROPAGATE_NAN: c_int = 1;
const ADD: c_int = 0;
const RELU: c_int = 100;
/// The quick heuristic, and the list of engines that take nearly anything.
const HEURISTICS: [c_int; 2] = [0, 2];
const MOST_CONFIGS: usize = 64;
const MOST_WORKSPACE: i64 = 256 << 20;
const NOTE_TENSOR_CORES: c_int = 0;
const NOTE_KEEPS_NAN: c_int = 9;
/// An engine narrows its inputs or its sums, transforms them as by FFT or Winograd, or is not deterministic.
const UNWANTED_NOTES: std::ops::RangeInclusive<c_int> = 1..=8;

struct Dnn {
    functions: Functions,
    /// It serves one thread and one stream at a time.
    handle: Mutex<Handle>,
    algorithms: Algorithms<Problem, Forward>,
}

/// `y = relu(convolution + addend + bias)`, as far as asked for. Each pair is for the height, then the width.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub dtype: DType,
    /// Of `x`, `w` and `y` in the order NCHW, which also give the number of groups. Nothing has gaps.
    pub shapes: [[usize; 4]; 3],
    pub channels_last: bool,
    pub pads: [usize; 2],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    /// Whether `y` keeps what it holds as an addend. Then there is no epilogue.
    pub adds_to_y: bool,
    pub has_addend: bool,
    pub has_bias: bool,
    pub relu: bool,
    pub allow_tf32: bool,
}

/// The number by which cuDNN knows each operand.
#[derive(Clone, Copy)]
pub(super) enum Id {
    X = 1,
    W,
    Y,
    Addend,
    Bias,
}

/// A convolution with its algorithm.
pub(super) struct Forward {
    gpu: &'static dyn Gpu,
    dnn: &'static Dnn,
    /// The plan, and then all that it was made of.
    descriptors: Vec<Descriptor>,
    pub workspace: usize,
}

/// Makes a finished descriptor of a kind, with these values for its attributes.
macro_rules! describe {
    ($dnn:expr, $kind:ident { $($attribute:ident: $values:expr),* $(,)? }) => {
        $dnn.create(Kind::$kind).and_then(|made| {
            $($dnn.set(&made, $attribute, &$values)?;)*
            call!($dnn.functions, cudnnBackendFinalize(made.get())).map(|()| made)
        })
    };
}

impl Problem {
    pub fn layout(&self, shape: [usize; 4]) -> Result<TensorSpec> {
        TensorSpec::new(self.dtype, shape).map(|spec| if self.channels_last { spec.channels_last() } else { spec })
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
        let (functions, mut handle) = (load("cuDNN", &LIBRARY, Functions::find)?, std::ptr::null_mut());
        gpu.enter(&mut || call!(functions, cudnnCreate(&mut handle)))?;
        Ok(Self { functions, handle: Handle(handle).into(), algorithms: Algorithms::new() })
    }

    fn create(&self, kind: Kind) -> Result<Descriptor> {
        let it = &self.functions;
        Descriptor::new(|made| call!(it, cudnnBackendCreateDescriptor(kind, made)), it.cudnnBackendDestroyDescriptor)
    }

    /// An attribute without values is left as it is.
    fn set<T>(&self, of: &Descriptor, Attribute(name, tag, _): Attribute<T>, values: &[T]) -> Result<()> {
        match values.len() as i64 {
            0 => Ok(()),
            count => {
                call!(self.functions, cudnnBackendSetAttribute(of.get(), name, tag, count, values.as_ptr().cast()))
            }
        }
    }

    /// Fills in as many values as there are, or the descriptors that they point to, and returns their number.
    fn get<T>(&self, of: &Descriptor, Attribute(name, tag, _): Attribute<T>, values: &mut [T]) -> Result<usize> {
        let (room, start, mut count) = (values.len() as i64, values.as_mut_ptr().cast(), 0);
        call!(self.functions, cudnnBackendGetAttribute(of.get(), name, tag, room, &mut count, start))?;
        Ok(count.min(room) as usize)
    }

    /// One with an id past those of the operands is never stored.
    fn tensor(&self, problem: &Problem, id: i64, shape: [usize; 4]) -> Result<Descriptor> {
        let (is_virtual, [n, c, h, w]) = (id > Id::Bias as i64, shape.map(|size| size as i64));
        // cuDNN tells the layout by the strides, those of dims of 1 too.
        let strides = if problem.channels_last { [h * w * c, 1, w * c, c] } else { [c * h * w, h * w, w, 1] };
        describe!(
            self,
            Tensor {
                DATA_TYPE: [dtype(if is_virtual { DType::F32 } else { problem.dtype })],
                DIMENSIONS: [n, c, h, w],
                STRIDES: strides,
                UNIQUE_ID: [id],
                BYTE_ALIGNMENT: [Alignment::BYTES as i64],
                IS_VIRTUAL: [is_virtual],
            }
        )
    }

    /// The graph comes last, after all that it refers to.
    fn graph(&self, problem: &Problem, handle: Pointer) -> Result<Vec<Descriptor>> {
        let ([x, w, y], sums, mut made) = (problem.shapes, dtype(DType::F32), Vec::new());
        let mut keep = |descriptor: Result<Descriptor>| descriptor.map(|it| (it.get(), made.push(it)).0);
        let addend = problem.has_addend.then_some((ADD, Some((Id::Addend, y))));
        let bias = problem.has_bias.then_some((ADD, Some((Id::Bias, [1, y[1], 1, 1]))));
        let steps: Vec<_> = [addend, bias, problem.relu.then_some((RELU, None))].into_iter().flatten().collect();
        let result_of =
            |step: usize| if step == steps.len() { Id::Y as i64 } else { Id::Bias as i64 + 1 + step as i64 };

        let [pads, strides, dilations] =
            [problem.pads, problem.strides, problem.dilations].map(|it| it.map(|n| n as i64));
        let convolution = keep(describe!(
            self,
            Convolution {
                COMPUTE_TYPE: [sums],
                CONVOLUTION_MODE: [CROSS_CORRELATION],
                SPATIAL_DIMS: [2],
                PRE_PADDINGS: pads,
                POST_PADDINGS: pads,
                FILTER_STRIDES: strides,
                DILATIONS: dilations,
            }
        ))?;
        let (x, w) = (keep(self.tensor(problem, Id::X as i64, x))?, keep(self.tensor(problem, Id::W as i64, w))?);
        let mut result = keep(self.tensor(problem, result_of(0), y))?;
        let mut operations = vec![keep(describe!(
            self,
            ForwardOperation {
                CONVOLUTION: [convolution],
                FORWARD_X: [x],
                FORWARD_W: [w],
                FORWARD_Y: [result],
                ALPHA: [1.0],
                BETA: [problem.adds_to_y.into()],
            }
        ))?];
        for (step, &(mode, other)) in steps.iter().enumerate() {
            let nan = Vec::from_iter((mode == RELU).then_some(PROPAGATE_NAN));
            let pointwise = keep(describe!(
                self,
                Pointwise { POINTWISE_MODE: [mode], MATH_PRECISION: [sums], NAN_PROPAGATION: nan }
            ))?;
            let other = other.map(|(id, shape)| keep(self.tensor(problem, id as i64, shape))).transpose()?;
            let input = std::mem::replace(&mut result, keep(self.tensor(problem, result_of(step + 1), y))?);
            operations.push(keep(describe!(
                self,
                PointwiseOperation {
                    POINTWISE: [pointwise],
                    POINTWISE_X: [input],
                    POINTWISE_B: other.as_slice(),
                    POINTWISE_Y: [result],
                }
            ))?);
        }
        keep(describe!(self, OperationGraph { OPERATIONS: operations, GRAPH_HANDLE: [handle] }))?;
        Ok(made)
    }

    /// Whether an engine rounds as a plain sum in `f32` does, and always alike.
    fn is_sound(&self, problem: &Problem, config: &Descriptor) -> Result<bool> {
        let (engine, mut notes) = (self.create(Kind::Engine)?, [0; 32]);
        self.get(config, ENGINE, &mut [engine.get()])?;
        let count = self.get(&engine, NUMERICAL_NOTES, &mut notes)?;
        let takes_tf32 = problem.dtype == DType::F32 && notes[..count].contains(&NOTE_TENSOR_CORES);
        Ok((problem.allow_tf32 || !takes_tf32)
            && (!problem.relu || notes[..count].contains(&NOTE_KEEPS_NAN))
            && !notes[..count].iter().any(|note| UNWANTED_NOTES.contains(note)))
    }

    /// The plan that the heuristics expect to be quickest, and its workspace. Nothing is timed.
    fn choose(&self, problem: &Problem) -> Result<(Vec<Descriptor>, usize)> {
        let handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        let graph = self.graph(problem, handle.0)?;
        for mode in HEURISTICS {
            let heuristics = describe!(
                self,
                Heuristics { HEURISTICS_GRAPH: [graph[graph.len() - 1].get()], HEURISTICS_MODE: [mode] }
            )?;
            let configs = (0..MOST_CONFIGS).map(|_| self.create(Kind::EngineConfig)).collect::<Result<Vec<_>>>()?;
            let count = self.get(&heuristics, RESULTS, &mut Vec::from_iter(configs.iter().map(Descriptor::get)))?;
            for config in configs.into_iter().take(count) {
                // An engine that the heuristics offer may still refuse.
                if self.is_sound(problem, &config)?
                    && let Ok(plan) =
                        describe!(self, ExecutionPlan { PLAN_HANDLE: [handle.0], ENGINE_CONFIG: [config.get()] })
                {
                    let mut bytes = [0];
                    self.get(&plan, WORKSPACE_SIZE, &mut bytes)?;
                    if bytes[0] <= MOST_WORKSPACE {
                        return Ok((
                            [plan, config].into_iter().chain(graph.into_iter().rev()).collect(),
                            bytes[0] as usize,
                        ));
                    }
                }
            }
        }
        refuse!(Device, "cuDNN has no algorithm for these shapes")
    }
}

impl Forward {
    pub fn new(gpu: &'static dyn Gpu, device: Device, problem: &Problem) -> Result<Arc<Self>> {
        static OPEN: PerDevice<Dnn> = PerDevice::new();
        let (dnn, mut chosen) = (OPEN.get(device, || Dnn::open(gpu))?, None);
        dnn.algorithms.get(problem, || {
            gpu.enter(&mut || dnn.choose(problem).map(|found| chosen = Some(found)))?;
            let (descriptors, workspace) = chosen.expect("it has been chosen");
            Ok(Self { gpu, dnn, descriptors, workspace })
        })
    }

    /// # Safety
    /// The addresses are those of the problem's operands and of a workspace, on the GPU, and are multiples of 16.
    pub unsafe fn queue(&self, operands: &[(Id, *mut u8)], workspace: *mut u8, stream: Handle) -> Result<()> {
        let (ids, starts): (Vec<i64>, Vec<Pointer>) =
            operands.iter().map(|&(id, start)| (id as i64, start.cast())).unzip();
        let (it, handle) = (&self.dnn.functions, self.dnn.handle.lock().unwrap_or_else(PoisonError::into_inner));
        let pack =
            describe!(self.dnn, VariantPack { UNIQUE_IDS: ids, DATA_POINTERS: starts, WORKSPACE: [workspace.cast()] })?;
        self.gpu.enter(&mut || {
            call!(it, cudnnSetStream(handle.0, stream.0))?;
            let queued = call!(it, cudnnBackendExecute(handle.0, self.descriptors[0].get(), pack.get()));
            // The handle outlives the stream, so it must not keep it.
            queued.and(call!(it, cudnnSetStream(handle.0, Handle::THREAD_STREAM.0)))
        })
    }
}
