//! Records and times CUDA graphs, as a caller that has a stream of its own would.

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use anyhow::Result;
use cudarc::driver::sys;
use gearsmith::{Session, Stream, Tensor};

/// Long enough that waiting for the GPU counts for nothing. `xtask/peers/on_gpu.py` has the same.
const TURN: Duration = Duration::from_millis(20);

macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: a session has found the driver, and each handle is live.
        unsafe { sys::$function($($argument),*) }.result()
    };
}

/// A stream, which lasts as long as the process. So do its graphs.
pub struct Recorder(sys::CUstream);

pub struct Graph(sys::CUgraphExec, sys::CUstream);

impl Recorder {
    pub fn new(id: u16) -> Result<Self> {
        let (mut device, mut context, mut stream) = (0, null_mut(), null_mut());
        call!(cuDeviceGet(&mut device, id.into()))?;
        call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
        call!(cuCtxPushCurrent_v2(context))?;
        call!(cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        Ok(Self(stream))
    }

    pub fn stream(&self, session: &Session) -> Result<Stream> {
        // SAFETY: it is never destroyed.
        Ok(unsafe { Stream::from_cuda(session, self.0.cast()) }?)
    }

    pub fn copy(&self, from: &Tensor, to: &Tensor, bytes: usize) -> Result<()> {
        Ok(call!(cuMemcpyAsync(to.as_ptr() as u64, from.as_ptr() as u64, bytes, self.0))?)
    }

    pub fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let (mut graph, mut executable) = (null_mut(), null_mut());
        call!(cuStreamBeginCapture_v2(self.0, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))?;
        let queued = work();
        call!(cuStreamEndCapture(self.0, &mut graph))?;
        call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0))?;
        queued.map(|()| Graph(executable, self.0))
    }
}

impl Graph {
    /// Replays it for one turn, and returns the microseconds of a replay.
    pub fn turn(&self) -> Result<f64> {
        let replays = TURN.div_duration_f64(self.replay(1)?).ceil() as u32;
        Ok(self.replay(replays)?.as_secs_f64() * 1e6 / f64::from(replays))
    }

    /// Replays it so often, and waits.
    pub fn replay(&self, times: u32) -> Result<Duration> {
        let start = Instant::now();
        (0..times).try_for_each(|_| call!(cuGraphLaunch(self.0, self.1)))?;
        call!(cuStreamSynchronize(self.1))?;
        Ok(start.elapsed())
    }
}
