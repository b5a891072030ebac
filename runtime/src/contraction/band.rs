//! The input of a sliding window, some lines at a time: as `f32`, padded, and with the channels of a pixel together.
//!
//! Every layout and dtype so becomes one, and no loop over a window meets an edge.

use std::ops::Range;

use gearsmith_core::Dim;
use gearsmith_core::contraction::Window;

use super::plane::Plane;
use super::transfer::transfer;
use super::{Call, piece};
use crate::Isa;
use crate::simd::LANES;

/// Pairs are for the height, then the width.
pub(super) struct Bands {
    isa: Isa,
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
    pub images: usize,
    /// How many bands an image has, each of whole tiles of outputs with this side.
    pub count: usize,
    tile: usize,
    /// The pixels of a staged line, and the floats of each.
    pub width: usize,
    pub pitch: usize,
}

impl Bands {
    pub fn new(call: &Call<'_>, window: &Window, kernel: [usize; 2], pitch: usize, tile: usize) -> Self {
        let x = &call.inputs[0];
        let [images, _, input @ ..] = window.image(x.spec.shape());
        let [image_stride, column, line_stride, row] = window.image(x.spec.strides());
        let [_, _, output @ ..] = window.image(call.output.spec.shape());
        let mut bands = Self {
            isa: call.isa,
            line: Plane { start: x.start, dtype: x.spec.dtype(), row, column },
            image_stride,
            line_stride,
            window: *window,
            kernel,
            input,
            output,
            pads: [0, 1].map(|axis| window.pads(axis, input[axis], kernel[axis])),
            images,
            count: output[0].div_ceil(call.blocking.lines as usize),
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
    fn reach(&self, axis: usize, outputs: usize) -> usize {
        let last = (outputs.next_multiple_of(self.tile) - 1).saturating_mul(self.window.strides[axis]);
        last.saturating_add(self.window.span(axis, self.kernel[axis]))
    }

    /// The output lines of a band.
    pub fn lines(&self, band: usize) -> Range<usize> {
        let tiles = piece(self.output[0].div_ceil(self.tile), self.count, band);
        tiles.start * self.tile..self.output[0].min(tiles.end * self.tile)
    }

    pub fn most_lines(&self) -> usize {
        self.output[0].div_ceil(self.tile).div_ceil(self.count) * self.tile
    }

    /// The rows of the output that some lines of an image are.
    pub fn rows(&self, image: usize, lines: &Range<usize>) -> Range<usize> {
        let row = |line: usize| (image * self.output[0] + line) * self.output[1];
        row(lines.start)..row(lines.end)
    }

    /// The floats of a staged band. A register may be loaded from any channel of its last pixel.
    pub fn floats(&self) -> usize {
        Dim::product(&[self.reach(0, self.most_lines()), self.width, self.pitch]).saturating_add(LANES)
    }

    /// Some channels of an input line, with a row per pixel; and the stride between lines.
    pub fn source(&self, image: usize, line: usize, channel: usize) -> (Plane, isize) {
        let offset = image as isize * self.image_stride + line as isize * self.line_stride;
        (self.line.offset(offset).at(0, channel), self.line_stride)
    }

    /// Stages what some output lines read, with `fill` for the padding.
    ///
    /// # Safety
    /// The image has these channels, a pixel has room for them, and `to` has [`Bands::floats`].
    pub unsafe fn stage(&self, image: usize, lines: &Range<usize>, channels: Range<usize>, fill: f32, to: *mut f32) {
        let (stride, span) = (self.window.strides[0], self.window.span(0, self.kernel[0]));
        let left = self.pads[1][0].min(self.width);
        let inside = left..self.width.min(left + self.input[1]);
        for index in (0..self.reach(0, lines.len())).filter(|index| index % stride < span) {
            // SAFETY: the caller's promise.
            let staged = unsafe {
                std::slice::from_raw_parts_mut(to.add(index * self.width * self.pitch), self.width * self.pitch)
            };
            let Some(line) =
                (lines.start * stride + index).checked_sub(self.pads[0][0]).filter(|&line| line < self.input[0])
            else {
                staged.fill(fill);
                continue;
            };
            staged[..inside.start * self.pitch].fill(fill);
            staged[inside.end * self.pitch..].fill(fill);
            let (from, to) =
                (self.source(image, line, channels.start).0, Plane::floats(staged.as_mut_ptr(), self.pitch));
            // SAFETY: the caller's promise.
            unsafe { transfer(self.isa, from, to.at(inside.start, 0), inside.len(), channels.len()) };
        }
    }
}
