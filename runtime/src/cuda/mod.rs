//! NVIDIA GPUs. `driver` needs the feature `cuda`; the rest of the runtime sees a [`Gpu`].

#[cfg(feature = "cuda")]
mod driver;

use std::ffi::{CStr, c_void};

#[cfg(feature = "cuda")]
pub(crate) use driver::open;

use crate::error::Result;

/// A module, function, stream, event or graph of the driver's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle(pub *mut c_void);

// SAFETY: the driver takes its handles from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

impl Handle {
    /// The calling thread's own stream, `CU_STREAM_PER_THREAD`. Calls that wait for their result use it, so that they
    /// never wait for each other. Its work is ordered with that of the default stream.
    pub const THREAD_STREAM: Self = Self(std::ptr::without_provenance_mut(2));
}

/// A kernel on a GPU.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only the driver reads the fields"))]
pub(crate) struct Function {
    pub handle: Handle,
    /// Whether its code waits for earlier kernels, so that it may be launched before they have ended.
    pub may_overlap: bool,
}

/// What the runtime asks of a GPU. Work that is given a stream is only queued.
///
/// # Safety
/// Each unsafe method needs handles and device addresses that are this GPU's and are live until its work has ended.
pub(crate) trait Gpu: Send + Sync {
    /// The compute capability, as 90 for 9.0.
    fn architecture(&self) -> u32;
    /// The latest CUDA that the driver is for: the major and the minor version.
    fn version(&self) -> [u32; 2];
    /// The `device_id` of the GPU that an address is on.
    fn owner(&self, address: *const u8) -> Option<u16>;

    fn allocate(&self, bytes: usize) -> Result<*mut u8>;
    /// Memory on the host that every GPU can write, at the same address. It is never freed.
    fn allocate_shared(&self, bytes: usize) -> Result<*mut u8>;
    unsafe fn free(&self, start: *mut u8);
    unsafe fn zero(&self, start: *mut u8, bytes: usize, stream: Handle) -> Result<()>;
    /// Either side may be on the host or on any GPU.
    unsafe fn copy(&self, from: *const u8, to: *mut u8, bytes: usize, stream: Handle) -> Result<()>;

    /// `image` is machine code, or PTX that ends in a zero.
    unsafe fn load(&self, image: *const u8) -> Result<Handle>;
    unsafe fn function(&self, module: Handle, symbol: &CStr) -> Result<Handle>;
    /// `parameter` points to the function's one parameter, which is copied.
    unsafe fn launch(
        &self,
        function: Function,
        blocks: u32,
        threads: u32,
        parameter: *const u8,
        stream: Handle,
    ) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    /// Whether a stream of the caller's is on this GPU, in the context that the runtime API uses.
    unsafe fn has_stream(&self, stream: Handle) -> Result<bool>;
    unsafe fn synchronize(&self, stream: Handle) -> Result<()>;
    unsafe fn destroy_stream(&self, stream: Handle);

    fn create_event(&self) -> Result<Handle>;
    /// Makes an event stand for what has been queued on a stream so far.
    unsafe fn signal(&self, event: Handle, stream: Handle) -> Result<()>;
    /// Has a stream's later work wait for what the event stands for now.
    unsafe fn await_event(&self, stream: Handle, event: Handle) -> Result<()>;
    unsafe fn destroy_event(&self, event: Handle);

    /// Runs a library's calls with this GPU as the current one.
    #[cfg(feature = "cuda")]
    fn enter(&self, calls: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// Makes a graph of what `work` queues on the stream that it is given, and runs none of it.
    fn record(&self, work: &dyn Fn(Handle) -> Result<()>) -> Result<Handle>;
    /// Whether the caller is making a graph of what is queued on a stream.
    unsafe fn is_recording(&self, stream: Handle) -> Result<bool>;
    unsafe fn replay(&self, graph: Handle, stream: Handle) -> Result<()>;
    unsafe fn destroy_graph(&self, graph: Handle);
}

#[cfg(not(feature = "cuda"))]
pub(crate) fn open(_: u16) -> Result<&'static dyn Gpu> {
    crate::error::refuse!(Device, "this program was built without the feature `cuda` of `gearsmith`")
}
