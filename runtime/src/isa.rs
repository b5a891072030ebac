//! The instruction sets that kernels are compiled for, and which of them this CPU has.

use std::fmt;

/// A CPU instruction set. Every variant exists on every target; [`Isa::is_supported`] tells which can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, for any CPU.
    Portable,
    /// AArch64 with NEON.
    Neon,
    /// x86-64 with AVX2, FMA and F16C: Intel since Haswell, AMD since Zen.
    Avx2,
    /// x86-64 with AVX-512 F, BW, DQ and VL: Intel servers since Skylake, AMD since Zen 4.
    Avx512,
}

impl Isa {
    /// Every instruction set, from the narrowest to the widest.
    pub const ALL: &[Isa] = &[Isa::Portable, Isa::Neon, Isa::Avx2, Isa::Avx512];

    /// Those that the runtime's own loops are compiled for.
    pub(crate) const BUILT: &[Isa] = &[
        #[cfg(not(feature = "without-neon"))]
        Isa::Neon,
        #[cfg(not(feature = "without-avx2"))]
        Isa::Avx2,
        #[cfg(not(feature = "without-avx512"))]
        Isa::Avx512,
    ];

    /// `"portable"`, `"neon"`, `"avx2"` or `"avx512"`.
    pub const fn name(self) -> &'static str {
        match self {
            Isa::Portable => "portable",
            Isa::Neon => "neon",
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
        }
    }

    /// The instruction set with this [name](Isa::name), in any letter case.
    pub fn from_name(name: &str) -> Option<Isa> {
        Isa::ALL.iter().copied().find(|isa| isa.name().eq_ignore_ascii_case(name))
    }

    /// Whether this CPU and operating system can run it.
    pub fn is_supported(self) -> bool {
        match self {
            Isa::Portable => true,
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => {
                is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
            }
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => {
                Isa::Avx2.is_supported()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
            }
            _ => false,
        }
    }

    /// The best supported instruction set that is not above `cap`. NEON and AVX2 rank equal, so one cap serves both
    /// architectures.
    pub fn best_up_to(cap: Isa) -> Isa {
        let allowed = |isa: &Isa| isa.rank() <= cap.rank() && isa.is_supported();
        Isa::ALL.iter().copied().rfind(allowed).unwrap_or(Isa::Portable)
    }

    fn rank(self) -> u8 {
        match self {
            Isa::Portable => 0,
            Isa::Neon | Isa::Avx2 => 1,
            Isa::Avx512 => 2,
        }
    }
}

/// The family of this CPU, if AMD made it. Zen 3 and Zen 4 are 0x19.
pub(crate) fn amd_family() -> Option<u32> {
    #[cfg(target_arch = "x86_64")]
    {
        let (vendor, version) = (std::arch::x86_64::__cpuid(0), std::arch::x86_64::__cpuid(1).eax);
        if [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes).as_flattened() == b"AuthenticAMD" {
            return Some((version >> 8 & 0xf) + (version >> 20 & 0xff));
        }
    }
    None
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
