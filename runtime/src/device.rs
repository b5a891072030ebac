use std::fmt;
use std::str::FromStr;

use crate::cuda::{self, Gpu};
use crate::error::{Error, Result, refuse};

/// Where tensors lie and kernels run. It reads and prints as `cpu` or `cuda:0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    #[default]
    Cpu,
    /// The NVIDIA GPU with this `device_id`. It needs the feature `cuda`.
    Cuda(u16),
}

impl Device {
    /// Its driver, which is loaded when first asked for. The CPU has none.
    #[inline]
    pub(crate) fn gpu(self) -> Result<Option<&'static dyn Gpu>> {
        match self {
            Self::Cpu => Ok(None),
            Self::Cuda(id) => cuda::open(id).map(Some).map_err(|error| error.within(self)),
        }
    }

    /// Refuses an address that is not on this GPU. Nothing can be told of one for the CPU.
    #[inline]
    pub(crate) fn check_has(self, address: *const u8) -> Result<()> {
        match self.gpu()?.map(|gpu| gpu.owner(address).map_or(Self::Cpu, Self::Cuda)) {
            Some(owner) if owner != self => refuse!(Device, "address {address:p} is not on {self}, but on {owner}"),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(id) => write!(f, "cuda:{id}"),
        }
    }
}

/// In any letter case. `cuda` alone is `cuda:0`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.trim().to_ascii_lowercase() {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            other => match other.strip_prefix("cuda:").and_then(|id| id.parse().ok()) {
                Some(id) => Ok(Self::Cuda(id)),
                None => refuse!(Device, "`{text}` is no device: expected `cpu`, or `cuda:0` and so on"),
            },
        }
    }
}
