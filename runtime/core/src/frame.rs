//! Shape inference for the map and row families.

use std::ops::Range;

use crate::{Dim, DimOp, Dims, Listed, Strides};

/// How an operand lies against the rows of its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A value per element, broadcast as in NumPy.
    Row,
    /// This many equal parts along the axis, each a value per element.
    Split(u8),
    /// The same, but the parts take turns, element by element.
    Interleaved(u8),
    /// A value per row.
    PerRow,
    /// An output with a value per place in a row, summed over all rows.
    PerColumn,
    /// A value per index of dim 1.
    Channel,
}

impl Role {
    pub fn parts(self) -> u8 {
        if let Self::Split(parts) | Self::Interleaved(parts) = self { parts } else { 1 }
    }

    /// Whether it has a value per element, in each of its parts.
    pub fn is_elementwise(self) -> bool {
        matches!(self, Self::Row | Self::Split(_) | Self::Interleaved(_))
    }
}

/// Which dims make up a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axes {
    /// None in particular: the kernel treats each element alone.
    Any,
    /// One dim. A negative number counts from the end.
    One(i64),
    /// One dim of a tensor that must have four.
    OfImage(i64),
    /// This dim and all after it.
    From(i64),
    /// One of this many groups of dim 1, and all dims after it.
    Groups(i64),
}

/// An input, as shape inference sees it.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, D> {
    pub name: &'a str,
    pub role: Role,
    pub shape: &'a [D],
}

impl<D: Dim> Operand<'_, D> {
    pub(crate) fn does_not_broadcast(&self, shape: &[D]) -> String {
        format!("`{}` has shape {}, which does not broadcast to {}", self.name, Listed(self.shape), Listed(shape))
    }

    /// `dims` says what they stand for.
    pub(crate) fn check_rank(&self, rank: usize, dims: &str) -> Result<(), String> {
        if self.shape.len() == rank {
            return Ok(());
        }
        Err(format!("`{}` has shape {}, but needs the {rank} dims {dims}", self.name, Listed(self.shape)))
    }
}

/// The elements that a kernel visits, and how they fall into rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame<D = usize> {
    /// The shape of an output that has a value per element.
    pub shape: Dims<D>,
    /// The same elements, with dim 1 split in two if it is grouped.
    pub domain: Dims<D>,
    /// The dims of `domain` that make up a row.
    pub axes: Range<usize>,
}

impl<D: Dim> Frame<D> {
    /// Checks the inputs against each other. `attribute` is what messages call the number in `axes`.
    ///
    /// In a map all inputs broadcast against each other. In a kernel that `reduces`, the first input of the highest
    /// rank sets the shape, so that a mistaken weight cannot lengthen the rows.
    pub fn infer(inputs: &[Operand<'_, D>], axes: Axes, attribute: &str, reduces: bool) -> Result<Self, String> {
        let elementwise = || inputs.iter().filter(|input| input.role.is_elementwise());
        let lead =
            elementwise().rev().max_by_key(|input| input.shape.len()).ok_or("no input has a value per element")?;
        let row = row_dims(lead, axes, attribute)?;
        let from_end = lead.shape.len() - row.start;

        let mut shape = part_shape(lead, from_end)?;
        for input in elementwise() {
            let part = part_shape(input, from_end)?;
            shape = broadcast(&shape, &part, !reduces).ok_or_else(|| input.does_not_broadcast(&shape))?;
        }
        let frame = match axes {
            Axes::Groups(groups) => Self::grouped(shape, groups, lead.name, attribute)?,
            _ => Self { domain: shape.clone(), shape, axes: row },
        };
        inputs.iter().try_for_each(|input| frame.check_side_input(input, lead.name))?;
        Ok(frame)
    }

    fn grouped(shape: Dims<D>, groups: i64, name: &str, attribute: &str) -> Result<Self, String> {
        let divides = |groups: &usize| *groups > 0 && shape[1].known().is_none_or(|channels| channels % groups == 0);
        let groups = usize::try_from(groups).ok().filter(divides).map(D::constant).ok_or_else(|| {
            format!("`{attribute}` is {groups}, which does not divide the {} channels of `{name}`", shape[1])
        })?;
        let mut domain = shape.clone();
        domain[1] = shape[1].apply(DimOp::Div, &groups);
        domain.insert(1, groups);
        Ok(Self { axes: 2..domain.len(), shape, domain })
    }

    fn check_side_input(&self, input: &Operand<'_, D>, lead: &str) -> Result<(), String> {
        let (name, given) = (input.name, Listed(input.shape));
        match input.role {
            Role::Row | Role::Split(_) | Role::Interleaved(_) | Role::PerColumn => Ok(()),
            Role::PerRow => {
                let expected = self.output_shape(Role::PerRow, true);
                let problem = || format!("`{name}` has shape {given}, but a value per row needs {}", Listed(&expected));
                broadcast(&expected, input.shape, false).map(drop).ok_or_else(problem)
            }
            Role::Channel => match (self.shape.get(1), input.shape) {
                (Some(channels), [length]) if !length.differs(channels) => Ok(()),
                (Some(channels), _) => Err(format!("`{name}` has shape {given}, but `{lead}` has {channels} channels")),
                (None, _) => Err(format!("`{name}` has a value per channel, but `{lead}` has no dim 1")),
            },
        }
    }

    /// The shape of an output. With `keep_dims`, one that has a value per row keeps the row's dims as 1.
    pub fn output_shape(&self, role: Role, keep_dims: bool) -> Dims<D> {
        let mut shape = self.shape.clone();
        match role {
            Role::Row | Role::Channel => return shape,
            Role::Split(parts) | Role::Interleaved(parts) => {
                shape[self.axes.start] = shape[self.axes.start].apply(DimOp::Mul, &D::constant(parts.into()));
                return shape;
            }
            Role::PerColumn => return self.domain[self.axes.clone()].iter().cloned().collect(),
            Role::PerRow => {}
        }
        let keep_dims = keep_dims && !self.is_grouped();
        let reduced = |(index, dim): (usize, &D)| match self.axes.contains(&index) {
            true => keep_dims.then(|| D::constant(1)),
            false => Some(dim.clone()),
        };
        self.domain.iter().enumerate().filter_map(reduced).collect()
    }

    fn is_grouped(&self) -> bool {
        self.domain.len() > self.shape.len()
    }
}

impl Frame {
    /// An operand's index map: its stride along each dim of the domain, 0 where it is broadcast.
    pub fn index_map(&self, role: Role, shape: &[usize], strides: &[isize]) -> Strides {
        let mut own: Strides =
            shape.iter().zip(strides).map(|(&dim, &stride)| if dim == 1 { 0 } else { stride }).collect();
        match role {
            Role::Row => {}
            // Parts of one element are broadcast, though the dim that holds them is longer.
            Role::Split(parts) | Role::Interleaved(parts) if shape[self.split_axis(shape)] == parts.into() => {
                own[self.split_axis(shape)] = 0;
            }
            Role::Split(_) => {}
            Role::Interleaved(parts) => own[self.split_axis(shape)] *= isize::from(parts),
            Role::PerColumn => {
                own.extend((self.axes.end..self.domain.len()).map(|_| 0));
                return right_aligned(&own, self.domain.len());
            }
            Role::Channel => own.extend((2..self.shape.len()).map(|_| 0)),
            Role::PerRow if self.is_grouped() => {
                own.extend(self.axes.clone().map(|_| 0));
                return right_aligned(&own, self.domain.len());
            }
            Role::PerRow => {}
        }
        let mut map = right_aligned(&own, self.shape.len());
        if self.is_grouped() {
            map.insert(1, map[1] * self.domain[2] as isize);
        }
        map
    }

    /// The index map of an output whose shape is [`Frame::output_shape`].
    pub fn output_map(&self, role: Role, shape: &[usize], strides: &[isize]) -> Strides {
        if role != Role::PerRow || shape.len() == self.domain.len() {
            return self.index_map(role, shape, strides);
        }
        let mut map: Strides = strides.iter().copied().collect();
        self.axes.clone().for_each(|axis| map.insert(axis, 0));
        map
    }

    /// How many elements lie between the starts of the parts of an operand.
    pub fn part_stride(&self, role: Role, shape: &[usize], strides: &[isize]) -> isize {
        match role {
            Role::Split(parts) => {
                (shape[self.split_axis(shape)] / usize::from(parts)) as isize * strides[self.split_axis(shape)]
            }
            Role::Interleaved(_) => strides[self.split_axis(shape)],
            Role::Row | Role::PerRow | Role::PerColumn | Role::Channel => 0,
        }
    }

    fn split_axis(&self, shape: &[usize]) -> usize {
        shape.len() - (self.shape.len() - self.axes.start)
    }
}

fn right_aligned(strides: &[isize], rank: usize) -> Strides {
    (strides.len()..rank).map(|_| 0).chain(strides.iter().copied()).collect()
}

fn row_dims<D: Dim>(lead: &Operand<'_, D>, axes: Axes, attribute: &str) -> Result<Range<usize>, String> {
    let (name, rank) = (lead.name, lead.shape.len());
    let resolve = |axis: i64| {
        let signed_rank = rank as i64;
        if (-signed_rank..signed_rank).contains(&axis) {
            return Ok(axis.rem_euclid(signed_rank) as usize);
        }
        let last = rank - 1;
        Err(format!("`{attribute}` is {axis}, out of range for `{name}` of rank {rank}: expected -{rank} to {last}"))
    };
    match axes {
        Axes::Any => Ok(rank..rank),
        Axes::OfImage(axis) => lead.check_rank(4, "of an image").map(|()| axis as usize..axis as usize + 1),
        _ if rank == 0 => Err(format!("`{name}` is a scalar, but needs at least one dim")),
        Axes::One(axis) => resolve(axis).map(|axis| axis..axis + 1),
        Axes::From(axis) => resolve(axis).map(|axis| axis..rank),
        Axes::Groups(_) if rank == 1 => Err(format!("`{name}` has rank 1, but groups need a batch and a channel dim")),
        Axes::Groups(_) => Ok(1..rank),
    }
}

/// The shape of one part of a split input, or of the whole of any other.
fn part_shape<D: Dim>(input: &Operand<'_, D>, axis_from_end: usize) -> Result<Dims<D>, String> {
    let mut shape: Dims<D> = input.shape.iter().cloned().collect();
    let (parts @ 2.., name) = (input.role.parts(), input.name) else { return Ok(shape) };
    let axis = shape.len().checked_sub(axis_from_end).filter(|&axis| axis < shape.len());
    let axis =
        axis.ok_or_else(|| format!("`{name}` has shape {}, which lacks the dim to split", Listed(input.shape)))?;
    match shape[axis].known() {
        Some(size) if parts == 2 && size % 2 != 0 => {
            Err(format!("`{name}` is split in halves along dim {axis}, but that dim is odd: {size}"))
        }
        Some(size) if size % usize::from(parts) != 0 => {
            Err(format!("`{name}` is split in {parts} along dim {axis}, but {size} is no multiple of {parts}"))
        }
        _ => {
            shape[axis] = shape[axis].apply(DimOp::Div, &D::constant(parts.into()));
            Ok(shape)
        }
    }
}

/// Broadcasts `other` to `shape`, whose own dims of 1 give way if it may `grow`.
pub(crate) fn broadcast<D: Dim>(shape: &Dims<D>, other: &[D], grow: bool) -> Option<Dims<D>> {
    let mut result = shape.clone();
    let start = shape.len().checked_sub(other.len())?;
    for (dim, other) in result[start..].iter_mut().zip(other) {
        match (dim.known(), other.known()) {
            (_, Some(1)) => {}
            (Some(1), _) | (None, Some(_)) if grow => *dim = other.clone(),
            (None, None) if grow => *dim = dim.apply(DimOp::Broadcast, other),
            _ if dim.differs(other) => return None,
            _ => {}
        }
    }
    Some(result)
}
