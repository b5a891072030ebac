//! What kernels are generated for.

use std::fmt;
use std::str::FromStr;

use crate::diagnostics::Diagnostics;

/// A kind of device to generate kernels for. It reads and prints as `cpu` or `cuda`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Every instruction set of the target.
    Cpu,
    /// NVIDIA GPUs. It needs NVRTC at build time, and the feature `cuda` of `gearsmith`.
    Cuda,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
        })
    }
}

impl FromStr for Backend {
    type Err = Diagnostics;

    fn from_str(text: &str) -> Result<Self, Diagnostics> {
        let known = [Self::Cpu, Self::Cuda].into_iter().find(|it| it.to_string().eq_ignore_ascii_case(text.trim()));
        known.ok_or_else(|| Diagnostics::of(format!("`{text}` is no back end: expected `cpu` or `cuda`")))
    }
}
