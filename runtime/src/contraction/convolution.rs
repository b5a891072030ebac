//! Convolution as a product with a row per output pixel, whose terms are read from a band where they lie.
//!
//! A unit is one strip of filters over one band of one group of one image.

use std::ops::Range;

use gearsmith_core::Blocking;
use gearsmith_core::contraction::{Convolution, Path, Stripes};

use super::band::Bands;
use super::integer::{self, Integers, Rounding, Spacing, Stored};
use super::multiply::{Left, Panels};
use super::output::{Output, STRIP, Tensors, block_for};
use super::paired::Scaled;
use super::plane::{Matrix, Plane};
use super::sum::{Right, Sum};
use super::tile::{Loop, Strided};
use super::units::Units;
use super::winograd::Winograd;
use super::{BUFFERS, Buffers, ContractionCall, Family, piece, strip};
use crate::simd::LANES;

pub(super) struct Convolver<'a> {
    call: &'a ContractionCall<'a>,
    bands: Bands<'a>,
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
    /// The first of their panels.
    panel: usize,
}

/// The pixels that a band's windows read.
#[derive(Clone, Copy)]
struct Pixels {
    floats: *const f32,
    /// The same as bytes, if they meet the weights so.
    bytes: Option<(*const u8, Spacing)>,
    /// The elements between lines, and between pixels.
    strides: [isize; 2],
    /// Whether an earlier strip has met them.
    are_known: bool,
}

/// Reads some elements of a convolution's bias, if it has one, into a row that repeats.
///
/// # Safety
/// It has these elements, and `to` has room for their panels.
pub(super) unsafe fn bias(call: &ContractionCall<'_>, filters: Range<usize>, to: *mut f32) -> Option<Plane> {
    let (bias, to) = (call.inputs.get(2)?, Plane::floats(to, 0));
    // SAFETY: `filters` lies within the bias, and `to` has a float for each.
    unsafe { Matrix::new(bias, [], bias.spec.strides()[0]).read_addend(call.isa, 0..1, filters, to) };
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

    fn depth(&self) -> usize {
        self.channels * self.bands.kernel[0] * self.bands.kernel[1]
    }

    fn unit(&self, index: usize) -> Unit {
        let (filters, band) = (strip(self.filters, self.strips, index % self.strips), index / self.strips);
        let (band, group) = (band % self.bands.count, band / self.bands.count);
        let (image, group) = (self.bands.images.start + group / self.groups, group % self.groups);
        let first = group * self.filters;
        Unit {
            image,
            channels: group * self.channels..(group + 1) * self.channels,
            lines: self.bands.lines(band),
            filters: first + filters.start..first + filters.end,
            panel: group * self.filters.div_ceil(LANES) + filters.start / LANES,
        }
    }

    fn weights(&self, unit: &Unit) -> Panels {
        let w = &self.call.inputs[1];
        Panels::packed(w.start, w.spec.dtype(), self.depth()).at(0, unit.panel)
    }

    // SAFETY, throughout: a unit's channels and lines lie in its image, and the buffers are this thread's. The band
    // among them is framed.
    unsafe fn pixels(&self, Unit { image, channels, lines, .. }: &Unit, [band, .., bytes, _, _, _]: Buffers) -> Pixels {
        let (&Bands { width, pitch, window, .. }, call) = (&self.bands, self.call);
        let (source, line) = self.bands.source(*image, lines.start * window.strides[0], channels.start);
        let is_ready = call.blocking.path == Path::Pointwise && source.column == 1 && call.prologue.is_none();
        let (own, strides) = ([line, source.row], [(width * pitch) as isize, pitch as isize]);
        if let Some(spacing) = unsafe { call.spacing() } {
            if is_ready && call.stripes.is_some_and(|stripes| stripes.run == stripes.padded) {
                return Pixels { floats: band, bytes: Some((source.start, spacing)), strides: own, are_known: false };
            }
            unsafe { self.bands.stage(*image, lines, channels.clone(), -spacing.minus_zero as u8, bytes.cast()) };
            return Pixels { floats: band, bytes: Some((bytes.cast(), spacing)), strides, are_known: false };
        }
        let format = call.stripes.map(|stripes| stripes.format).filter(|format| format.rounds);
        if is_ready && source.is_floats() && format.is_none() {
            return Pixels { floats: source.start.cast(), bytes: None, strides: own, are_known: false };
        }
        unsafe { self.bands.stage(*image, lines, channels.clone(), 0.0, band) };
        // A window may lie anywhere in the band, so all of that has one spacing.
        let bytes = format.map(|format| {
            let (stripes, mut spacing) = (Stripes::of_rows(format, self.bands.staged(lines.len())), Spacing::default());
            let to = (bytes.cast(), 0);
            let rounding = Rounding { from: band, rows: &[0], stripes, factors: band, to, spacings: &raw mut spacing };
            unsafe { (call.integer_kernels().round)(&rounding, call.isa) };
            (bytes.cast_const().cast(), spacing)
        });
        Pixels { floats: band, bytes, strides, are_known: false }
    }

    unsafe fn direct(
        &self,
        unit: &Unit,
        pixels: Pixels,
        addend: Option<Plane>,
        then: Option<Panels>,
        buffers: Buffers,
    ) {
        let (Pixels { floats: start, bytes, strides: [line, pixel], are_known }, call) = (pixels, self.call);
        let [_, block, _, spare, scaled, widened, spacings, places] = buffers;
        let (Bands { window, kernel, output, .. }, ContractionCall { blocking, .. }) = (&self.bands, *self.call);
        let (down, across) = (window.dilations[0] as isize * line, window.dilations[1] as isize * pixel);
        // Without gaps, a line of the window is one stretch of memory.
        let window_lines = Loop { count: kernel[0], stride: down };
        let (lines, segments, k) = match window.dilations[1] {
            1 => (Loop::ONCE, window_lines, kernel[1] * self.channels),
            _ => (window_lines, Loop { count: kernel[1], stride: across }, self.channels),
        };
        let right = match &call.stripes {
            Some(stripes) => {
                Right::Stored(Stored { tensor: call.inputs[1].start, stripes, first: unit.panel }, widened)
            }
            None => Right::Ready(self.weights(unit)),
        };
        let run = |index: usize| {
            (index / segments.count) as isize * lines.stride + (index % segments.count) as isize * segments.stride
        };
        // SAFETY: the buffer has room for them.
        let places = call.stripes.map_or(&[][..], |stripes| unsafe { integer::places(&stripes, run, places) });
        let all = self.bands.rows(unit.image, &unit.lines);
        let (blocks, mut offsets) = (all.len().div_ceil(blocking.rows as usize), [0; Blocking::MOST_ROWS]);
        let [next_line, next_pixel] = [window.strides[0] as isize * line, window.strides[1] as isize * pixel];
        for index in 0..blocks {
            let within = piece(all.len(), blocks, index);
            let (rows, offsets) = (all.start + within.start..all.start + within.end, &mut offsets[..within.len()]);
            let (mut rest, mut y, mut x) = (&mut *offsets, within.start / output[1], within.start % output[1]);
            while let Some(own @ [_, ..]) = rest.split_off_mut(..rest.len().min(output[1] - x)) {
                let mut next = y as isize * next_line + x as isize * next_pixel;
                own.iter_mut().for_each(|offset| (*offset, next) = (next, next + next_pixel));
                (y, x) = (y + 1, 0);
            }
            let direct = self.output.direct(&rows, &unit.filters);
            let sum = Sum {
                left: Left { start, rows: offsets, segments, k },
                lines,
                right,
                columns: unit.filters.len(),
                depth: if blocking.path == Path::Winograd {
                    3 * self.channels.min(128)
                } else {
                    blocking.depth as usize
                },
                sums: direct.unwrap_or(block_for(block, &unit.filters)),
                addend,
                then: then.filter(|_| index + 1 == blocks).map(Right::Ready),
            };
            // SAFETY: the rows lie in the band or the image, and the sums in this thread's buffer or in this unit's
            // part of the output.
            unsafe {
                if let Some(((start, common), stripes)) = bytes.zip(call.stripes.as_ref()) {
                    let mut integers =
                        Integers { start, rows: offsets, places, spacings: Strided { start: &common, stride: 0 } };
                    integers.space(common, stripes, spacings.cast());
                    (call.integer_kernels().sum)(call, &sum, integers);
                } else if let Some(pairing) = self.call.pairing {
                    let scaled = Scaled::new(scaled, self.depth()).at(within.start);
                    if !are_known {
                        scaled.fill(call.isa, (sum.left, lines), pairing);
                    }
                    pairing.sum(call, &sum, scaled, unit.panel);
                } else {
                    sum.run(call);
                }
                if direct.is_none() {
                    self.output.finish(&[sum.sums], 0, rows, unit.filters.clone(), spare);
                }
            }
        }
    }
}

impl Family for Convolver<'_> {
    fn units(&self) -> usize {
        self.bands.images.len() * self.groups * self.bands.count * self.strips
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let (pixels, winograd) = (self.bands.most_lines() * self.bands.output[1], self.winograd());
        let rows = if winograd.is_some() { pixels } else { pixels.min(self.call.blocking.rows as usize) };
        let (band, [tiles, products]) = (self.bands.floats(), winograd.map_or([0; 2], |winograd| winograd.floats()));
        let Some(stripes) = self.call.stripes else {
            let tiles = self.call.pairing.map_or(tiles, |_| pixels.saturating_mul(Scaled::pitch(self.depth())));
            return [band, rows * STRIP, STRIP, self.output.spare(), tiles, products, 0, 0];
        };
        let (floats, widened) =
            (if self.call.has_bytes() { 0 } else { band }, self.call.blocking.depth as usize * STRIP);
        let (bytes, places) = (band.div_ceil(size_of::<f32>()), integer::floats_for_places(&stripes));
        [floats, rows * STRIP, STRIP, self.output.spare(), bytes, widened, Spacing::floats(rows), places]
    }

    unsafe fn run(&self, units: Units<'_>, buffers: Buffers) {
        let [band, block, biases, spare, tiles, products, ..] = buffers;
        let (winograd, mut staged) = (self.winograd(), None);
        let mut pixels = Pixels { floats: band, bytes: None, strides: [0; 2], are_known: false };
        // SAFETY: a unit lies inside the operands, and the buffers have room for one.
        unsafe {
            match self.call.spacing() {
                Some(spacing) => self.bands.frame(-spacing.minus_zero as u8, tiles.cast()),
                None => self.bands.frame(0.0, band),
            }
        }
        units.for_each(|index| unsafe {
            let unit = self.unit(index);
            if staged.replace(index / self.strips) != Some(index / self.strips) {
                pixels = self.pixels(&unit, buffers);
                winograd.iter().for_each(|winograd| winograd.take(band, unit.lines.len(), tiles));
            }
            let addend = bias(self.call, unit.filters.clone(), biases);
            let then =
                (index + 1 < self.units() && self.call.stripes.is_none()).then(|| self.weights(&self.unit(index + 1)));
            if let Some(winograd) = &winograd {
                let rows = self.bands.rows(unit.image, &unit.lines);
                let (direct, panels) = (self.output.direct(&rows, &unit.filters), unit.filters.len().div_ceil(LANES));
                let sums = direct.unwrap_or(block_for(block, &unit.filters));
                winograd.multiply(tiles, unit.lines.len(), (self.weights(&unit), then), panels, products);
                if winograd.give(products, unit.lines.len(), unit.filters.len(), addend, sums) {
                    if direct.is_none() {
                        self.output.finish(&[sums], 0, rows, unit.filters, spare);
                    }
                    return;
                }
            }
            self.direct(&unit, pixels, addend, then, buffers);
            pixels.are_known = true;
        });
    }
}
