//! The steps that models need beside formulas and contractions: they move elements, or compute with indexes.

mod algorithm;
mod condition;
mod indexing;
mod integer;
mod interpreted;
mod pixels;
mod view;

pub use algorithm::{Algorithm, Recurrence};
pub use condition::Condition;
pub use indexing::Indexing;
pub use integer::Integer;
pub use interpreted::{Interpreted, Real};
pub use pixels::{ImageSettings, PixelFormat};
pub use view::Rearrangement;

use crate::dim::concat;
use crate::frame::broadcast;
use crate::limits::RANK;
use crate::pattern::evaluate;
use crate::{DType, Dim, DimOp, Dims, Few, Listed, Operand, Term};

/// An operator with one output, whose loops are in the runtime. Each converts to the dtype of that output.
///
/// It may have *sizes*: expressions over the dims of its inputs. Inputs after those that it [reads](Move::reads) are
/// there for their dims alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// It needs no copy where strides can say the same.
    View(Rearrangement),
    Concat {
        axis: usize,
        parts: usize,
    },
    /// Of the data and the indexes.
    Gather(Indexing),
    /// The data, with the third input where the second points.
    Scatter(Indexing),
    /// The same, but each element is combined with the one that is there.
    Accumulate {
        indexing: Indexing,
        op: Integer,
    },
    Algorithm(Algorithm),
    Interpreted(Interpreted),
    /// Makes dims of the one `i64` that it reads: its output is `[0, x, 0]`, or `[0, 0, −x]`. What follows is planned
    /// when that is known.
    Size,
    /// Its input, unless its one size is 0. Then it gives nothing, and neither does any node that reads from it.
    Branch,
    /// The one of its two inputs that is there. Its sizes are that shape.
    Either,
    /// Its input, in a buffer of its own and without gaps.
    Copy,
    /// Begins a loop, and ends a stage. It reads whether there is a first turn, and then so many values that the loop
    /// carries. Its other `parts` only come before it. Its output is `[0, 1]`, or `[0, 0]` if there is no turn.
    Enter {
        carried: usize,
        parts: usize,
    },
    /// One of the values that a loop holds, right after the [`Move::Enter`] or the [`Move::Again`] that it reads. Its
    /// sizes are that shape, but for the dims with a bit in `varying`.
    Held {
        slot: usize,
        varying: u8,
    },
    /// Ends a turn, and a stage. It reads the loop's `Enter`, whether another turn follows, the next of each value that
    /// is carried, and so many pieces that are appended to the further slots. Its output is empty.
    Again {
        gathered: usize,
        parts: usize,
    },
    /// A list with the difference of each pair of sizes.
    Sizes,
    /// The numbers below its one size.
    Count,
    /// Combines the elements along an axis, and keeps the `running` results or only the last.
    Scan {
        axis: usize,
        op: Integer,
        running: bool,
    },
    /// The indexes of as many extreme elements as its one size says. Of equal ones it takes the first, or the `last`.
    Top {
        axis: usize,
        largest: bool,
        last: bool,
    },
    /// It only checks two sizes when a call is planned, unless a third is 0. Its output is empty.
    Require(Condition),
    /// A model's image in NHWC, from bytes and [`ImageSettings`]. Its sizes are the height, the width and the channels.
    /// If it `rounds` to bytes, a scale and a zero point follow.
    Pixels {
        rounds: bool,
    },
    /// The sum over the session's ranks.
    AllReduce,
}

impl Move {
    /// How many of its inputs it reads the elements of.
    pub fn reads(&self) -> usize {
        match *self {
            Self::Sizes | Self::Count | Self::Require(_) => 0,
            Self::View(_) | Self::Scan { .. } | Self::Top { .. } | Self::AllReduce | Self::Size | Self::Branch => 1,
            Self::Copy | Self::Held { .. } => 1,
            Self::Gather(_) | Self::Pixels { rounds: false } | Self::Either => 2,
            Self::Pixels { rounds: true } => 4,
            Self::Scatter(_) | Self::Accumulate { .. } => 3,
            Self::Algorithm(own) => own.reads(),
            Self::Interpreted(own) => own.reads(),
            Self::Concat { parts, .. } | Self::Enter { parts, .. } | Self::Again { parts, .. } => parts,
        }
    }

    /// Whether the next stage begins with it, since what follows depends on the data that it reads.
    pub const fn ends_stage(&self) -> bool {
        matches!(self, Self::Size | Self::Enter { .. } | Self::Again { .. })
    }

    /// Whether it gives the same in every call with the same inputs, and can do so alone.
    pub fn is_pure(&self) -> bool {
        !matches!(self, Self::Algorithm(Algorithm::Random { .. }) | Self::AllReduce | Self::Enter { .. })
    }

    /// Whether some dims of its output may be new symbols.
    pub fn defines_dims(&self) -> bool {
        matches!(self, Self::Size | Self::Either | Self::Enter { .. } | Self::Held { .. })
    }

    /// Whether a GPU has no kernel for it, given the dtypes of its operands.
    pub fn is_on_host(&self, mut dtypes: impl Iterator<Item = DType>) -> bool {
        matches!(self, Self::Accumulate { .. } | Self::Algorithm(_) | Self::Interpreted(_))
            || (self.reads() > 0
                && !self.ends_stage()
                && !matches!(self, Self::Held { .. })
                && !dtypes.all(DType::has_kernels))
    }

    /// The values of its sizes.
    pub fn sizes<D: Dim>(sizes: &[impl AsRef<[Term]>], inputs: &[Operand<'_, D>]) -> Result<Few<D>, String> {
        let shapes: Few<&[D]> = inputs.iter().map(|input| input.shape).collect();
        for term in sizes.iter().flat_map(AsRef::as_ref) {
            if let &Term::Dim { input, from_end } = term
                && from_end > shapes[input].len()
            {
                return Err(too_few_dims(&inputs[input]));
            }
        }
        Ok(sizes.iter().map(|terms| evaluate(terms.as_ref(), &shapes, &[])).collect())
    }

    /// Checks the inputs, and gives the shape of the output.
    pub fn infer<D: Dim>(&self, inputs: &[Operand<'_, D>], sizes: &[D]) -> Result<Dims<D>, String> {
        let (inputs, measured) = inputs.split_at(self.reads());
        let shape = match *self {
            Self::View(view) => view.infer(&inputs[0], sizes)?,
            Self::Concat { axis, .. } => joined(inputs, axis)?,
            Self::Gather(indexing) => indexing.infer(&inputs[0], &inputs[1])?,
            Self::Scatter(indexing) | Self::Accumulate { indexing, .. } => {
                let (picked, updates) = (indexing.infer(&inputs[0], &inputs[1])?, &inputs[2]);
                if differ(&picked, updates.shape) {
                    let (given, picked) = (Listed(updates.shape), Listed(&picked));
                    return Err(format!(
                        "`{}` has shape {given}, but `{}` picks {picked}",
                        updates.name, inputs[1].name
                    ));
                }
                concat(&[inputs[0].shape])
            }
            Self::Sizes => concat(&[&[D::constant(sizes.len() / 2)]]),
            Self::Count | Self::Either | Self::Held { .. } => concat(&[sizes]),
            Self::Size | Self::Enter { .. } | Self::Again { .. } => concat(&[&[D::constant(0)], sizes]),
            Self::Algorithm(own) => own.infer(inputs, sizes)?,
            Self::Interpreted(own) => own.infer(inputs)?,
            Self::Pixels { .. } => pixels::infer(inputs, sizes)?,
            Self::AllReduce | Self::Branch | Self::Copy => concat(&[inputs[0].shape]),
            Self::Require(condition) => {
                let applies = sizes.get(2).is_none_or(|guard| guard.known().is_some_and(|guard| guard > 0));
                let size = if condition == Condition::Rank { Some(measured[0].shape.len()) } else { sizes[0].known() };
                let known = size.zip(sizes[1].known()).filter(|_| applies);
                known.map_or(Ok(()), |(size, other)| condition.check(size, other)).map_err(
                    |cause| match condition {
                        Condition::Declared | Condition::Rank => format!("`{}` {cause}", measured[0].name),
                        _ => cause,
                    },
                )?;
                concat(&[&[D::constant(0)]])
            }
            Self::Scan { axis, running, .. } => {
                let length = dim(&inputs[0], axis)?;
                with_dim(inputs[0].shape, axis, if running { length.clone() } else { D::constant(1) })
            }
            Self::Top { axis, .. } => {
                let (length, name) = (dim(&inputs[0], axis)?, inputs[0].name);
                if exceeds(&sizes[0], length) {
                    return Err(format!("it picks {} elements, but dim {axis} of `{name}` has {length}", sizes[0]));
                }
                with_dim(inputs[0].shape, axis, sizes[0].clone())
            }
        };
        if shape.len() > RANK {
            return Err(format!("its result would have rank {}, over the limit of {RANK}", shape.len()));
        }
        Ok(shape.into_iter().collect())
    }

    /// What stands where a formula has its kernel's symbol.
    pub const fn symbol(&self) -> &'static str {
        match self {
            Self::View(Rearrangement::Cast) => "convert",
            Self::View(Rearrangement::Reshape | Rearrangement::Unsqueeze(_)) => "reshape",
            Self::View(Rearrangement::Permute(_)) => "transpose",
            Self::View(Rearrangement::Expand) => "expand",
            Self::View(Rearrangement::Slice { .. }) => "slice",
            Self::Concat { .. } => "concat",
            Self::Gather(_) => "gather",
            Self::Scatter(_) | Self::Accumulate { .. } => "scatter",
            Self::Algorithm(own) => own.symbol(),
            Self::Interpreted(_) => "interpreted",
            Self::Size => "size",
            Self::Branch => "branch",
            Self::Either => "either",
            Self::Copy => "copy",
            Self::Enter { .. } => "loop",
            Self::Held { .. } => "loop_value",
            Self::Again { .. } => "loop_end",
            Self::Sizes => "sizes",
            Self::Count => "count",
            Self::Scan { .. } => "scan",
            Self::Top { .. } => "top",
            Self::Require(_) => "require",
            Self::Pixels { .. } => "pixels",
            Self::AllReduce => "all_reduce",
        }
    }
}

/// The shape that all inputs broadcast to.
pub fn broadcast_all<D: Dim>(inputs: &[Operand<'_, D>]) -> Result<Few<D>, String> {
    let rank = inputs.iter().map(|input| input.shape.len()).max().unwrap_or(0);
    let grow = |shape: Dims<D>, input: &Operand<'_, D>| {
        broadcast(&shape, input.shape, true).ok_or_else(|| input.does_not_broadcast(&shape))
    };
    inputs.iter().try_fold((0..rank).map(|_| D::constant(1)).collect(), grow).map(Few::from_iter)
}

fn joined<D: Dim>(parts: &[Operand<'_, D>], axis: usize) -> Result<Few<D>, String> {
    let (first, zero) = (&parts[0], D::constant(0));
    dim(first, axis)?;
    let mut shape = with_dim(first.shape, axis, zero.clone());
    for part in parts {
        let length = shape[axis].apply(DimOp::Add, dim(part, axis)?);
        if differ(&with_dim(part.shape, axis, zero.clone()), &with_dim(&shape, axis, zero.clone())) {
            let both = format!("`{}` {} and `{}` {}", first.name, Listed(first.shape), part.name, Listed(part.shape));
            return Err(format!("{both} cannot be joined along dim {axis}, since their other dims differ"));
        }
        let known = shape.iter_mut().zip(part.shape).filter(|(_, own)| own.known().is_some());
        known.for_each(|(dim, own)| *dim = own.clone());
        shape[axis] = length;
    }
    Ok(shape)
}

fn dim<'a, D: Dim>(input: &Operand<'a, D>, axis: usize) -> Result<&'a D, String> {
    input.shape.get(axis).ok_or_else(|| too_few_dims(input))
}

fn too_few_dims<D: Dim>(input: &Operand<'_, D>) -> String {
    format!("`{}` has shape {}, which has too few dims", input.name, Listed(input.shape))
}

fn with_dim<D: Dim>(shape: &[D], axis: usize, size: D) -> Few<D> {
    let mut shape = concat(&[shape]);
    shape[axis] = size;
    shape
}

fn differ<D: Dim>(a: &[D], b: &[D]) -> bool {
    a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.differs(b))
}

fn exceeds<D: Dim>(a: &D, b: &D) -> bool {
    a.known().zip(b.known()).is_some_and(|(a, b)| a > b)
}
