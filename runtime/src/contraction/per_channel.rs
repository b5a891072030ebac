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
use super::output::{Output, Tensors};
use super::plane::Plane;
use super::transfer::Scale;
use super::units::Units;
use super::{BUFFERS, Buffers, ContractionCall, Family, chunks};
use crate::kernel::{SimdFn, with_storage};
use crate::simd::{Fold, LANES, Register, Simd, Storage, Vector};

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
        self.bands.images * self.strips() * self.bands.count
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let Bands { pitch, output: [_, width], .. } = self.bands;
        [self.bands.floats(), self.some_lines() * width * pitch, pitch, self.output.spare(), width, 0, 0, 0]
    }

    unsafe fn run(&self, units: Units<'_>, [band, block, biases, spare, factors, ..]: Buffers) {
        let (bands, isa) = (&self.bands, self.call.isa);
        let fold = if self.statistic == Some(Statistic::Max) { Fold::Max } else { Fold::Sum };
        // SAFETY: a unit lies inside the operands, and the buffers have room for one.
        unsafe { bands.frame(fold.identity(), band) };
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
    bands: &'a Bands<'a>,
    start: *const f32,
    lines: usize,
    panels: usize,
    weights: Panels,
    bias: Option<Plane>,
    sums: Plane,
}

struct Slide<'a, T>(Windows<'a>, PhantomData<T>);

impl<T: Taps> SimdFn for Slide<'_, T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Windows { bands, start, lines, panels, weights, bias, sums }, zero) = (self.0, simd.zero());
        let Bands { window: Window { strides, dilations, .. }, kernel, output: [_, width], pitch, .. } = *bands;
        let (down, across) = (strides[0] * bands.width * pitch, strides[1] * pitch);
        let taps = [dilations[0] * bands.width * pitch, dilations[1] * pitch];
        for y in 0..lines {
            for panel in 0..panels {
                // SAFETY: the windows lie in the band, and `sums` has a row for each.
                unsafe {
                    let line = Line::<_, T> {
                        first: match bias {
                            Some(bias) => zero.load(bias.start.cast::<f32>().add(panel * LANES)),
                            None => zero.splat(T::FOLD.identity()),
                        },
                        weights: weights.at(0, panel).start.cast(),
                        from: (start.add(y * down + panel * LANES), across),
                        to: (
                            sums.start.cast::<f32>().offset((y * width) as isize * sums.row).add(panel * LANES),
                            sums.row,
                        ),
                        width,
                        taps,
                    };
                    if kernel == [3, 3] {
                        line.three_by_three()
                    } else {
                        line.any(kernel, (S::ACCUMULATORS / 2).min(4))
                    }
                }
            }
        }
    }
}

/// One panel of one line of outputs. Each line of a window is summed apart, which keeps the sums short.
struct Line<R, T: Taps> {
    first: R,
    weights: *const T::Weight,
    /// The first window and the first output, each with the stride to the next.
    from: (*const f32, usize),
    to: (*mut f32, isize),
    width: usize,
    /// The strides between the taps of a window.
    taps: [usize; 2],
}

// SAFETY, throughout: the line's source, weights and target have the pixels and taps that it counts.
impl<R: Register, T: Taps> Line<R, T> {
    #[inline(always)]
    unsafe fn weight(&self, tap: usize) -> R {
        if T::IS_WEIGHTED { unsafe { self.first.load(self.weights.add(tap * LANES)) } } else { self.first }
    }

    #[inline(always)]
    unsafe fn take(so_far: R, pixel: *const f32, weight: R) -> R {
        let pixel = unsafe { so_far.load(pixel) };
        if T::IS_WEIGHTED { pixel.mul_add(weight, so_far) } else { so_far.fold(pixel, T::FOLD) }
    }

    /// The usual window, whose weights stay in registers.
    #[inline(always)]
    unsafe fn three_by_three(&self) {
        let (mut weights, identity) = ([self.first; 9], self.first.splat(T::FOLD.identity()));
        for (tap, weight) in weights.iter_mut().enumerate() {
            *weight = unsafe { self.weight(tap) };
        }
        for x in 0..self.width {
            let mut lines = [self.first, identity, identity];
            for (tap, &weight) in weights.iter().enumerate() {
                let pixel = self.from.0.wrapping_add(x * self.from.1 + tap / 3 * self.taps[0] + tap % 3 * self.taps[1]);
                lines[tap / 3] = unsafe { Self::take(lines[tap / 3], pixel, weight) };
            }
            let total = lines[0].fold(lines[1], T::FOLD).fold(lines[2], T::FOLD);
            unsafe { total.store(self.to.0.offset(x as isize * self.to.1)) };
        }
    }

    /// Up to four `windows` go together and share each weight. Those past the end of the line repeat its last.
    #[inline(always)]
    unsafe fn any(&self, kernel: [usize; 2], windows: usize) {
        for group in 0..self.width.div_ceil(windows) {
            let (mut xs, mut totals) = ([0; 4], [self.first; 4]);
            for (index, x) in xs[..windows].iter_mut().enumerate() {
                *x = (group * windows + index).min(self.width - 1);
            }
            for down in 0..kernel[0] {
                let mut line = [self.first.splat(T::FOLD.identity()); 4];
                for across in 0..kernel[1] {
                    let tap = self.from.0.wrapping_add(down * self.taps[0] + across * self.taps[1]);
                    let weight = unsafe { self.weight(down * kernel[1] + across) };
                    for index in 0..windows {
                        line[index] = unsafe { Self::take(line[index], tap.add(xs[index] * self.from.1), weight) };
                    }
                }
                for index in 0..windows {
                    totals[index] = totals[index].fold(line[index], T::FOLD);
                }
            }
            for index in 0..windows {
                unsafe { totals[index].store(self.to.0.offset(xs[index] as isize * self.to.1)) };
            }
        }
    }
}
