//! Device code that generated code embeds.

use std::ffi::CStr;
use std::sync::{Mutex, PoisonError};

use gearsmith_core::GpuSchedule;

use crate::Device;
use crate::cuda::{Gpu, Handle};
use crate::error::{Result, refuse};
use crate::memory::Memory;

/// All the kernels of a spec, compiled.
pub struct CudaCode {
    /// Machine code by compute capability, the lowest first.
    cubins: &'static [(u32, &'static [u8])],
    /// For the lowest capability. The driver compiles it for any later GPU that has no machine code.
    ptx: &'static [u8],
    modules: Mutex<Vec<(Device, Handle)>>,
}

pub struct CudaKernel {
    pub(crate) code: &'static CudaCode,
    pub(crate) symbol: &'static CStr,
    pub(crate) schedule: GpuSchedule,
    pub(crate) pack: usize,
}

impl CudaCode {
    pub const fn new(cubins: &'static [(u32, &'static [u8])], ptx: &'static [u8]) -> Self {
        Self { cubins, ptx, modules: Mutex::new(Vec::new()) }
    }

    pub(crate) fn function(&self, device: Device, gpu: &dyn Gpu, symbol: &CStr) -> Result<Handle> {
        // SAFETY: a module is never unloaded.
        unsafe { gpu.function(self.module(device, gpu)?, symbol) }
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
        // Machine code runs on later GPUs of the same major version.
        let cubin = self.cubins.iter().rfind(|&&(built, _)| built <= own && built / 10 == own / 10);
        let image = cubin.map_or(self.ptx, |cubin| cubin.1);
        // The driver needs an aligned image, and a zero after text.
        let copy = Memory::zeroed(Device::Cpu, image.len() + 1)?;
        // SAFETY: the copy has room, and NVRTC made the image.
        let module = unsafe {
            copy.start().copy_from_nonoverlapping(image.as_ptr(), image.len());
            gpu.load(copy.start())
        };
        let module = module.map_err(|error| match cubin {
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

    pub(crate) fn function(&self, device: Device, gpu: &dyn Gpu) -> Result<Handle> {
        self.code.function(device, gpu, self.symbol)
    }
}
