use std::fmt;

/// The form of GELU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Approximate {
    /// `x/2 · (1 + tanh(√(2/π) · (x + 0.044715·x³)))`. In a spec `"tanh"` or 1.
    Tanh,
    /// The exact `x/2 · (1 + erf(x/√2))`. In a spec `"none"`, `"erf"` or 0.
    Erf,
}

/// The value of an attribute that is passed with each call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attribute {
    /// An axis, a number of groups, a size or an integer scalar.
    Int(i64),
    /// A scalar such as `epsilon`.
    Float(f32),
    /// A switch such as `activate_left`.
    Bool(bool),
    /// The form of GELU.
    Approximate(Approximate),
}

impl Attribute {
    /// As an axis or a size; or as a choice, 0 or 1.
    pub(crate) fn int(self) -> i64 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
            Self::Bool(value) => value.into(),
            Self::Approximate(value) => value as i64,
        }
    }

    pub(crate) fn float(self) -> f32 {
        if let Self::Float(value) = self { value } else { self.int() as f32 }
    }

    /// Reads a value of the same kind, in any letter case, or says what that would be.
    pub(crate) fn parse(self, text: &str) -> Result<Self, &'static str> {
        match (self, &*text.trim().to_ascii_lowercase()) {
            (Self::Int(_), text) => text.parse().map(Self::Int).or(Err("an integer")),
            (Self::Float(_), text) => text.parse().map(Self::Float).or(Err("a number")),
            (Self::Bool(_), "true" | "1") => Ok(true.into()),
            (Self::Bool(_), "false" | "0") => Ok(false.into()),
            (Self::Bool(_), _) => Err("`true` or `false`"),
            (Self::Approximate(_), "tanh" | "1") => Ok(Approximate::Tanh.into()),
            (Self::Approximate(_), "none" | "erf" | "0") => Ok(Approximate::Erf.into()),
            (Self::Approximate(_), _) => Err("`tanh`, `erf` or `none`"),
        }
    }

    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Bool(_) => "a boolean",
            Self::Approximate(_) => "a form of GELU",
        }
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Bool(value) => value.fmt(f),
            Self::Approximate(Approximate::Tanh) => f.write_str("tanh"),
            Self::Approximate(Approximate::Erf) => f.write_str("erf"),
        }
    }
}

macro_rules! conversions {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Attribute {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}
conversions!(i64 => Int, f32 => Float, bool => Bool, Approximate => Approximate);

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Attribute {
            fn from(value: $type) -> Self {
                Self::Int(value.into())
            }
        }
    )*};
}
integers!(i8, u8, i32);

impl From<usize> for Attribute {
    fn from(value: usize) -> Self {
        Self::Int(value.try_into().unwrap_or(i64::MAX))
    }
}
