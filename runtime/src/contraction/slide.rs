//! The loops of a window that slides over an image, where each lane is a channel.

use std::marker::PhantomData;

use gearsmith_core::contraction::Window;

use super::plane::Plane;
use super::tile::each;
use crate::kernel::SimdFn;
use crate::simd::{Fold, LANES, Primitives, Register, Simd, Vector};

/// What a window makes of its pixels.
pub(super) trait Taps {
    const FOLD: Fold = Fold::Sum;
    const IS_WEIGHTED: bool = false;
    /// What lies outside the image.
    const PADDING: &[f32; LANES] = &[Self::FOLD.identity(); LANES];
}

pub(super) struct Weighted;
pub(super) struct Greatest;
pub(super) struct Total;

impl Taps for Weighted {
    const IS_WEIGHTED: bool = true;
}

impl Taps for Greatest {
    const FOLD: Fold = Fold::Max;
}

impl Taps for Total {}

/// An image whose channels are neighbours. Pairs are for the height, then the width.
#[derive(Clone, Copy)]
pub(super) struct Image {
    pub start: *const f32,
    pub size: [usize; 2],
    pub strides: [isize; 2],
}

/// Some lines of outputs.
#[derive(Clone, Copy)]
pub(super) struct Windows<'a> {
    pub image: Image,
    pub window: &'a Window,
    pub kernel: [usize; 2],
    /// Where the first window begins, which may be outside the image.
    pub origin: [isize; 2],
    pub outputs: [usize; 2],
    pub channels: usize,
    /// For each panel, a line for each tap.
    pub weights: *const f32,
    pub bias: Option<Plane>,
    /// With whole panels for each pixel.
    pub sums: Plane,
}

pub(super) struct Slide<'a, T>(pub Windows<'a>, pub PhantomData<T>);

/// The most outputs of a line that go together.
const TOGETHER: usize = 8;

// SAFETY, throughout: a pixel is read only if it lies in the image, and `sums` has a row for each output.
impl<T: Taps> SimdFn for Slide<'_, T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let Windows { window, kernel: [height, width], .. } = self.0;
        // A larger window is summed line by line, which keeps the sums short. Plain Rust has only that loop.
        let is_usual = height <= 7 && window.dilations[1] == 1 && S::Register::FUSED;
        unsafe {
            match (width, window.strides[1]) {
                (3, 1) if is_usual => self.lines::<S, 3, 1>(simd),
                (3, 2) if is_usual => self.lines::<S, 3, 2>(simd),
                (5, 1) if T::IS_WEIGHTED && is_usual => self.lines::<S, 5, 1>(simd),
                (5, 2) if T::IS_WEIGHTED && is_usual => self.lines::<S, 5, 2>(simd),
                (7, 1) if T::IS_WEIGHTED && is_usual => self.lines::<S, 7, 1>(simd),
                _ => self.lines::<S, 0, 0>(simd),
            }
        }
    }
}

/// One panel of one line of the image, from the first pixel of a window on.
struct Line<R> {
    zero: R,
    start: *const f32,
    stride: isize,
    first: isize,
    /// 0 above and below the image.
    width: usize,
    channels: usize,
    weights: *const f32,
}

impl<T: Taps> Slide<'_, T> {
    /// A `WIDTH` of 0 stands for any window.
    #[inline(always)]
    unsafe fn lines<S: Simd, const WIDTH: usize, const STRIDE: usize>(&self, simd: S) {
        let Windows { image, window, kernel, origin, outputs, channels, weights, bias, sums } = self.0;
        let (zero, together) = (simd.zero(), const { Self::together(S::ACCUMULATORS, WIDTH) });
        each!(y < outputs[0], {
            each!(group < outputs[1].div_ceil(together), {
                let x = group * together;
                each!(panel < channels.div_ceil(LANES), unsafe {
                    let mut totals = [Line::<_>::initial::<T>(zero, bias, panel); TOGETHER];
                    each!(down < kernel[0], {
                        let at = origin[0] + (y * window.strides[0] + down * window.dilations[0]) as isize;
                        let line = Line {
                            zero,
                            start: image
                                .start
                                .wrapping_offset(at.wrapping_mul(image.strides[0]))
                                .wrapping_add(panel * LANES),
                            stride: image.strides[1],
                            first: origin[1] + (x * window.strides[1]) as isize,
                            width: if (at as usize) < image.size[0] { image.size[1] } else { 0 },
                            channels: LANES.min(channels - panel * LANES),
                            weights: weights.wrapping_add((panel * kernel[0] + down) * kernel[1] * LANES),
                        };
                        match WIDTH {
                            0 => line.add_any::<T>(&mut totals, together, window, kernel[1]),
                            _ if line.holds((together - 1) * STRIDE + WIDTH) => {
                                line.add::<T, WIDTH, STRIDE, true>(&mut totals, together)
                            }
                            _ => line.add::<T, WIDTH, STRIDE, false>(&mut totals, together),
                        }
                    });
                    let to =
                        sums.start.cast::<f32>().offset((y * outputs[1] + x) as isize * sums.row).add(panel * LANES);
                    each!(
                        index < together,
                        if x + index < outputs[1] {
                            totals[index].store(to.offset(index as isize * sums.row));
                        }
                    );
                });
            });
        });
    }

    const fn together(accumulators: usize, width: usize) -> usize {
        match accumulators {
            TOGETHER.. => TOGETHER,
            _ if width > 0 => 4,
            _ => 3,
        }
    }
}

impl<R: Register> Line<R> {
    #[inline(always)]
    unsafe fn initial<T: Taps>(zero: R, bias: Option<Plane>, panel: usize) -> R {
        match bias {
            Some(bias) => unsafe { zero.load(bias.start.cast::<f32>().add(panel * LANES)) },
            None => zero.splat(T::FOLD.identity()),
        }
    }

    /// Whether so many pixels lie inside the image, and have whole registers.
    #[inline(always)]
    fn holds(&self, count: usize) -> bool {
        self.first >= 0 && self.first as usize + count <= self.width && self.channels == LANES
    }

    #[inline(always)]
    unsafe fn pixel<T: Taps, const HELD: bool>(&self, index: usize) -> R {
        let at = self.first.wrapping_add_unsigned(index);
        let inside = self.start.wrapping_offset(at.wrapping_mul(self.stride));
        if HELD {
            return unsafe { self.zero.load(inside) };
        }
        let from = std::hint::select_unpredictable((at as usize) < self.width, inside, T::PADDING.as_ptr());
        unsafe { self.zero.load_short(from, self.channels) }
    }

    #[inline(always)]
    unsafe fn take<T: Taps>(&self, so_far: R, pixel: R, tap: usize) -> R {
        match T::IS_WEIGHTED {
            true => pixel.mul_add(unsafe { self.zero.load(self.weights.add(tap * LANES)) }, so_far),
            false => so_far.fold(pixel, T::FOLD),
        }
    }

    /// Each pixel is read once, for all windows that hold it.
    #[inline(always)]
    unsafe fn add<T: Taps, const WIDTH: usize, const STRIDE: usize, const HELD: bool>(
        &self,
        totals: &mut [R; TOGETHER],
        count: usize,
    ) {
        macro_rules! pixels {
            ($($index:literal)*) => {$(
                if $index < (count - 1) * STRIDE + WIDTH {
                    let pixel = unsafe { self.pixel::<T, HELD>($index) };
                    each!(output < count, {
                        let tap = usize::wrapping_sub($index, output * STRIDE);
                        if tap < WIDTH {
                            totals[output] = unsafe { self.take::<T>(totals[output], pixel, tap) };
                        }
                    });
                }
            )*};
        }
        const { assert!((TOGETHER - 1) * STRIDE + WIDTH <= 19) };
        pixels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
    }

    #[inline(always)]
    unsafe fn add_any<T: Taps>(&self, totals: &mut [R; TOGETHER], count: usize, window: &Window, taps: usize) {
        let mut line = [self.zero.splat(T::FOLD.identity()); TOGETHER];
        each!(tap < taps, {
            each!(output < count, unsafe {
                let pixel = self.pixel::<T, false>(output * window.strides[1] + tap * window.dilations[1]);
                line[output] = self.take::<T>(line[output], pixel, tap);
            });
        });
        each!(output < count, totals[output] = totals[output].fold(line[output], T::FOLD));
    }
}
