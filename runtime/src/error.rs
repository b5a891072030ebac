use std::any::Any;
use std::fmt;

/// The result of a runtime call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Unless it failed on the way, at an index, on a device or in a kernel, nothing has been written.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A shape or its strides, alone or against the other operands and the attributes.
    Shape,
    /// A dtype other than the declared one.
    DType,
    /// The number or the kind of the operands or attributes.
    Argument,
    /// A dim outside the spec's `bounds`.
    Bounds,
    /// No gear matches, and the entry has `on_miss = "error"`.
    NoGear,
    /// An output shares memory with itself or another operand, other than in place.
    Overlap,
    /// The workspace is too short.
    Workspace,
    /// Memory could not be allocated, or a call would exceed its session's budget.
    Memory,
    /// A session's options, or the environment variables that stand for them.
    Session,
    /// A device that is missing or has failed, a tensor on the wrong one, or an entry that was not built for it.
    Device,
    /// Operands other than those that a [`Binding`](crate::Binding) was made with.
    Signature,
    /// A tile function panicked on a [`Stream`](crate::Stream), or a step wrote into a guard zone.
    Kernel,
    /// A weights file that is unreadable, damaged or another library's, or a weight that the session lacks.
    Weights,
    /// An index that is out of range, or an integer that is divided by 0. The outputs may be partly written.
    Index,
    /// Ranks that disagree or do not answer, or an MPI that is not set up for the call.
    Ranks,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// What a caught panic comes to.
    #[cold]
    pub(crate) fn panicked(payload: &(dyn Any + Send)) -> Self {
        let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        Self::new(ErrorKind::Kernel, format_args!("a kernel panicked: {}", message.unwrap_or("with no message")))
    }

    #[cold]
    pub(crate) fn out_of_range(index: i64, dim: usize, length: i64) -> Self {
        let cause = format_args!("index {index} is out of range for dim {dim}, which has {length} elements");
        Self::new(ErrorKind::Index, cause)
    }

    #[cold]
    pub(crate) fn not_in_row(index: i64, length: i64) -> Self {
        Self::new(ErrorKind::Index, format_args!("`gather` got index {index}, but the row has {length} elements"))
    }

    #[cold]
    pub(crate) fn by_zero() -> Self {
        Self::new(ErrorKind::Index, "an integer is divided by 0")
    }

    /// Says in which entry or operand it arose.
    #[cold]
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind(), format_args!("{place}: {self}"))
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Returns an error of a kind, with a formatted message.
macro_rules! refuse {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)*)))
    };
}
pub(crate) use refuse;
