//! Depthwise convolution and pooling, where each lane is a channel with a window of its own.
//!
//! A unit is one strip of channels of one band of one image. Floats in NHWC are read where they lie.

use std::marker::PhantomData;
use std::ops::Range;

use gearsmith_core::contraction::{Convolution, Pooling, Statistic, Window};
use gearsmith_core::{Blocking, DType, Dim};

use super::band::Bands;
use super::convolution::bias;
use super::multiply::Panels;
use super::output::{Output, Tensors, block_for};
use super::plane::Plane;
use super::slide::{Greatest, Image, Slide, Total, Weighted, Windows};
use super::transfer::{Scale, transfer};
use super::units::Units;
use super::{BUFFERS, Buffers, ContractionCall, Family, chunks};
use crate::kernel::SimdFn;
use crate::simd::{Fold, LANES};

pub(super) struct PerChannel<'a> {
    call: &'a ContractionCall<'a>,
    bands: Bands<'a>,
    output: Output<'a>,
    /// `None` is a convolution.
    statistic: Option<Statistic>,
    channels: usize,
}

impl<'a> PerChannel<'a> {
    pub fn depthwise(call: &'a ContractionCall<'a>, convolution: &Convolution, tensors: &'a mut Tensors) -> Self {
        let w = call.inputs[1].spec.shape();
        Self::new(call, &convolution.window, [w[2], w[3]], None, tensors)
    }

    pub fn pooling(call: &'a ContractionCall<'a>, pooling: &Pooling, tensors: &'a mut Tensors) -> Self {
        Self::new(call, &pooling.window, pooling.kernel, Some(pooling.statistic), tensors)
    }

    fn new(
        call: &'a ContractionCall<'a>,
        window: &Window,
        kernel: [usize; 2],
        statistic: Option<Statistic>,
        tensors: &'a mut Tensors,
    ) -> Self {
        let bands = Bands::new(call, window, kernel, call.blocking.panels as usize * LANES, 1);
        let (output, channels) =
            (Output::new(call, Some(bands.channel_dim()), tensors), window.image(call.output.spec.shape())[1]);
        Self { call, bands, output, statistic, channels }
    }

    fn strips(&self) -> usize {
        self.channels.div_ceil(self.bands.pitch)
    }

    /// The output lines that are finished together.
    fn some_lines(&self) -> usize {
        (Blocking::MOST_ROWS / self.bands.output[1]).clamp(1, self.bands.most_lines())
    }

    /// Those of some channels as floats, if it is a convolution.
    ///
    /// # Safety
    /// It has these channels, and the buffer has room for their panels.
    unsafe fn weights(&self, channels: &Range<usize>, buffer: *mut f32) -> *const f32 {
        let Some(w) = self.call.inputs.get(1).filter(|_| self.statistic.is_none()) else { return buffer };
        let (taps, dtype) = (self.bands.kernel[0] * self.bands.kernel[1], w.spec.dtype());
        let start = Panels::packed(w.start, dtype, taps).at(0, channels.start / LANES).start;
        if dtype == DType::F32 {
            return start.cast();
        }
        let (from, lines) =
            (Plane { dtype, ..Plane::floats(start.cast_mut().cast(), LANES) }, channels.len().div_ceil(LANES) * taps);
        // SAFETY: the packed filters and `buffer` both have a line for each tap of each register of channels.
        unsafe { transfer(self.call.isa, from, Plane::floats(buffer, LANES), lines, LANES) };
        buffer
    }

    /// How many pixels along an axis count towards the mean of an output.
    fn counted(&self, axis: usize, output: usize) -> usize {
        let Bands { window, kernel, input, pads, .. } = &self.bands;
        let ([before, after], start) = (pads[axis], output * window.strides[axis]);
        let counted = match self.statistic {
            Some(Statistic::PaddedMean) => 0..before + input[axis] + after,
            _ => before..before + input[axis],
        };
        let taps_before = |pixel: usize| pixel.saturating_sub(start).div_ceil(window.dilations[axis]).min(kernel[axis]);
        taps_before(counted.end) - taps_before(counted.start)
    }

    /// A product with the reciprocal would be quicker, but may miss a mean that is a whole number.
    unsafe fn divide(&self, lines: Range<usize>, sums: Plane, channels: usize, factors: *mut f32) {
        let width = self.bands.output[1];
        // SAFETY: there is a buffer of this size, and `sums` has a row for each pixel.
        let factors = unsafe { std::slice::from_raw_parts_mut(factors, width) };
        let mut known = None;
        for (index, line) in lines.enumerate() {
            let down = self.counted(0, line);
            if known.replace(down) != Some(down) {
                (0..width).for_each(|x| factors[x] = (down * self.counted(1, x)) as f32);
            }
            unsafe {
                Scale::<true> { rows: sums.at(index * width, 0), columns: channels, factors }.call(self.call.isa)
            };
        }
    }
}

impl Family for PerChannel<'_> {
    fn units(&self) -> usize {
        self.bands.images.len() * self.bands.count * self.strips()
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let Bands { pitch, output: [_, width], kernel, .. } = self.bands;
        let widened = if self.statistic.is_none() { Dim::product(&[kernel[0], kernel[1], pitch]) } else { 0 };
        [self.bands.floats(), self.some_lines() * width * pitch, pitch, self.output.spare(), width, widened, 0, 0]
    }

    unsafe fn run(&self, units: Units<'_>, [band, block, biases, spare, factors, widened, ..]: Buffers) {
        let (bands @ &Bands { ref window, kernel, output: [_, width], pitch, .. }, isa) = (&self.bands, self.call.isa);
        let padding = if self.statistic == Some(Statistic::Max) { Fold::Max } else { Fold::Sum }.identity();
        let is_ready = bands.source(0, 0, 0).0.is_floats();
        // SAFETY, throughout: a unit lies inside the operands, and the buffers have room for one.
        if !is_ready {
            unsafe { bands.frame(padding, band) };
        }
        units.for_each(|unit| unsafe {
            let (first, number) = (unit % self.strips() * pitch, unit / self.strips());
            let (image, all) = (bands.images.start + number / bands.count, bands.lines(number % bands.count));
            let channels = first..self.channels.min(first + pitch);
            // The padding of a staged band is a part of it.
            let (source, [top, left]) = if is_ready {
                let (line, stride) = bands.source(image, 0, first);
                let own = Image { start: line.start.cast(), size: bands.input, strides: [stride, line.row] };
                (own, bands.pads.map(|[before, _]| before))
            } else {
                bands.stage(image, &all, channels.clone(), padding, band);
                let (size, strides) = ([bands.reach(0, all.len()), bands.width], [bands.width * pitch, pitch]);
                (
                    Image { start: band, size, strides: strides.map(|it| it as isize) },
                    [all.start * window.strides[0], 0],
                )
            };
            let (bias, weights) = (bias(self.call, channels.clone(), biases), self.weights(&channels, widened));
            for lines in chunks(all, self.some_lines()) {
                let rows = bands.rows(image, &lines);
                let direct = self.output.direct(&rows, &channels);
                let sums = direct.unwrap_or(block_for(block, &channels));
                let windows = Windows {
                    image: source,
                    window,
                    kernel,
                    origin: [(lines.start * window.strides[0]) as isize - top as isize, -(left as isize)],
                    outputs: [lines.len(), width],
                    channels: channels.len(),
                    weights,
                    bias,
                    sums,
                };
                match self.statistic {
                    None => Slide::<Weighted>(windows, PhantomData).call(isa),
                    Some(Statistic::Max) => Slide::<Greatest>(windows, PhantomData).call(isa),
                    Some(Statistic::Mean | Statistic::PaddedMean) => {
                        Slide::<Total>(windows, PhantomData).call(isa);
                        self.divide(lines, sums, channels.len(), factors);
                    }
                }
                if direct.is_none() {
                    self.output.finish(&[sums], 0, rows, channels.clone(), spare);
                }
            }
        });
    }
}
