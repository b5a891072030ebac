//! Depthwise convolution and pooling, where each lane is a channel with a window of its own.
//!
//! A unit is one band of one strip of channels of one image.

use std::marker::PhantomData;
use std::ops::Range;

use gearsmith_core::contraction::{Convolution, Pooling, Statistic, Window};
use gearsmith_core::{Blocking, DType};

use super::band::Bands;
use super::convolution::bias;
use super::multiply::Panels;
use super::output::Output;
use super::plane::Plane;
use super::routine::{Routine, with_storage};
use super::transfer::Scale;
use super::{BUFFERS, Buffers, Call, Family, chunks};
use crate::simd::{Fold, LANES, Simd, Storage, Vector};

pub(super) struct PerChannel<'a> {
    call: &'a Call<'a>,
    bands: Bands,
    output: Output<'a>,
    /// `None` is a convolution.
    statistic: Option<Statistic>,
    channels: usize,
}

impl<'a> PerChannel<'a> {
    pub fn depthwise(call: &'a Call<'a>, convolution: &Convolution) -> Self {
        let w = call.inputs[1].spec.shape();
        Self::new(call, &convolution.window, [w[2], w[3]], None)
    }

    pub fn pooling(call: &'a Call<'a>, pooling: &Pooling) -> Self {
        Self::new(call, &pooling.window, pooling.kernel, Some(pooling.statistic))
    }

    fn new(call: &'a Call<'a>, window: &Window, kernel: [usize; 2], statistic: Option<Statistic>) -> Self {
        let bands = Bands::new(call, window, kernel, call.blocking.panels as usize * LANES, 1);
        let (output, channels) =
            (Output::new(call, Some(bands.channel_dim())), window.image(call.output.spec.shape())[1]);
        Self { call, bands, output, statistic, channels }
    }

    fn strips(&self) -> usize {
        self.channels.div_ceil(self.bands.pitch)
    }

    /// The output lines that are finished together.
    fn some_lines(&self) -> usize {
        (Blocking::MOST_ROWS / self.bands.output[1]).clamp(1, self.bands.most_lines())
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

    unsafe fn divide(&self, lines: Range<usize>, sums: Plane, channels: usize, factors: *mut f32) {
        let width = self.bands.output[1];
        // SAFETY: there is a buffer of this size, and `sums` has a row for each pixel.
        let factors = unsafe { std::slice::from_raw_parts_mut(factors, width) };
        let mut known = None;
        for (index, line) in lines.enumerate() {
            let down = self.counted(0, line);
            if known.replace(down) != Some(down) {
                (0..width).for_each(|x| factors[x] = 1.0 / (down * self.counted(1, x)) as f32);
            }
            unsafe { Scale { rows: sums.at(index * width, 0), columns: channels, factors }.call(self.call.isa) };
        }
    }
}

impl Family for PerChannel<'_> {
    fn units(&self) -> usize {
        self.bands.images * self.strips() * self.bands.count
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let Bands { pitch, output: [_, width], .. } = self.bands;
        [self.bands.floats(), self.some_lines() * width * pitch, pitch, self.output.spare(), width, 0]
    }

    unsafe fn run(&self, units: Range<usize>, [band, block, biases, spare, factors, _]: Buffers) {
        let (bands, isa) = (&self.bands, self.call.isa);
        let fold = if self.statistic == Some(Statistic::Max) { Fold::Max } else { Fold::Sum };
        // SAFETY: a unit lies inside the operands, and the buffers have room for one.
        units.for_each(|unit| unsafe {
            let (all, strip) = (bands.lines(unit % bands.count), unit / bands.count);
            let (image, first) = (strip / self.strips(), strip % self.strips() * bands.pitch);
            let channels = first..self.channels.min(first + bands.pitch);
            bands.stage(image, &all, channels.clone(), fold.identity(), band);
            let bias = bias(self.call, channels.clone(), biases);
            let weights = self.call.inputs.get(1).map_or(Panels::packed(band.cast(), DType::F32, 0), |w| {
                Panels::packed(w.start, w.spec.dtype(), bands.kernel[0] * bands.kernel[1]).at(0, first / LANES)
            });
            for lines in chunks(all.clone(), self.some_lines()) {
                let rows = bands.rows(image, &lines);
                let direct = self.output.direct(&rows, &channels);
                let sums = direct.unwrap_or(Plane::floats(block, bands.pitch));
                let start = band.add((lines.start - all.start) * bands.window.strides[0] * bands.width * bands.pitch);
                let panels = channels.len().div_ceil(LANES);
                let windows = Windows { bands, start, lines: lines.len(), panels, weights, bias, sums };
                match self.statistic {
                    None => with_storage!(weights.dtype, T => Slide::<Weighted<T>>(windows, PhantomData).call(isa)),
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

/// What a window makes of its pixels.
trait Taps {
    const FOLD: Fold = Fold::Sum;
    const IS_WEIGHTED: bool = false;
    type Weight: Storage;
}

struct Weighted<T>(PhantomData<T>);
struct Greatest;
struct Total;

impl<T: Storage> Taps for Weighted<T> {
    const IS_WEIGHTED: bool = true;
    type Weight = T;
}

impl Taps for Greatest {
    const FOLD: Fold = Fold::Max;
    type Weight = f32;
}

impl Taps for Total {
    type Weight = f32;
}

/// Some lines of outputs, whose first window is at `start` in a staged band.
#[derive(Clone, Copy)]
struct Windows<'a> {
    bands: &'a Bands,
    start: *const f32,
    lines: usize,
    panels: usize,
    weights: Panels,
    bias: Option<Plane>,
    sums: Plane,
}

struct Slide<'a, T>(Windows<'a>, PhantomData<T>);

// SAFETY, throughout: the windows lie in the band, and `sums` has a row for each.
impl<T: Taps> Routine for Slide<'_, T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        // The usual width as a constant, so that the loop over it is unrolled.
        match self.0.bands.kernel[1] {
            3 => unsafe { self.lines(simd, 3) },
            taps => unsafe { self.lines(simd, taps) },
        }
    }
}

impl<T: Taps> Slide<'_, T> {
    /// How many windows go together. Each has a sum for its line and one for the whole, which keeps both short.
    const PIXELS: usize = 4;

    #[inline(always)]
    unsafe fn lines<S: Simd>(&self, simd: S, taps: usize) {
        let (Windows { bands, start, lines, panels, weights, bias, sums }, zero) = (self.0, simd.zero());
        let Bands { window: Window { strides, dilations, .. }, kernel, output: [_, width], pitch, .. } = *bands;
        let (line, identity) = (bands.width * pitch, zero.splat(T::FOLD.identity()));
        let pixels = Self::PIXELS.min(S::ACCUMULATORS / 2);
        for y in 0..lines {
            for panel in 0..panels {
                let first = match bias {
                    Some(bias) => unsafe { zero.load(bias.start.cast::<f32>().add(panel * LANES)) },
                    None => identity,
                };
                let weights = weights.at(0, panel).start.cast::<T::Weight>();
                let from = start.wrapping_add(y * strides[0] * line + panel * LANES);
                let to = sums.at(y * width, panel * LANES).start.cast::<f32>();
                for group in 0..width.div_ceil(pixels) {
                    // Those past the end of the line repeat its last.
                    let (mut xs, mut totals) = ([0; 4], [first; 4]);
                    for (index, x) in xs[..pixels].iter_mut().enumerate() {
                        *x = (group * pixels + index).min(width - 1);
                    }
                    for down in 0..kernel[0] {
                        let mut partial = [identity; 4];
                        for across in 0..taps {
                            let tap = from.wrapping_add(down * dilations[0] * line + across * dilations[1] * pitch);
                            let weight = weights.wrapping_add((down * taps + across) * LANES);
                            for index in 0..pixels {
                                let pixel = unsafe { zero.load(tap.add(xs[index] * strides[1] * pitch)) };
                                partial[index] = match T::IS_WEIGHTED {
                                    true => pixel.mul_add(unsafe { zero.load(weight) }, partial[index]),
                                    false => partial[index].fold(pixel, T::FOLD),
                                };
                            }
                        }
                        for index in 0..pixels {
                            totals[index] = totals[index].fold(partial[index], T::FOLD);
                        }
                    }
                    for index in 0..pixels {
                        unsafe { totals[index].store(to.offset(xs[index] as isize * sums.row)) };
                    }
                }
            }
        }
    }
}
