//! The CUDA driver, through the lowest layer of `cudarc`. Its safe layer tracks an event for each buffer, which costs
//! time on every launch and disturbs the recording of graphs.

use std::ffi::CStr;
use std::ptr::{self, null_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};

use super::{Function, Gpu, Handle};
use crate::error::{Error, ErrorKind, Result, refuse};

/// Calls the driver, and names the call in the error. With a GPU, that one's context is current for the call alone, so
/// that another library's choice of device is left as it was.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: `open` has seen that there is a driver. Each use passes what the function needs, or has a caller
        // who promises it.
        check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
    ($gpu:expr, $function:ident($($argument:expr),*)) => {
        call!(cuCtxPushCurrent_v2($gpu.context.0.cast())).and_then(|()| {
            let result = call!($function($($argument),*));
            result.and(call!(cuCtxPopCurrent_v2(&mut null_mut())))
        })
    };
}

#[inline]
fn check(function: &str, result: CUresult) -> Result<()> {
    match result {
        CUresult::CUDA_SUCCESS => Ok(()),
        _ => Err(failure(function, result)),
    }
}

#[cold]
fn failure(function: &str, result: CUresult) -> Error {
    let mut text = ptr::null();
    // SAFETY: the driver gives a static string, or leaves it null.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    let kind = if result == CUresult::CUDA_ERROR_OUT_OF_MEMORY { ErrorKind::Memory } else { ErrorKind::Device };
    Error::new(kind, format_args!("{} ({function} returned {})", text.to_string_lossy(), result as u32))
}

/// A GPU with its primary context, which is the one that the runtime API and PyTorch use. It stays open for good.
struct Driver {
    context: Handle,
    architecture: u32,
    version: [u32; 2],
}

pub(crate) fn open(id: u16) -> Result<&'static dyn Gpu> {
    static GPUS: OnceLock<Result<Vec<OnceLock<Driver>>>> = OnceLock::new();
    let gpus =
        GPUS.get_or_init(|| Ok((0..count()?).map(|_| OnceLock::new()).collect())).as_ref().map_err(Error::clone)?;
    let Some(slot) = gpus.get(usize::from(id)) else {
        refuse!(Device, "`device_id` is {id}, but the number of GPUs is {}", gpus.len());
    };
    if let Some(gpu) = slot.get() {
        return Ok(gpu);
    }
    let gpu = Driver::new(id)?;
    Ok(slot.get_or_init(|| gpu))
}

fn count() -> Result<i32> {
    // SAFETY: this loads the system's driver library, if there is one.
    if !unsafe { sys::is_culib_present() } {
        refuse!(Device, "there is no NVIDIA driver: its library (libcuda.so.1, or nvcuda.dll) cannot be loaded");
    }
    // An older driver lacks functions, and `cudarc` panics on a missing one.
    if let [major @ ..12, _] = version()? {
        refuse!(Device, "the NVIDIA driver is for CUDA {major}, but Gearsmith needs 12 or later");
    }
    let mut count = 0;
    call!(cuInit(0))?;
    call!(cuDeviceGetCount(&mut count)).map(|()| count)
}

fn version() -> Result<[u32; 2]> {
    let mut number = 0;
    call!(cuDriverGetVersion(&mut number)).map(|()| [number as u32 / 1000, number as u32 % 1000 / 10])
}

impl Driver {
    fn new(id: u16) -> Result<Self> {
        use sys::CUdevice_attribute as Attribute;
        let (mut device, mut context, mut major, mut minor) = (0, null_mut(), 0, 0);
        call!(cuDeviceGet(&mut device, id.into()))?;
        call!(cuDeviceGetAttribute(&mut major, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
        call!(cuDeviceGetAttribute(&mut minor, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
        call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        Ok(Self { context: Handle(context.cast()), architecture: (10 * major + minor) as u32, version: version()? })
    }

    fn capture(&self, stream: Handle, work: &dyn Fn(Handle) -> Result<()>) -> Result<Handle> {
        // Of other threads' calls, only one that waits for the whole GPU can then spoil the recording.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        let (mut graph, mut executable) = (null_mut(), null_mut());
        call!(self, cuStreamBeginCapture_v2(stream.0.cast(), mode))?;
        let queued = work(stream);
        let made = queued
            .and(call!(self, cuStreamEndCapture(stream.0.cast(), &mut graph)))
            .and_then(|()| call!(self, cuGraphInstantiateWithFlags(&mut executable, graph, 0)));
        if !graph.is_null() {
            drop(call!(self, cuGraphDestroy(graph)));
        }
        made.map(|()| Handle(executable.cast()))
    }
}

fn address(pointer: *const u8) -> sys::CUdeviceptr {
    pointer.expose_provenance() as sys::CUdeviceptr
}

// A failure to release something is dropped: it means that the context is lost, and the next call says so.
impl Gpu for Driver {
    fn architecture(&self) -> u32 {
        self.architecture
    }

    fn version(&self) -> [u32; 2] {
        self.version
    }

    fn owner(&self, pointer: *const u8) -> Option<u16> {
        let (mut id, attribute) = (-1i32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        call!(self, cuPointerGetAttribute((&raw mut id).cast(), attribute, address(pointer))).ok()?;
        id.try_into().ok()
    }

    fn allocate(&self, bytes: usize) -> Result<*mut u8> {
        let mut start = 0;
        call!(self, cuMemAlloc_v2(&mut start, bytes)).map(|()| ptr::with_exposed_provenance_mut(start as usize))
    }

    fn allocate_shared(&self, bytes: usize) -> Result<*mut u8> {
        let (mut start, flags) = (null_mut(), sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP);
        call!(self, cuMemHostAlloc(&mut start, bytes, flags)).map(|()| start.cast())
    }

    unsafe fn free(&self, start: *mut u8) {
        drop(call!(self, cuMemFree_v2(address(start))));
    }

    unsafe fn zero(&self, start: *mut u8, bytes: usize, stream: Handle) -> Result<()> {
        call!(self, cuMemsetD8Async(address(start), 0, bytes, stream.0.cast()))
    }

    unsafe fn copy(&self, from: *const u8, to: *mut u8, bytes: usize, stream: Handle) -> Result<()> {
        call!(self, cuMemcpyAsync(address(to), address(from), bytes, stream.0.cast()))
    }

    unsafe fn load(&self, image: *const u8) -> Result<Handle> {
        let mut module = null_mut();
        call!(self, cuModuleLoadData(&mut module, image.cast())).map(|()| Handle(module.cast()))
    }

    unsafe fn function(&self, module: Handle, symbol: &CStr) -> Result<Handle> {
        let mut function = null_mut();
        call!(self, cuModuleGetFunction(&mut function, module.0.cast(), symbol.as_ptr()))
            .map(|()| Handle(function.cast()))
    }

    unsafe fn launch(
        &self,
        function: Function,
        blocks: u32,
        threads: u32,
        parameter: *const u8,
        stream: Handle,
    ) -> Result<()> {
        let mut overlap = sys::CUlaunchAttribute {
            id: sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: sys::CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = sys::CUlaunchConfig {
            gridDimX: blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            hStream: stream.0.cast(),
            attrs: &mut overlap,
            // An earlier driver cannot have such a launch in a graph.
            numAttrs: (function.may_overlap && self.version >= [12, 3]).into(),
        };
        let mut parameters = [parameter.cast_mut().cast()];
        call!(self, cuLaunchKernelEx(&config, function.handle.0.cast(), parameters.as_mut_ptr(), null_mut()))
    }

    fn create_stream(&self) -> Result<Handle> {
        let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        call!(self, cuStreamCreate(&mut stream, flags)).map(|()| Handle(stream.cast()))
    }

    unsafe fn has_stream(&self, stream: Handle) -> Result<bool> {
        let mut context = null_mut();
        call!(self, cuStreamGetCtx(stream.0.cast(), &mut context)).map(|()| Handle(context.cast()) == self.context)
    }

    unsafe fn synchronize(&self, stream: Handle) -> Result<()> {
        // In any other mode, waiting for one stream spoils what the caller is recording on another.
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        call!(cuThreadExchangeStreamCaptureMode(&mut mode))?;
        call!(self, cuStreamSynchronize(stream.0.cast())).and(call!(cuThreadExchangeStreamCaptureMode(&mut mode)))
    }

    unsafe fn destroy_stream(&self, stream: Handle) {
        drop(call!(self, cuStreamDestroy_v2(stream.0.cast())));
    }

    fn create_event(&self) -> Result<Handle> {
        let (mut event, flags) = (null_mut(), sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        call!(self, cuEventCreate(&mut event, flags)).map(|()| Handle(event.cast()))
    }

    unsafe fn signal(&self, event: Handle, stream: Handle) -> Result<()> {
        call!(self, cuEventRecord(event.0.cast(), stream.0.cast()))
    }

    unsafe fn await_event(&self, stream: Handle, event: Handle) -> Result<()> {
        call!(self, cuStreamWaitEvent(stream.0.cast(), event.0.cast(), 0))
    }

    unsafe fn destroy_event(&self, event: Handle) {
        drop(call!(self, cuEventDestroy_v2(event.0.cast())));
    }

    fn enter(&self, calls: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        call!(cuCtxPushCurrent_v2(self.context.0.cast()))?;
        calls().and(call!(cuCtxPopCurrent_v2(&mut null_mut())))
    }

    fn record(&self, work: &dyn Fn(Handle) -> Result<()>) -> Result<Handle> {
        let stream = self.create_stream()?;
        let graph = self.capture(stream, work);
        // SAFETY: nothing else has this stream.
        unsafe { self.destroy_stream(stream) };
        graph
    }

    unsafe fn is_recording(&self, stream: Handle) -> Result<bool> {
        let (idle, mut status) = [sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE; 2].into();
        call!(self, cuStreamIsCapturing(stream.0.cast(), &mut status)).map(|()| status != idle)
    }

    unsafe fn replay(&self, graph: Handle, stream: Handle) -> Result<()> {
        call!(self, cuGraphLaunch(graph.0.cast(), stream.0.cast()))
    }

    unsafe fn destroy_graph(&self, graph: Handle) {
        drop(call!(self, cuGraphExecDestroy(graph.0.cast())));
    }
}
