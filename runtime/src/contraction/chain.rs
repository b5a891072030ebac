//! Convolutions that follow each other, run band by band, so that the images between them never leave the cache.
//!
//! A unit is some lines of the last one's output. Of each image in between a thread holds only the lines that those
//! need. It keeps the lines that its last unit shares with this one, and so computes each once.

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::contraction::Window;
use gearsmith_core::{Contraction, Dim};

use super::output::{Epilogue, Operand};
use super::units::Units;
use super::{BUFFERS, Buffers, ContractionCall, Family, MOST_JOINED, piece, run, scratch};
use crate::Isa;
use crate::tensor::Raw;
use crate::threads::{Task, Threads};

/// The floats of a band of the largest image. A second cache holds three of them beside the weights.
const BAND: usize = 32 << 10;

/// Some lines of one image of an output, which are all that a call is to compute.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub image: usize,
    pub first: usize,
    pub count: usize,
}

/// Its images are NHWC. Those in between have floats without gaps, and only a shape.
pub(super) struct Chain<'a> {
    calls: &'a [ContractionCall<'a>],
    bands: usize,
}

/// The bands of an image of the last output, given the shapes of all outputs. An even number gives two threads equal
/// shares.
pub(crate) fn chain_bands<'a>(outputs: impl Iterator<Item = &'a [usize]>) -> usize {
    let (floats, lines) = outputs.fold((0, 1), |(most, _), shape| (Dim::product(&shape[1..]).max(most), shape[1]));
    floats.div_ceil(BAND).next_multiple_of(2).min(lines).max(1)
}

impl<'a> Chain<'a> {
    pub fn new(calls: &'a [ContractionCall<'a>]) -> Self {
        Self { calls, bands: chain_bands(calls.iter().map(|call| call.output.spec.shape())) }
    }

    fn shape(&self, index: usize) -> &'a [usize] {
        self.calls[index].output.spec.shape()
    }

    /// The floats of a line of a call's output.
    fn line(&self, index: usize) -> usize {
        Dim::product(&self.shape(index)[2..])
    }

    /// A call's window, and the height of its kernel.
    fn window(&self, index: usize) -> (&'a Window, usize) {
        let call = &self.calls[index];
        (call.contraction.window().expect("it is a convolution"), call.inputs[Contraction::PACKED].spec.shape()[2])
    }

    /// For each call, the lines of its output that lead to these of the last.
    fn needed(&self, last: Range<usize>, is_clipped: bool) -> ArrayVec<Range<usize>, MOST_JOINED> {
        let mut all: ArrayVec<_, MOST_JOINED> = self.calls.iter().map(|_| last.clone()).collect();
        for index in (1..all.len()).rev() {
            let ((window, kernel), height, own) = (self.window(index), self.shape(index - 1)[1], &all[index]);
            let pad = if is_clipped { window.pads(0, height, kernel)[0] } else { 0 };
            let end = own.end.saturating_sub(1) * window.strides[0] + window.span(0, kernel);
            let [start, end] = [own.start * window.strides[0], end].map(|line| line.saturating_sub(pad).min(height));
            all[index - 1] = start..end;
        }
        all
    }

    /// Gives `then` a call for a part of one's output. `origins` are where the first line of that image would lie, in
    /// its input and in its output, unless those are the chain's own.
    fn with_part<T>(
        &self,
        index: usize,
        part: Part,
        origins: [*mut f32; 2],
        then: impl FnOnce(&[ContractionCall<'_>]) -> T,
    ) -> T {
        let call = &self.calls[index];
        let held = |index: usize, origin: *mut f32| {
            let first = origin.wrapping_sub(part.image * self.shape(index)[1] * self.line(index));
            Raw::new(self.calls[index + 1].inputs[0].spec, first.cast())
        };
        let (mut inputs, mut output) = (call.inputs.iter().copied().collect::<ArrayVec<_, 3>>(), *call.output);
        let mut epilogue: Epilogue<'_> = call.epilogue.clone();
        if index > 0 {
            inputs[0] = held(index - 1, origins[0]);
        }
        if index + 1 < self.calls.len() {
            match epilogue.operands.last_mut() {
                Some(result) => *result = Operand::Tensor(held(index, origins[1])),
                None => output = held(index, origins[1]),
            }
        }
        then(&[ContractionCall { inputs: &inputs, output: &output, epilogue: &epilogue, part: Some(part), ..*call }])
    }
}

impl Family for Chain<'_> {
    fn units(&self) -> usize {
        self.shape(0)[0] * self.bands
    }

    fn buffers(&self) -> [usize; BUFFERS] {
        let (last, mut floats) = (self.calls.len() - 1, [0; BUFFERS]);
        for (index, lines) in self.needed(0..self.shape(last)[1].div_ceil(self.bands), false).into_iter().enumerate() {
            let part = Part { image: 0, first: 0, count: lines.len() };
            let bytes = self.with_part(index, part, [std::ptr::null_mut(); 2], |calls| scratch(calls, 1));
            floats[0] = floats[0].max(bytes.div_ceil(size_of::<f32>()));
            floats[1 + index] = if index < last { lines.len().saturating_mul(self.line(index)) } else { 0 };
        }
        floats
    }

    unsafe fn run(&self, units: Units<'_>, [scratch, bands @ ..]: Buffers) {
        let (last, alone) = (self.calls.len() - 1, Alone(self.calls[0].isa));
        let mut held: [_; MOST_JOINED] = std::array::from_fn(|_| (usize::MAX, 0..0));
        for unit in units {
            let (image, mut input) = (unit / self.bands, std::ptr::null_mut());
            for (index, lines) in
                self.needed(piece(self.shape(last)[1], self.bands, unit % self.bands), true).into_iter().enumerate()
            {
                let (line, band) = (self.line(index), bands[index]);
                let (of, old) = std::mem::replace(&mut held[index], (image, lines.clone()));
                let kept = if index < last && of == image && old.contains(&lines.start) {
                    old.end.min(lines.end) - lines.start
                } else {
                    0
                };
                if kept > 0 {
                    // SAFETY: the band has the old lines.
                    unsafe { band.copy_from(band.add((lines.start - old.start) * line), kept * line) };
                }
                let part = Part { image, first: lines.start + kept, count: lines.len() - kept };
                let output = band.wrapping_sub(lines.start * line);
                if part.count > 0 {
                    // SAFETY: the bands have the lines that this part reads and writes, and the scratch was sized for
                    // the most lines.
                    self.with_part(index, part, [input, output], |calls| unsafe { run(calls, &alone, scratch.cast()) });
                }
                input = output;
            }
        }
    }
}

/// This thread.
struct Alone(Isa);

impl Threads for Alone {
    fn isa(&self) -> Isa {
        self.0
    }

    fn count(&self) -> usize {
        1
    }

    fn split(&self, _: usize, task: &Task<'_>) {
        task(0, 1);
    }
}
