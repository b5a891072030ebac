//! What a model needs of the shapes of a call, where no step's own shape rule checks it.

/// A condition on two sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The parts of a split come to the dim that is split.
    Parts,
    /// Two inputs of a scan have one length.
    Scanned,
    /// A dim that is dropped is 1, which is the second size.
    Squeezed,
    /// The first less the second is a size, and so is not negative.
    NotNegative,
    /// The first is at most the second, up to which the arithmetic that computed it is exact.
    Exact,
    /// A dim of an output is within its upper bound, or its lower one.
    AtMost,
    AtLeast,
    /// The first is a divisor, and so is not 0. The second is unused.
    Divisor,
    /// The first is a new dim of a reshape, where a 0 would stand for the second, the old dim.
    NewDim,
    /// The first is not 0, so that a call takes the one branch that was built. The second is unused.
    Taken,
    /// A dim of an input of an entry that is a node, and what that entry takes there. Its message lacks the name.
    Declared,
    /// The same for its number of dims. The first size is unused, as that is the rank of the move's operand.
    Rank,
}

impl Condition {
    /// Whether it holds for all sizes in two ranges, each given by its least and its most.
    pub fn holds_within(self, (least, most): (usize, usize), (other_least, other_most): (usize, usize)) -> bool {
        match self {
            Self::Parts | Self::Scanned | Self::Squeezed | Self::Declared | Self::Rank => {
                least == other_most && most == other_least
            }
            Self::NotNegative | Self::AtLeast => least >= other_most,
            Self::Exact | Self::AtMost => most <= other_least,
            Self::Divisor | Self::Taken => least > 0,
            Self::NewDim => least > 0 || other_most == 0,
        }
    }

    pub(super) fn check(self, size: usize, other: usize) -> Result<(), String> {
        Err(match self {
            _ if self.holds_within((size, size), (other, other)) => return Ok(()),
            Self::Parts => format!("its parts come to {size}, but the dim that it splits is {other}"),
            Self::Scanned => format!("what it scans has lengths of {other} and {size}"),
            Self::Squeezed => format!("it drops a dim of {size}, but only a dim of 1 can go"),
            Self::NotNegative => format!("a dim cannot be -{}", other - size),
            Self::Exact => format!("a size on the way to its shape is {size}, but its type is exact only to {other}"),
            Self::AtMost => format!("a dim of its output is {size}, but `bounds` allows at most {other}"),
            Self::AtLeast => format!("a dim of its output is {size}, but `bounds` asks for at least {other}"),
            Self::Divisor => "an integer is divided by 0 on the way to its shape".into(),
            Self::Taken => "this call takes the branch that the build has left out".into(),
            Self::Declared => format!("has a dim of {size}, where the entry that reads it takes {other}"),
            Self::Rank => format!("has rank {size}, where the entry that reads it takes {other}"),
            Self::NewDim => {
                "a computed size is 0, which ONNX takes for the old dim; `allowzero = 1` makes it mean 0".into()
            }
        })
    }
}
