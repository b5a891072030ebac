//! Camera bytes as a model's image, some lines at a time.
//!
//! The bytes that a line needs are first picked into rows of their own, so that the arithmetic is the same for every
//! format, crop and stride.

use gearsmith_core::moves::ImageSettings;
use gearsmith_core::{DType, share};

use super::{MoveCall, floats};
use crate::Isa;
use crate::contraction::{self, Lines, Plane, Prologue, each};
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::SimdFn;
use crate::simd::{LANES, Register, Simd, Vector, prefetch_near};
use crate::tensor::Raw;
use crate::threads::Threads;

/// The pixels of a line that are made at once.
const CHUNK: usize = 256;
/// A resize skips lines, which the processor does not foresee. So the bytes of so many lines later are asked for.
const AHEAD: usize = 2;

/// A batch of images, whose settings have been checked.
pub(super) struct Pixels {
    bytes: Raw,
    settings: Raw,
    /// Those of the result.
    size: [usize; 2],
    channels: usize,
    /// The scale and the zero point of a result of bytes.
    rounding: Option<[f32; 2]>,
    isa: Isa,
}

/// The two pixels that a pixel of the result lies between along an axis, and the share of the second.
#[derive(Clone, Copy)]
struct Taps([usize; 2], f32);

/// Rows of the picked bytes: for each of up to four taps, of each channel.
type Picked = [[[u8; CHUNK]; 3]; 4];

impl Pixels {
    /// # Safety
    /// The call's inputs are valid while the result lives.
    pub unsafe fn new(call: &MoveCall<'_>) -> Result<Self> {
        // SAFETY: the call's inputs are valid, and `floats` reads no more elements than one has.
        let number = |position| unsafe { floats(&(call.input)(position)) }.next().unwrap_or_default() as f32;
        let pixels = Self {
            bytes: (call.input)(0),
            settings: (call.input)(1),
            size: [call.sizes[0], call.sizes[1]],
            channels: call.sizes[2],
            rounding: (call.own.reads() > 2).then(|| [2, 3].map(number)),
            isa: call.threads.isa(),
        };
        for image in (0..pixels.bytes.spec.shape()[0]).filter(|_| !call.output.spec.is_empty()) {
            let refusal = |cause| Error::new(ErrorKind::Index, format_args!("image {image}: {cause}"));
            pixels.settings(image).map_err(refusal)?;
        }
        Ok(pixels)
    }

    /// `None` for a row of zeros, which stands for no image.
    fn settings(&self, image: usize) -> Result<Option<ImageSettings>, String> {
        let (&[rows, _], &[row, step]) = (self.settings.spec.shape(), self.settings.spec.strides()) else {
            unreachable!("inference refuses any other rank")
        };
        let first = self.settings.start.wrapping_offset(image.min(rows - 1) as isize * row);
        // SAFETY: the settings have this row, of so many bytes.
        let bytes = std::array::from_fn(|at| unsafe { *first.offset(at as isize * step) });
        let fitted = || ImageSettings::from_bytes(&bytes)?.fitted(&self.bytes.spec.shape()[1..], self.size);
        (bytes != [0; ImageSettings::BYTES]).then(fitted).transpose()
    }

    /// # Safety
    /// `output` has the shape that inference gave, may be written, and overlaps no input.
    pub unsafe fn store(&self, output: &Raw, threads: &dyn Threads) {
        const PIXELS_PER_THREAD: usize = 8 << 10;
        let ([height, pixels], images) = (self.size, output.spec.shape()[0]);
        let shared = Shared((self, output));
        threads.split((images * height * pixels / PIXELS_PER_THREAD).clamp(1, height), &|part, parts| {
            let (Shared((this, output)), own) = (&shared, share(height, parts, part));
            let &[between, stride, row, column] = output.spec.strides() else { unreachable!("it is an image") };
            for image in 0..images {
                let to = Plane { start: output.start, dtype: output.spec.dtype(), row, column };
                let to = to.offset(image as isize * between + own.start as isize * stride);
                // SAFETY: these lines lie in the output, and no other part has them.
                unsafe { this.write(Lines { image, first: own.start, step: 1, count: own.len(), pixels, to, stride }) };
            }
        });
    }

    /// Where a line or a pixel of the result comes from. Its centre keeps its place in the crop.
    fn taps(&self, settings: &ImageSettings, axis: usize, place: usize) -> Taps {
        let (inside, [first, count]) = (self.inside(settings, axis), [0, 2].map(|at| settings.crop[at + axis]));
        let (own, whole) = ((place.clamp(inside.start, inside.end - 1) - inside.start) as u32, 2 * inside.len() as u32);
        let centre = ((2 * own + 1) * count).saturating_sub(whole / 2);
        let pair = [0, 1].map(|next| (first + (centre / whole + next).min(count - 1)) as usize);
        Taps(pair, (centre % whole) as f32 / whole as f32)
    }

    /// What is no padding.
    fn inside(&self, settings: &ImageSettings, axis: usize) -> std::ops::Range<usize> {
        settings.padding[axis] as usize..self.size[axis] - settings.padding[2 + axis] as usize
    }

    /// Takes some pixels from a row for each channel to where they belong.
    unsafe fn deliver(&self, planes: &mut [[f32; CHUNK]; 3], count: usize, to: Plane) {
        let Some(rounding) = self.rounding else {
            let from = Plane::floats(planes.as_mut_ptr().cast(), CHUNK).transposed();
            // SAFETY: `to` has room for these pixels.
            return unsafe { contraction::transfer(self.isa, from, to, count, self.channels) };
        };
        debug_assert_eq!(to.dtype, DType::U8);
        let mut bytes = [[0; CHUNK]; 3];
        // SAFETY: both have three rows, and `to` has room for these pixels.
        unsafe {
            Round { planes, rounding, bytes: &raw mut bytes }.call(self.isa);
            for (channel, row) in bytes[..self.channels].iter().enumerate() {
                row[..count].iter().enumerate().for_each(|(pixel, &byte)| *to.at(pixel, channel).start = byte);
            }
        }
    }
}

/// Lets threads share operands that they only read, or write apart.
struct Shared<T>(T);

// SAFETY: each part writes other lines of the output.
unsafe impl<T> Sync for Shared<T> {}

impl Prologue for Pixels {
    unsafe fn write(&self, Lines { image, first, step, count, pixels, to, stride }: Lines) {
        let (settings, mut planes) = (self.settings(image).ok().flatten(), [[0.0; CHUNK]; 3]);
        let (mut picked, mut across, mut columns) = ([[[0; CHUNK]; 3]; 4], [0.0; CHUNK], [[[0; 2]; CHUNK]; 2]);
        for left in (0..pixels).step_by(CHUNK) {
            let (width, source) = (CHUNK.min(pixels - left), settings.map(|it| Source::new(&self.bytes, image, it)));
            for (source, pixel) in source.iter().flat_map(|source| (0..width).map(move |pixel| (source, pixel))) {
                let Taps(pair, share) = self.taps(&source.settings, 1, left + pixel);
                ([columns[0][pixel], columns[1][pixel]], across[pixel]) = (pair.map(|x| source.column(x)), share);
            }
            for index in 0..count {
                if let Some(source @ Source { settings, .. }) = &source {
                    let (line, inside) = (first + index * step, [0, 1].map(|axis| self.inside(settings, axis)));
                    let resizes = [0, 1].iter().any(|&axis| inside[axis].len() != settings.crop[2 + axis] as usize);
                    let [Taps(lines, down), Taps(later, _)] =
                        [line, line + AHEAD * step].map(|line| self.taps(settings, 0, line));
                    // SAFETY: the settings were checked, so every tap lies in the image.
                    unsafe {
                        for (tap, picked) in picked.iter_mut().enumerate().take(if resizes { 4 } else { 1 }) {
                            source.pick(lines[tap / 2], (later[tap / 2], tap % 2), &columns[tap % 2][..width], picked);
                        }
                        let shares = resizes.then_some((&across, down));
                        Mix { settings, picked: &picked, shares, width, planes: &raw mut planes }.call(self.isa);
                    }
                    let [start, end] = [inside[1].start, inside[1].end].map(|it| it.saturating_sub(left).min(width));
                    let start = if inside[0].contains(&line) { start } else { end };
                    for plane in &mut planes {
                        plane[..start].fill(settings.padding_value);
                        plane[end..width].fill(settings.padding_value);
                    }
                }
                // SAFETY: the caller vouches for these pixels of this line.
                unsafe { self.deliver(&mut planes, width, to.offset(index as isize * stride).at(left, 0)) };
            }
        }
    }
}

/// The bytes of one image.
struct Source {
    settings: ImageSettings,
    start: *const u8,
    /// Between lines, between pixels, and between the bytes of one.
    strides: [isize; 3],
}

impl Source {
    fn new(bytes: &Raw, image: usize, settings: ImageSettings) -> Self {
        let (all, pixel) = (bytes.spec.strides(), settings.format.layout().0 as isize);
        let packed = || [settings.size[1] as isize * pixel, pixel, 1].map(|count| count * all[1]);
        let strides = all[1..].try_into().unwrap_or_else(|_| packed());
        Self { settings, start: bytes.start.wrapping_offset(image as isize * all[0]), strides }
    }

    /// Where in their lines the first channel of a pixel lies, and where the others do.
    fn column(&self, x: usize) -> [isize; 2] {
        [x, if self.settings.format.is_yuv() { x & !1 } else { x }].map(|x| x as isize * self.strides[1])
    }

    /// Where each channel of a line begins.
    fn starts(&self, y: usize) -> [*const u8; 3] {
        let (ImageSettings { format, size, .. }, [line, pixel, byte]) = (self.settings, self.strides);
        [0, 1, 2].map(|channel| {
            let (y, step) = if format.is_yuv() && channel > 0 { (size[0] as usize + y / 2, pixel) } else { (y, byte) };
            self.start.wrapping_offset(y as isize * line + format.layout().1[channel] as isize * step)
        })
    }

    /// It also asks for one channel of a later line.
    unsafe fn pick(&self, y: usize, later: (usize, usize), columns: &[[isize; 2]], [a, b, c]: &mut [[u8; CHUNK]; 3]) {
        let (starts, later) = (self.starts(y), self.starts(later.0)[later.1]);
        for (((&[first, others], a), b), c) in columns.iter().zip(a).zip(b).zip(c) {
            prefetch_near(later.wrapping_offset(first));
            // SAFETY: the caller vouches for the line and the columns.
            (*a, *b, *c) = unsafe { (*starts[0].offset(first), *starts[1].offset(others), *starts[2].offset(others)) };
        }
    }
}

/// Converts the colours of each tap, mixes the taps, and normalises.
struct Mix<'a> {
    settings: &'a ImageSettings,
    picked: &'a Picked,
    /// Those of the right taps and of the lower ones, unless there is only one.
    shares: Option<(&'a [f32; CHUNK], f32)>,
    width: usize,
    planes: *mut [[f32; CHUNK]; 3],
}

impl Mix<'_> {
    /// Every sum that is not clamped afterwards has at most 24 bits, so floats give what integers would.
    #[inline(always)]
    unsafe fn colour<R: Register>(&self, zero: R, factors: &[[f32; 5]; 3], tap: usize, at: usize) -> [R; 3] {
        let (mut bytes, mut colour) = ([zero; 3], [zero; 3]);
        // SAFETY: `at` is the start of a register, and each row of `picked` has whole registers.
        each!(i < 3, bytes[i] = unsafe { zero.load(self.picked[tap][i].as_ptr().add(at)) } - zero.splat(factors[i][3]));
        each!(i < 3, {
            let mut sum = zero.splat(factors[i][4]);
            each!(j < 3, sum = bytes[j].mul_add(zero.splat(factors[i][j]), sum));
            colour[i] = sum.floor().within(zero, zero.splat(255.0));
        });
        colour
    }
}

impl SimdFn for Mix<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (ImageSettings { matrix, input_bias, output_bias, mean, scale, .. }, zero) = (*self.settings, simd.zero());
        let mut factors = [[0.0; 5]; 3];
        each!(i < 3, {
            each!(j < 3, factors[i][j] = f32::from(matrix[i][j]) / 256.0);
            (factors[i][3], factors[i][4]) = (input_bias[i].into(), f32::from(output_bias[i]) + 0.5);
        });
        // SAFETY, throughout: every row has `CHUNK` elements, which are whole registers.
        each!(register < self.width.div_ceil(LANES), unsafe {
            let at = register * LANES;
            let mut colour = self.colour(zero, &factors, 0, at);
            if let Some((across, down)) = self.shares {
                let (across, right) = (zero.load(across.as_ptr().add(at)), self.colour(zero, &factors, 1, at));
                each!(i < 3, colour[i] = (right[i] - colour[i]).mul_add(across, colour[i]));
                let (below, right) = (self.colour(zero, &factors, 2, at), self.colour(zero, &factors, 3, at));
                each!(i < 3, {
                    let below = (right[i] - below[i]).mul_add(across, below[i]);
                    colour[i] = (below - colour[i]).mul_add(zero.splat(down), colour[i]);
                });
            }
            each!(i < 3, {
                let to = self.planes.cast::<f32>().add(i * CHUNK + at);
                ((colour[i] - zero.splat(mean[i])) * zero.splat(scale[i])).store(to);
            });
        });
    }
}

/// Rounds as `QuantizeLinear` does.
struct Round<'a> {
    planes: &'a [[f32; CHUNK]; 3],
    rounding: [f32; 2],
    bytes: *mut [[u8; CHUNK]; 3],
}

impl SimdFn for Round<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (zero, [scale, point]) = (simd.zero(), self.rounding);
        // SAFETY: the three planes, and the bytes that they become, have `CHUNK` elements each.
        each!(register < 3 * CHUNK / LANES, unsafe {
            let steps = zero.load(self.planes.as_ptr().cast::<f32>().add(register * LANES)) / zero.splat(scale);
            let byte = (steps.round_ties_even() + zero.splat(point)).within(zero, zero.splat(255.0));
            byte.store(self.bytes.cast::<u8>().add(register * LANES));
        });
    }
}
