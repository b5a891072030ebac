//! Shapes collapsed to what a schedule depends on.

use std::ops::Range;

use crate::{Dim, Frame, Strides};

/// A frame as three numbers: `outer × inner` rows of `axis` elements, `inner` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub outer: usize,
    pub axis: usize,
    pub inner: usize,
    /// The longest stretch of a row along which every operand has one stride. It divides `axis`.
    pub segment: usize,
}

impl Geometry {
    /// Collapses a frame, given the index maps that its operands have when they are contiguous.
    ///
    /// A kernel that never `reduces` may call any stretch of elements a row, and takes the longest.
    pub fn of(frame: &Frame, maps: &[Strides], reduces: bool) -> Self {
        let domain = &frame.domain[..];
        let axes = if reduces { frame.axes.clone() } else { map_row_start(domain, maps)..domain.len() };
        let uniform = maps.iter().map(|map| uniform_from(domain, map, axes.clone())).fold(axes.start, usize::max);
        Self {
            outer: Dim::product(&domain[..axes.start]),
            axis: Dim::product(&domain[axes.clone()]),
            inner: Dim::product(&domain[axes.end..]),
            segment: Dim::product(&domain[uniform..axes.end]),
        }
    }

    /// Contiguous rows.
    pub const fn rows(outer: usize, axis: usize) -> Self {
        Self { outer, axis, inner: 1, segment: axis }
    }

    pub fn elements(&self) -> usize {
        Dim::product(&[self.outer, self.axis, self.inner])
    }
}

/// The first of the last dims along which every operand is dense or constant. If one is neither even along the last,
/// as the halves of rows of two are not, a row is one element.
pub fn map_row_start(domain: &[usize], maps: &[Strides]) -> usize {
    let last = (0..domain.len()).rfind(|&dim| domain[dim] != 1);
    let start = |map: &Strides| match last {
        Some(last) if !matches!(map[last], 0 | 1) => last + 1,
        _ => uniform_from(domain, map, 0..domain.len()),
    };
    maps.iter().map(start).max().unwrap_or(0)
}

/// The first of `dims` from which an operand with this index map steps through all the rest with one stride.
pub fn uniform_from(domain: &[usize], map: &[isize], dims: Range<usize>) -> usize {
    let mut expected = None;
    for dim in dims.clone().rev().filter(|&dim| domain[dim] != 1) {
        if expected.is_some_and(|stride| stride != map[dim]) {
            return dim + 1;
        }
        expected = Some(map[dim].wrapping_mul(domain[dim] as isize));
    }
    dims.start
}
