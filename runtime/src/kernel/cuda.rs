//! Device code that generated code embeds.

use std::ffi::CStr;
use std::sync::{Mutex, PoisonError};

use gearsmith_core::GpuSchedule;

use crate::Device;
use crate::cuda::{Function, Gpu, Handle};
use crate::error::{Result, refuse};
use crate::memory::Memory;

/// All the kernels of a spec, compiled.
pub struct CudaCode {
    /// Machine code by compute capability, the lowest first.
    cubins: &'static [(u32, &'static [u8])],
    /// For the lowest capability. The driver compiles it for any later GPU that has no machine code.
    ptx: &'static [u8],
    /// The version of NVRTC that made them.
    nvrtc: [u32; 2],
    modules: Mutex<Vec<(Device, Handle)>>,
}

pub struct CudaKernel {
    pub(crate) code: &'static CudaCode,
    pub(crate) symbol: &'static CStr,
    pub(crate) schedule: GpuSchedule,
    pub(crate) pack: usize,
}

impl CudaCode {
    pub const fn new(cubins: &'static [(u32, &'static [u8])], ptx: &'static [u8], nvrtc: [u32; 2]) -> Self {
        Self { cubins, ptx, nvrtc, modules: Mutex::new(Vec::new()) }
    }

    pub(crate) fn function(&self, device: Device, gpu: &dyn Gpu, symbol: &CStr) -> Result<Function> {
        // SAFETY: a module is never unloaded.
        let handle = unsafe { gpu.function(self.module(device, gpu)?, symbol) }?;
        Ok(Function { handle, may_overlap: self.cubin(gpu).or(self.cubins.first()).is_some_and(|it| it.0 >= 90) })
    }

    /// Machine code runs on later GPUs of the same major version.
    fn cubin(&self, gpu: &dyn Gpu) -> Option<&(u32, &[u8])> {
        let own = gpu.architecture();
        self.cubins.iter().rfind(|&&(built, _)| built <= own && built / 10 == own / 10)
    }

    /// Loads it onto a GPU, once.
    fn module(&self, device: Device, gpu: &dyn Gpu) -> Result<Handle> {
        let mut modules = self.modules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, module)) = modules.iter().find(|(on, _)| *on == device) {
            return Ok(module);
        }
        let (own, lowest) = (gpu.architecture(), self.cubins.first().map_or(0, |cubin| cubin.0));
        if own < lowest {
            refuse!(
                Device,
                "{device} is sm_{own}, but the kernels need sm_{lowest} or later; add `sm_{own}` to `cuda_arch`"
            );
        }
        let (cubin, driver) = (self.cubin(gpu), gpu.version());
        let image = cubin.map_or(self.ptx, |cubin| cubin.1);
        // The driver needs an aligned image, and a zero after text.
        let copy = Memory::zeroed(Device::Cpu, image.len() + 1)?;
        // SAFETY: the copy has room, and NVRTC made the image.
        let module = unsafe {
            copy.start().copy_from_nonoverlapping(image.as_ptr(), image.len());
            gpu.load(copy.start())
        };
        let module = module.map_err(|error| match cubin {
            // Machine code needs only the same major version.
            _ if driver[0] < self.nvrtc[0] || (cubin.is_none() && driver < self.nvrtc) => {
                let [driver, nvrtc] = [driver, self.nvrtc].map(|[major, minor]| format!("{major}.{minor}"));
                let cause = format_args!(
                    "the driver is for CUDA {driver}, but NVRTC {nvrtc} compiled the kernels; update the driver, or \
                     build with NVRTC {driver} or earlier"
                );
                error.within(cause)
            }
            Some(_) => error,
            None => error.within(format_args!("no machine code was built for sm_{own} (see `cuda_arch`)")),
        })?;
        modules.push((device, module));
        Ok(module)
    }
}

impl CudaKernel {
    pub const fn new(code: &'static CudaCode, symbol: &'static CStr, schedule: GpuSchedule, pack: usize) -> Self {
        Self { code, symbol, schedule, pack }
    }

    pub(crate) fn function(&self, device: Device, gpu: &dyn Gpu) -> Result<Function> {
        self.code.function(device, gpu, self.symbol)
    }
}
