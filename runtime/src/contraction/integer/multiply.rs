//! Cuts a product of integers into register tiles.

use std::ops::Range;

use gearsmith_core::contraction::{LINE, PANEL};
use gearsmith_core::{Blocking, Hardware};

use super::one_row::OneRow;
use super::risks::Risks;
use super::tile::{HEIGHTS, Tile, accumulators, kernels};
use super::{Integers, Stored, step};
use crate::contraction::chunks;
use crate::contraction::plane::Plane;
use crate::contraction::tile::Strided;
use crate::simd::LANES;
use crate::simd::dot::{Dot, WithDot};

/// `sums = left × right + addend`, in whole panels.
#[derive(Clone, Copy)]
pub(super) struct Multiply<'a> {
    pub left: Integers<'a>,
    pub right: Stored<'a>,
    pub panels: usize,
    pub sums: Plane,
    /// Without it there is one group, whose sums are stored as integers.
    pub addend: Option<Plane>,
}

pub(super) struct Of<'a, const BITS: usize, const SPARSE: bool>(pub &'a Multiply<'a>);

impl<const BITS: usize, const SPARSE: bool> WithDot for Of<'_, BITS, SPARSE> {
    type Output = ();

    unsafe fn with<D: Dot>(&self) {
        let Multiply { left, right: right @ Stored { stripes, .. }, panels, sums, addend } = *self.0;
        // SAFETY: `right` has the product's `panels`, and only those are asked about.
        let has_risks = |mut panels: Range<usize>| {
            D::SATURATES && stripes.has_risks() && panels.any(|it| unsafe { Risks::any(right.at(it)) })
        };
        let is_plain = stripes.runs == 1 && stripes.group.is_multiple_of(PANEL) && addend.is_some();
        if const { !SPARSE } && left.rows.len() == 1 && is_plain && !has_risks(0..panels) {
            // SAFETY: the operands are the product's, and the CPU has the instructions.
            return unsafe { D::call(&OneRow::<BITS>(self.0)) };
        }
        // SAFETY: the first row has a spacing.
        let are_small = unsafe { (*left.spacings.start).minus_zero } > -64;
        let (room, are_small) =
            (accumulators::<D>(BITS), are_small && (stripes.runs == 1 || stripes.padded % LINE == 0));
        let (group_bytes, panel_stride) = (stripes.group_start(1) - stripes.group_start(0), right.panel_stride());
        let (kernels, steps, mut panel) = (const { &kernels::<D, BITS, SPARSE>() }, stripes.group / step(stripes), 0);
        while panel < panels {
            let width = (room / left.rows.len().clamp(1, 6)).clamp(1, Blocking::MOST_PANELS).min(panels - panel);
            let corner =
                |floats: Plane| Strided { start: floats.at(0, panel * LANES).start.cast(), stride: floats.row };
            let has_risks = has_risks(panel..panel + width);
            // All tiles meet some groups while those are in the first cache.
            let tiles = left.rows.len().div_ceil((room / width).min(8));
            let some = (Hardware::CPU.local_bytes / 2 / (width * group_bytes)).max(1);
            for groups in chunks(0..stripes.groups, stripes.groups.div_ceil(stripes.groups.div_ceil(some))) {
                let (first, is_last) = (right.at(panel).panel(), groups.end == stripes.groups);
                let next = if is_last { width * panel_stride } else { stripes.group_start(groups.end) };
                let stride = group_bytes.div_ceil(tiles * steps).min(2 * LINE) as isize;
                let from = if groups.start == 0 { addend } else { Some(sums) }.map(corner);
                let mut tile = Tile {
                    count: 0,
                    left: left.start,
                    rows: left.rows.as_ptr(),
                    places: left.places[groups.start * steps..].as_ptr(),
                    steps,
                    spacings: Strided { start: left.spacings.start.wrapping_add(groups.start), ..left.spacings },
                    groups: groups.len(),
                    right: first.wrapping_add(stripes.group_start(groups.start)),
                    risks: has_risks.then_some(Risks {
                        start: first,
                        pitch: stripes.risk_bytes(),
                        first: groups.start * steps,
                        are_small,
                    }),
                    panel_stride,
                    header: stripes.header(),
                    index_lines: stripes.index_lines(),
                    has_zeros: stripes.format.has_zeros,
                    prefetch: Strided { start: first.wrapping_add(next), stride },
                    sums: corner(sums),
                    addend: from
                        .map(|it: Strided<*mut f32>| Strided { start: it.start.cast_const(), stride: it.stride }),
                };
                let mut rows = left.rows.len();
                for (class, &height) in HEIGHTS.iter().enumerate().rev().filter(|(_, height)| *height * width <= room) {
                    (tile.count, rows) = (rows / height, rows % height);
                    if tile.count > 0 {
                        // SAFETY: the tiles lie inside the operands, and fit the registers.
                        unsafe { kernels[class][width - 1](&tile) };
                    }
                    let done = (tile.count * height) as isize;
                    (tile.rows, tile.spacings) = (tile.rows.wrapping_offset(done), tile.spacings.at(done));
                    (tile.sums, tile.addend) = (tile.sums.at(done), tile.addend.map(|it| it.at(done)));
                    tile.prefetch = tile.prefetch.at((tile.count * groups.len() * steps) as isize);
                }
            }
            panel += width;
        }
    }
}
