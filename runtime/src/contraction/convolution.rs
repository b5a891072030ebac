//! Convolution as a product with a row per output pixel, whose terms are read from a band where they lie.
//!
//! A unit is one strip of filters over one band of one group of one image.

use std::ops::Range;

use gearsmith_core::Blocking;
use gearsmith_core::contraction::{Convolution, Path};

use super::band::Bands;
use super::multiply::{Left, Panels};
use super::output::{Output, STRIP, Tensors};
use super::plane::{Matrix, Plane};
use super::sum::{Right, Sum};
use super::tile::Loop;
use super::units::Units;
use super::winograd::Winograd;
use super::{BUFFERS, Buffers, ContractionCall, Family, piece, strip};
use crate::simd::LANES;

pub(super) struct Convolver<'a> {
    call: &'a ContractionCall<'a>,
    bands: Bands,
    output: Output<'a>,
    groups: usize,
    /// Those of one group.
    channels: usize,
    filters: usize,
    strips: usize,
}

struct Unit {
    image: usize,
    channels: Range<usize>,
    lines: Range<usize>,
    filters: Range<usize>,
    weights: Panels,
}

/// The pixels that a band's windows read, and the strides between lines and between pixels.
#[derive(Clone, Copy)]
struct Pixels(*const f32, [isize; 2]);

/// Reads some elements of a convolution's bias, if it has one, into a row that repeats.
///
/// # Safety
/// It has these elements, and `to` has room for them.
pub(super) unsafe fn bias(call: &ContractionCall<'_>, filters: Range<usize>, to: *mut f32) -> Option<Plane> {
    let (bias, to) = (call.inputs.get(2)?, Plane::floats(to, 0));
    // SAFETY: `filters` lies within the bias, and `to` has a float for each.
    unsafe { Matrix::new(bias, [], bias.spec.strides()[0]).read(call.isa, 0..1, filters, to) };
    Some(to)
}

impl<'a> Convolver<'a> {
    pub fn new(call: &'a ContractionCall<'a>, convolution: &Convolution, tensors: &'a mut Tensors) -> Self {
        let (w, groups) = (call.inputs[1].spec.shape(), convolution.groups);
        let tile = if call.blocking.path == Path::Winograd { Blocking::TILE } else { 1 };
        let bands = Bands::new(call, &convolution.window, [w[2], w[3]], w[1], tile);
        let (output, filters) = (Output::new(call, Some(bands.channel_dim()), tensors), w[0] / groups);
        let strips = call.blocking.strips(filters);
        Self { call, bands, output, groups, channels: w[1], filters, strips }
    }

    fn winograd(&self) -> Option<Winograd<'_>> {
        (self.call.blocking.path == Path::Winograd).then_some(Winograd { call: self.call, bands: &self.bands })
    }

    fn unit(&self, index: usize) -> Unit {
        let (filters, band) = (strip(self.filters, self.strips, index % self.strips), index / self.strips);
        let (band, group) = (band % self.bands.count, band / self.bands.count);
        let (image, group) = (group / self.groups, group % self.groups);
        let w = &self.call.inputs[1];
        let (first, depth) = (group * self.filters, self.channels * self.bands.kernel[0] * self.bands.kernel[1]);
        let panel = group * self.filters.div_ceil(LANES) + filters.start / LANES;
        Unit {
            image,
            channels: group * self.channels..(group + 1) * self.channels,
            lines: self.bands.lines(band),
            filters: first + filters.start..first + filters.end,
            weights: Panels::packed(w.start, w.spec.dtype(), depth).at(0, panel),
        }
    }

    unsafe fn pixels(&self, Unit { image, channels, lines, .. }: &Unit, buffer: *mut f32) -> Pixels {
        let Bands { width, pitch, window, .. } = self.bands;
        if self.call.blocking.path == Path::Pointwise {
            let (source, line) = self.bands.source(*image, lines.start * window.strides[0], channels.start);
            if source.is_floats() {
                return Pixels(source.start.cast(), [line, source.row]);
            }
        }
        // SAFETY: a unit's channels and lines lie in its image, and `buffer` is this thread's framed band.
        unsafe { self.bands.stage(*image, lines, channels.clone(), 0.0, buffer) };
        Pixels(buffer, [(width * pitch) as isize, pitch as isize])
    }

    unsafe fn direct(
        &self,
        unit: &Unit,
        pixels: Pixels,
        addend: Option<Plane>,
        then: Option<Panels>,
        buffers: Buffers,
    ) {
        let (Pixels(start, [line, pixel]), [_, block, _, spare, ..]) = (pixels, buffers);
        let (Bands { window, kernel, output, .. }, ContractionCall { blocking, .. }) = (&self.bands, *self.call);
        let (down, across) = (window.dilations[0] as isize * line, window.dilations[1] as isize * pixel);
        // Without gaps, a line of the window is one stretch of memory.
        let window_lines = Loop { count: kernel[0], stride: down };
        let (lines, segments, k) = match window.dilations[1] {
            1 => (Loop::ONCE, window_lines, kernel[1] * self.channels),
            _ => (window_lines, Loop { count: kernel[1], stride: across }, self.channels),
        };
        let all = self.bands.rows(unit.image, &unit.lines);
        let (blocks, mut offsets) = (all.len().div_ceil(blocking.rows as usize), [0; Blocking::MOST_ROWS]);
        let (mut y, mut x) = (0, 0);
        for index in 0..blocks {
            let within = piece(all.len(), blocks, index);
            let (rows, offsets) = (all.start + within.start..all.start + within.end, &mut offsets[..within.len()]);
            for offset in offsets.iter_mut() {
                *offset = (y * window.strides[0]) as isize * line + (x * window.strides[1]) as isize * pixel;
                (y, x) = if x + 1 < output[1] { (y, x + 1) } else { (y + 1, 0) };
            }
            let direct = self.output.direct(&rows, &unit.filters);
            let sum = Sum {
                left: Left { start, rows: offsets, segments, k },
                lines,
                right: Right::Ready(unit.weights),
                columns: unit.filters.len(),
                depth: if blocking.path == Path::Winograd {
                    3 * self.channels.min(128)
                } else {
                    blocking.depth as usize
                },
                sums: direct.unwrap_or(Plane::floats(block, STRIP)),
                addend,
                then: then.filter(|_| index + 1 == blocks).map(Right::Ready),
            };
            // SAFETY: the rows lie in the band or the image, and the sums in this thread's buffer or in this unit's
            // part of the output.
            unsafe {
                sum.run(self.call);
                if direct.is_none() {
                    self.output.finish(&[sum.sums], 0, rows, unit.filters.clone(), spare);
                }
            }
        }
    }
}

impl Family for Convolver<'_> {
    fn units(&self) -> usize {
        self.bands.images * self.groups * self.bands.count * self.strips
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let (pixels, winograd) = (self.bands.most_lines() * self.bands.output[1], self.winograd());
        let rows = if winograd.is_some() { pixels } else { pixels.min(self.call.blocking.rows as usize) };
        let [tiles, products] = winograd.map_or([0; 2], |winograd| winograd.floats());
        [self.bands.floats(), rows * STRIP, STRIP, self.output.spare(), tiles, products]
    }

    unsafe fn run(&self, units: Units<'_>, buffers: Buffers) {
        let [band, block, biases, spare, tiles, products] = buffers;
        let (winograd, mut pixels, mut staged) = (self.winograd(), Pixels(band, [0; 2]), None);
        // SAFETY: a unit lies inside the operands, and the buffers have room for one.
        unsafe { self.bands.frame(0.0, band) };
        units.for_each(|index| unsafe {
            let unit = self.unit(index);
            if staged.replace(index / self.strips) != Some(index / self.strips) {
                pixels = self.pixels(&unit, band);
                winograd.iter().for_each(|winograd| winograd.take(band, unit.lines.len(), tiles));
            }
            let addend = bias(self.call, unit.filters.clone(), biases);
            let then = (index + 1 < self.units()).then(|| self.unit(index + 1).weights);
            if let Some(winograd) = &winograd {
                let rows = self.bands.rows(unit.image, &unit.lines);
                let (direct, panels) = (self.output.direct(&rows, &unit.filters), unit.filters.len().div_ceil(LANES));
                let sums = direct.unwrap_or(Plane::floats(block, STRIP));
                winograd.multiply(tiles, unit.lines.len(), (unit.weights, then), panels, products);
                if winograd.give(products, unit.lines.len(), unit.filters.len(), addend, sums) {
                    if direct.is_none() {
                        self.output.finish(&[sums], 0, rows, unit.filters, spare);
                    }
                    return;
                }
            }
            self.direct(&unit, pixels, addend, then, buffers);
        });
    }
}
