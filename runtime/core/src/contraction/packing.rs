//! How weights are stored.

use std::cell::Cell;
use std::fmt;

use super::quantize::{Spacing, add_squares, factors};
use super::{PANEL, Stripes};
use crate::{DType, Dim, Dims, narrow, widen};

/// A dim and its stride.
type Axis = (usize, isize);

/// The way from a tensor to its stored form, which is `[groups, panels, depth, lanes]`.
///
/// A panel is 16 neighbouring columns, or filters. The last of a group is filled up with zeros. The form depends on
/// neither the gear nor the instruction set, and is part of the format of a weights file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    groups: Dims<Axis>,
    columns: Axis,
    depth: Dims<Axis>,
    lanes: usize,
    /// If it is stored as integers, how each panel is.
    stripes: Option<Stripes>,
}

/// Why a tensor cannot be stored. It prints as what follows the tensor's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unfit {
    /// A finite value that the dtype has no room for.
    TooLarge(f32, DType),
    Dense,
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(value, dtype) => write!(f, "holds {value:e}, which is too large for {dtype}"),
            Self::Dense => {
                f.write_str("lacks two zeros in every four terms, but the library was built for a weight with them")
            }
        }
    }
}

impl Packing {
    /// How [`Packing::plain`] is displayed.
    pub const PLAIN: &str = "row-major";

    pub(super) fn in_panels(
        groups: impl IntoIterator<Item = Axis>,
        columns: Axis,
        depth: impl IntoIterator<Item = Axis>,
        stripes: Option<Stripes>,
    ) -> Self {
        let (groups, depth) = (groups.into_iter().collect(), depth.into_iter().collect());
        Self { groups, columns, depth, lanes: PANEL, stripes }
    }

    /// Row-major order.
    pub fn plain(shape: &[usize], strides: &[isize]) -> Self {
        let depth = shape.iter().copied().zip(strides.iter().copied()).collect();
        Self { groups: Dims::new(), columns: (1, 0), depth, lanes: 1, stripes: None }
    }

    /// The dims of the stored form.
    pub fn shape(&self) -> [usize; 4] {
        let count = |axes: &[Axis]| axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.0));
        [count(&self.groups), self.columns.0.div_ceil(self.lanes), count(&self.depth), self.lanes]
    }

    /// Those of a group.
    pub fn columns(&self) -> usize {
        self.columns.0
    }

    pub fn bytes(&self, dtype: DType) -> usize {
        let shape = self.shape();
        let of_floats = Dim::product(&shape).saturating_mul(dtype.size());
        self.stripes.map_or(of_floats, |stripes| stripes.panel_start(Dim::product(&shape[..2])))
    }

    pub fn stripes(&self) -> Option<&Stripes> {
        self.stripes.as_ref()
    }

    /// Where a term of a column lies in the tensor, if the panel has that column.
    fn element(&self, panel: usize, lane: usize, term: usize) -> Option<isize> {
        let panels = self.columns.0.div_ceil(self.lanes);
        let column = Some(panel % panels * self.lanes + lane).filter(|&column| column < self.columns.0)?;
        Some(offset(&self.groups, panel / panels) + column as isize * self.columns.1 + offset(&self.depth, term))
    }

    /// Whether every column has two zeros in every four terms of a run. `read` gives the weight at an offset.
    pub fn is_sparse(&self, read: impl Fn(isize) -> f32) -> bool {
        let ([groups, panels, depth, lanes], Some(Stripes { run, .. })) = (self.shape(), self.stripes) else {
            return false;
        };
        let terms = Vec::from_iter((0..depth).map(|term| offset(&self.depth, term)));
        (0..groups * panels).all(|panel| {
            let firsts = Vec::from_iter((0..lanes).filter_map(|lane| self.element(panel, lane, 0)));
            terms.chunks(run.max(1)).flat_map(|run| run.chunks(4)).all(|four| {
                firsts.iter().all(|first| four.iter().filter(|&term| read(first + term) != 0.0).count() <= 2)
            })
        })
    }

    /// Fills `to` with the integers of a packing that has [stripes](Self::stripes). `read` gives the weight at an offset
    /// into the tensor, and `known` its step, if it was an integer before. That is the same throughout a group.
    pub fn quantize(&self, read: impl Fn(isize) -> f32, known: &dyn Fn(isize) -> Option<Spacing>, to: &mut [u8]) {
        let ([groups, panels, depth, _], Some(stripes)) = (self.shape(), self.stripes) else { return };
        let (mut weights, terms) = (vec![[0.0; PANEL]; stripes.depth()], (0..depth).map(|it| offset(&self.depth, it)));
        let places =
            Vec::from_iter(terms.zip((0..depth).map(|it| it / stripes.run * stripes.padded + it % stripes.run)));
        let gather = |panel: usize, weights: &mut [[f32; PANEL]]| {
            let firsts: [_; PANEL] = std::array::from_fn(|lane| self.element(panel, lane, 0));
            for &(offset, place) in &places {
                weights[place] = firsts.map(|first| first.map_or(0.0, |first| read(first + offset)));
            }
        };
        let mut inverses = Vec::new();
        if stripes.format.is_balanced {
            let mut squares = vec![0.0; stripes.depth()];
            for panel in 0..groups * panels {
                gather(panel, &mut weights);
                add_squares(&weights, &mut squares);
            }
            for (factor, word) in factors(&squares, stripes.format.bits).zip(to.as_chunks_mut().0) {
                *word = factor.to_le_bytes();
                inverses.push(if factor == 0.0 { 0.0 } else { factor.recip() });
            }
        }
        for panel in 0..groups * panels {
            gather(panel, &mut weights);
            weights.iter_mut().zip(&inverses).for_each(|(row, inverse)| *row = row.map(|weight| weight * inverse));
            let known = |lane, group| known(self.element(panel, lane, group * stripes.group)?);
            stripes.write_panel(&weights, known, &mut to[stripes.panel_start(panel)..stripes.panel_start(panel + 1)]);
        }
    }

    /// Fills `to`, which has [`Packing::bytes`], from a tensor of dtype `from`. `read` gives the bytes of so many
    /// neighbouring elements at an offset into it. Only floats can change their dtype.
    #[inline]
    pub fn pack<'a>(
        &self,
        (from, read): (DType, impl Fn(isize, usize) -> &'a [u8]),
        dtype: DType,
        to: &mut [u8],
    ) -> Result<(), Unfit> {
        let ([_, panels, depth, lanes], size, mut result) = (self.shape(), dtype.size(), Ok(()));
        if let Some(stripes) = self.stripes {
            if stripes.format.is_sparse && !self.is_sparse(|at| widen(from, read(at, 1))) {
                return Err(Unfit::Dense);
            }
            let largest = Cell::new(0f32);
            let weight = |at| {
                let value = widen(from, read(at, 1));
                largest.update(|it| if value.is_finite() && value.abs() > it.abs() { value } else { it });
                value
            };
            self.quantize(weight, &|_| None, to);
            let fits = narrow(largest.get(), dtype, &mut [0; 4][..size]).is_finite();
            return if fits { Ok(()) } else { Err(Unfit::TooLarge(largest.get(), dtype)) };
        }
        let mut fill = |first: isize, stride: isize, line: &mut [u8]| {
            let offsets = (0..).map(|index| first + index * stride);
            match (from == dtype, size) {
                (true, _) if stride == 1 => line.copy_from_slice(read(first, line.len() / size)),
                (true, 4) => line
                    .as_chunks_mut::<4>()
                    .0
                    .iter_mut()
                    .zip(offsets)
                    .for_each(|(to, at)| to.copy_from_slice(read(at, 1))),
                (true, _) => {
                    line.chunks_exact_mut(size).zip(offsets).for_each(|(to, at)| to.copy_from_slice(read(at, 1)))
                }
                (false, _) => {
                    for (element, value) in line.chunks_exact_mut(size).zip(offsets.map(|at| widen(from, read(at, 1))))
                    {
                        if narrow(value, dtype, element).is_infinite() && value.is_finite() {
                            result = Err(Unfit::TooLarge(value, dtype));
                        }
                    }
                }
            }
        };
        let (&(run, stride), outer) = self.depth.split_last().unwrap_or((&(1, 0), &[]));
        for (index, panel) in to.chunks_exact_mut((depth * lanes * size).max(1)).enumerate() {
            let column = index % panels * lanes;
            let first = offset(&self.groups, index / panels) + column as isize * self.columns.1;
            for (step, lines) in panel.chunks_exact_mut(run * lanes * size).enumerate() {
                let first = first + offset(outer, step);
                if lanes == 1 {
                    fill(first, stride, lines);
                    continue;
                }
                for (line, index) in lines.chunks_exact_mut(lanes * size).zip(0..) {
                    let (filled, rest) = line.split_at_mut(lanes.min(self.columns.0 - column) * size);
                    fill(first + index * stride, self.columns.1, filled);
                    rest.fill(0);
                }
            }
        }
        result
    }

    /// The way back, for strides that are not negative.
    pub fn unpack(&self, dtype: DType, from: &[u8], to: &mut [u8]) {
        let ([groups, panels, depth, lanes], size) = (self.shape(), dtype.size());
        if let Some(stripes) = &self.stripes {
            for (panel, lane) in (0..groups * panels).flat_map(|panel| (0..lanes).map(move |lane| (panel, lane))) {
                let mut elements = (0..depth).map_while(|term| self.element(panel, lane, term));
                stripes.column(from, panel, lane, |weight| {
                    elements.next().inspect(|&at| _ = narrow(weight, dtype, &mut to[at as usize * size..][..size]));
                });
            }
            return;
        }
        for (index, line) in from.chunks_exact(lanes * size).enumerate() {
            let (panel, term) = (index / depth, index % depth);
            let first = offset(&self.groups, panel / panels) + offset(&self.depth, term);
            for (column, element) in (panel % panels * lanes..self.columns.0).zip(line.chunks_exact(size)) {
                to[(first + column as isize * self.columns.1) as usize * size..][..size].copy_from_slice(element);
            }
        }
    }
}

/// The format in a weights file, where each dim of the row-major tensor is written as `SIZE:STRIDE`, unless it is 1.
impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lanes == 1 {
            return f.write_str(Self::PLAIN);
        }
        write!(f, "panels of {}", self.lanes)?;
        for (name, axes) in [("groups", &self.groups[..]), ("columns", &[self.columns]), ("depth", &self.depth)] {
            let axes: Vec<String> =
                axes.iter().filter(|axis| axis.0 != 1).map(|(size, stride)| format!("{size}:{stride}")).collect();
            write!(f, " {name}[{}]", axes.join(" "))?;
        }
        self.stripes.map_or(Ok(()), |it| write!(f, " of {}, runs of {}", it.format, it.run))
    }
}

#[inline]
fn offset(axes: &[Axis], mut index: usize) -> isize {
    let Some((outermost, inner)) = axes.split_first() else { return 0 };
    let mut offset = 0;
    for &(size, stride) in inner.iter().rev() {
        offset += (index % size) as isize * stride;
        index /= size;
    }
    offset + index as isize * outermost.1
}
