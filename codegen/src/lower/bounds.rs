//! The geometry of a node in a gear: exact, or between bounds.

use gearsmith_core::{Bounds, Dim, Dims, Frame, Geometry, Role, contiguous_strides};

use super::formula::{Access, Wire};
use crate::ir::{Expr, Inferred, Range};

pub(super) fn exact(frame: &Frame<Expr>, wires: &[Wire], inferred: &Inferred, reduces: bool) -> Option<Geometry> {
    let frame = Frame {
        shape: Expr::all_known(&frame.shape)?,
        domain: Expr::all_known(&frame.domain)?,
        axes: frame.axes.clone(),
    };
    let map = |wire: &Wire| {
        let shape: Dims = Expr::all_known(inferred.shapes[wire.value].as_ref()?)?;
        Some(frame.index_map(wire.role, &shape, &contiguous_strides(&shape)))
    };
    let maps = wires.iter().filter(|wire| !is_whole_output(wire)).map(map).collect::<Option<Vec<_>>>()?;
    Some(Geometry::of(&frame, &maps, reduces))
}

/// The bounds of a node that nothing is known of, but for whether its rows can lie across memory or in segments.
pub(super) fn unknown(wires: &[Wire], reduces: bool, axis_is_last: bool) -> Bounds {
    let is_flat = !reduces && wires.iter().all(|wire| wire.access == Access::Dense || is_whole_output(wire));
    let (outer, inner) = (if is_flat { 1 } else { usize::MAX }, if axis_is_last || !reduces { 1 } else { usize::MAX });
    Bounds { least: Geometry::rows(0, 0), most: Geometry { inner, ..Geometry::rows(outer, usize::MAX) } }
}

/// Also returns the dims from the row's first on, which are those that the path depends on.
pub(super) fn between<'a>(
    frame: &'a Frame<Expr>,
    wires: &[Wire],
    inferred: &Inferred,
    reduces: bool,
    ranges: &[Range],
) -> (Bounds, &'a [Expr]) {
    let domain = &frame.domain[..];
    let axes = if reduces { frame.axes.clone() } else { map_row_start(frame, wires, inferred)..domain.len() };
    let [outer, axis, inner] =
        [0..axes.start, axes.clone(), axes.end..domain.len()].map(|dims| Expr::product(&domain[dims]).range(ranges));
    let segmented = reduces && axes.len() > 1 && wires.iter().any(|wire| wire.access == Access::Broadcast);
    let last = domain.last().map_or(1, |dim| dim.range(ranges).0);
    let least = Geometry {
        outer: outer.0,
        axis: axis.0,
        inner: inner.0,
        segment: if segmented { last.min(axis.0) } else { axis.0 },
    };
    // A value per channel keeps one stride only within a plane.
    let has_planes = segmented && wires.iter().any(|wire| wire.role == Role::Channel);
    let plane = frame.shape.get(2..).filter(|_| has_planes).map_or(axis.1, |dims| Expr::product(dims).range(ranges).1);
    let most = Geometry { outer: outer.1, axis: axis.1, inner: inner.1, segment: plane.min(axis.1) };
    (Bounds { least, most }, &domain[axes.start..])
}

/// The first of the last dims along which each input is known to be either dense or constant.
fn map_row_start(frame: &Frame<Expr>, wires: &[Wire], inferred: &Inferred) -> usize {
    let (rank, one) = (frame.domain.len(), Expr::constant(1));
    let start = |wire: &Wire| match (wire.access, wire.role, &inferred.shapes[wire.value]) {
        _ if wire.access == Access::Dense || is_whole_output(wire) => 0,
        (Access::Part | Access::Store, ..) => frame.axes.start,
        (_, Role::Row, Some(shape)) if frame.shape.len() == rank => {
            let own = |dim: usize| (dim + shape.len()).checked_sub(rank).map_or(&one, |dim| &shape[dim]);
            let after_last =
                |fails: &dyn Fn(usize) -> bool| (0..rank).rfind(|&dim| fails(dim)).map_or(0, |dim| dim + 1);
            after_last(&|dim| *own(dim) != frame.domain[dim])
                .min(after_last(&|dim| *own(dim) != one))
                .min(rank.saturating_sub(1))
        }
        _ => rank.saturating_sub(1),
    };
    wires.iter().map(start).max().unwrap_or(0)
}

/// Such an output is dense, and shortens no segment.
fn is_whole_output(wire: &Wire) -> bool {
    wire.access == Access::Store && wire.role.parts() == 1
}
