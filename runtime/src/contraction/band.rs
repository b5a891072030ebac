//! The input of a sliding window, some lines at a time: as `f32` or bytes, padded, and with the channels of a pixel together.
//!
//! Every layout and dtype so becomes one, and no loop over a window meets an edge.

use std::ops::Range;
use std::slice;

use gearsmith_core::contraction::Window;
use gearsmith_core::{DType, Dim};

use super::plane::Plane;
use super::transfer::{Dequantize, Repeat, transfer_each};
use super::{ContractionCall, piece};
use crate::kernel::SimdFn;
use crate::simd::{LANES, Storage};
use crate::tensor::copy;

/// What makes the lines of an image as they are staged, so that the image is never stored.
pub(crate) trait Prologue {
    /// # Safety
    /// The image has these lines, and `to` has room for them.
    unsafe fn write(&self, lines: Lines);
}

/// The first `pixels` of some lines of an image, and where they go.
pub(crate) struct Lines {
    pub image: usize,
    pub first: usize,
    pub step: usize,
    pub count: usize,
    pub pixels: usize,
    /// With a row per pixel; and the elements from each of the lines to the next.
    pub to: Plane,
    pub stride: isize,
}

/// Pairs are for the height, then the width.
pub(super) struct Bands<'a> {
    call: &'a ContractionCall<'a>,
    /// The first line of the first image, with a row per pixel and a column per channel.
    line: Plane,
    image_stride: isize,
    line_stride: isize,
    pub window: Window,
    pub kernel: [usize; 2],
    pub input: [usize; 2],
    pub output: [usize; 2],
    /// Before and after each axis.
    pub pads: [[usize; 2]; 2],
    /// The images and the output lines that are computed.
    pub images: Range<usize>,
    wanted: Range<usize>,
    /// How many bands those make in an image, each of whole tiles of outputs with this side.
    pub count: usize,
    tile: usize,
    /// The pixels of a staged line, and the floats of each.
    pub width: usize,
    pub pitch: usize,
}

impl<'a> Bands<'a> {
    pub fn new(call: &'a ContractionCall<'a>, window: &Window, kernel: [usize; 2], pitch: usize, tile: usize) -> Self {
        let x = &call.inputs[0];
        let [images, _, input @ ..] = window.image(x.spec.shape());
        let [image_stride, column, line_stride, row] = window.image(x.spec.strides());
        let [_, _, output @ ..] = window.image(call.output.spec.shape());
        let mut bands = Self {
            call,
            line: Plane { start: x.start, dtype: x.spec.dtype(), row, column },
            image_stride,
            line_stride,
            window: *window,
            kernel,
            input,
            output,
            pads: [0, 1].map(|axis| window.pads(axis, input[axis], kernel[axis])),
            images: call.part.map_or(0..images, |part| part.image..part.image + 1),
            wanted: call.part.map_or(0..output[0], |part| part.first..part.first + part.count),
            count: call.part.map_or(output[0].div_ceil(call.blocking.lines as usize), |_| 1),
            tile,
            width: 0,
            pitch,
        };
        bands.width = bands.reach(1, output[1]);
        bands
    }

    /// The dim of the output that has the channels.
    pub fn channel_dim(&self) -> usize {
        self.window.image(&[0, 1, 2, 3])[1]
    }

    /// The padded pixels that so many outputs read along an axis.
    pub fn reach(&self, axis: usize, outputs: usize) -> usize {
        let last = (outputs.next_multiple_of(self.tile) - 1).saturating_mul(self.window.strides[axis]);
        last.saturating_add(self.window.span(axis, self.kernel[axis]))
    }

    /// The output lines of a band.
    pub fn lines(&self, band: usize) -> Range<usize> {
        let (tiles, Range { start, end }) =
            (piece(self.wanted.len().div_ceil(self.tile), self.count, band), &self.wanted);
        start + tiles.start * self.tile..*end.min(&(start + tiles.end * self.tile))
    }

    pub fn most_lines(&self) -> usize {
        self.wanted.len().div_ceil(self.tile).div_ceil(self.count) * self.tile
    }

    /// The rows of the output that some lines of an image are.
    pub fn rows(&self, image: usize, lines: &Range<usize>) -> Range<usize> {
        let row = |line: usize| (image * self.output[0] + line) * self.output[1];
        row(lines.start)..row(lines.end)
    }

    /// The elements that some output lines read.
    pub fn staged(&self, lines: usize) -> usize {
        Dim::product(&[self.reach(0, lines), self.width, self.pitch])
    }

    /// The elements of a staged band. A register may be loaded from any channel of its last pixel.
    pub fn floats(&self) -> usize {
        self.staged(self.most_lines()).saturating_add(LANES)
    }

    /// Some channels of an input line, with a row per pixel; and the stride between lines.
    pub fn source(&self, image: usize, line: usize, channel: usize) -> (Plane, isize) {
        let offset = image as isize * self.image_stride + line as isize * self.line_stride;
        (self.line.offset(offset).at(0, channel), self.line_stride)
    }

    /// The pixels of a staged line that are not padding.
    fn inside(&self) -> Range<usize> {
        let left = self.pads[1][0].min(self.width);
        left..self.width.min(left + self.input[1])
    }

    /// Fills the padding at the sides, which stays from band to band.
    ///
    /// # Safety
    /// `to` has [`Bands::floats`].
    pub unsafe fn frame<T: Storage>(&self, fill: T, to: *mut T) {
        // SAFETY: `to` is this thread's buffer of `floats()` floats.
        let (inside, band) = (self.inside(), unsafe { slice::from_raw_parts_mut(to, self.floats()) });
        for line in band.chunks_exact_mut((self.width * self.pitch).max(1)).take_while(|_| inside.len() < self.width) {
            line[..inside.start * self.pitch].fill(fill);
            line[inside.end * self.pitch..].fill(fill);
        }
    }

    /// Stages what some output lines read, with `fill` above and below the image.
    ///
    /// # Safety
    /// The image has these channels, a pixel has room for them, and `to` has been framed.
    pub unsafe fn stage<T: Storage>(
        &self,
        image: usize,
        lines: &Range<usize>,
        channels: Range<usize>,
        fill: T,
        to: *mut T,
    ) {
        let (stride, count, line) = (self.window.strides[0], self.reach(0, lines.len()), self.width * self.pitch);
        let (top, pad, inside) = (lines.start * stride, self.pads[0][0], self.inside());
        let [first, end] = [pad, pad + self.input[0]].map(|edge| edge.saturating_sub(top).min(count));
        // SAFETY: `to` is this thread's buffer, and a band has at most `floats()` floats.
        let band = unsafe { slice::from_raw_parts_mut(to, count * line) };
        band[..first * line].fill(fill);
        band[end * line..].fill(fill);

        // A window of one line skips those between its strides, unless the band is rounded as a whole.
        let is_rounded = self.call.stripes.is_some() && !self.call.has_bytes();
        let step = if self.kernel[0] == 1 && !is_rounded { stride } else { 1 };
        let first = first.next_multiple_of(step);
        let first_line = (top + first).saturating_sub(pad);
        let from = self.source(image, first_line, channels.start).0;
        let to = Plane { dtype: T::DTYPE, ..Plane::floats(to.wrapping_add(first * line).cast(), self.pitch) };
        let (to, block) = (to.at(inside.start, 0), [inside.len(), channels.len()]);
        let count = end.saturating_sub(first).div_ceil(step);
        let repeat = Repeat { count, from: self.line_stride.wrapping_mul(step as isize), to: (line * step) as isize };
        // SAFETY: these lines and columns are inside the image, and their places are inside the band.
        unsafe {
            if let Some(prologue) = self.call.prologue {
                let (pixels, stride) = (inside.len(), repeat.to);
                return prologue.write(Lines { image, first: first_line, step, count, pixels, to, stride });
            }
            match self.call.spacing() {
                None => transfer_each(self.call.isa, from, to, block, repeat),
                Some(_) if T::DTYPE == DType::U8 => {
                    let [read, written] = [[repeat.from, from.row, from.column], [repeat.to, to.row, to.column]];
                    copy(&[count, block[0], block[1]], 1, (from.start, &read), (to.start, &written));
                }
                Some(spacing) => Dequantize { from, to, block, repeat, spacing }.call(self.call.isa),
            }
        }
    }
}
