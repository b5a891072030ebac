use std::fmt;

/// How the elements of a tensor are stored. Arithmetic is `f32` for every float type but `f64`.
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
    /// IEEE double precision. Only models have this one and the rest.
    F64,
    /// A signed 16-bit integer.
    I16,
    /// An unsigned 16-bit integer.
    U16,
    /// An unsigned 32-bit integer.
    U32,
    /// An unsigned 64-bit integer.
    U64,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] = {
        use DType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        &[F16, BF16, F32, I32, I64, Bool, U8, I8, F64, I16, U16, U32, U64]
    };

    /// Those that kernels take. A model's steps on the others are interpreted.
    pub const OF_KERNELS: &[Self] = Self::ALL.split_at(Self::F64 as usize).0;

    /// Whether it is among [`DType::OF_KERNELS`].
    pub const fn has_kernels(self) -> bool {
        (self as usize) < Self::OF_KERNELS.len()
    }

    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
            Self::Bool | Self::U8 | Self::I8 => 1,
        }
    }

    /// Whether this is `f16`, `bf16`, `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The least and the greatest value, unless this is a float.
    pub const fn bounds(self) -> Option<[i128; 2]> {
        let count = 1 << (8 * self.size());
        match self {
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => None,
            Self::Bool => Some([0, 1]),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some([0, count - 1]),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some([-count / 2, count / 2 - 1]),
        }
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
            Self::F64 => "f64",
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::U32 => "u32",
            Self::U64 => "u64",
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
            "f64" | "fp64" | "float64" | "double" => Self::F64,
            "i16" | "int16" => Self::I16,
            "u16" | "uint16" => Self::U16,
            "u32" | "uint32" => Self::U32,
            "u64" | "uint64" => Self::U64,
            _ => return None,
        })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
