use std::fmt;

/// How the elements of a tensor are stored. Arithmetic is `f32` for every float type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE single precision.
    F32,
    /// A signed 32-bit integer.
    I32,
    /// A signed 64-bit integer.
    I64,
    /// A byte that is 0 for false, as in a mask.
    Bool,
    /// An unsigned byte, as in an image.
    U8,
    /// A signed byte, as in a quantised model.
    I8,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] = &[Self::F16, Self::BF16, Self::F32, Self::I32, Self::I64, Self::Bool, Self::U8, Self::I8];

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
            Self::Bool | Self::U8 | Self::I8 => 1,
        }
    }

    /// Whether this is `f16`, `bf16` or `f32`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32)
    }

    /// Whether this is `u8` or `i8`.
    pub const fn is_byte(self) -> bool {
        matches!(self, Self::U8 | Self::I8)
    }

    /// The name that specs use, which is also the Rust type's.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
        }
    }

    /// Reads a name in any letter case, with the spellings of NumPy and Ascend (`float16`, `fp16`) as aliases.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "f16" | "fp16" | "float16" | "half" => Self::F16,
            "bf16" | "bfloat16" => Self::BF16,
            "f32" | "fp32" | "float32" | "float" => Self::F32,
            "i32" | "int32" => Self::I32,
            "i64" | "int64" => Self::I64,
            "bool" => Self::Bool,
            "u8" | "uint8" => Self::U8,
            "i8" | "int8" => Self::I8,
            _ => return None,
        })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
