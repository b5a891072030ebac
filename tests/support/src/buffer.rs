//! Operands laid out among guard values.

use std::ops::Range;

use gearsmith::{DType, Device, Tensor, TensorSpec, View, ViewMut, bf16, f16};

use crate::tensors::{offsets, strides_in_order};

/// Elements before and after a tensor: several vectors, and a whole number of cache lines.
const MARGIN: usize = 128;
/// As any float this is NaN, which spreads to the result if it is read.
const AROUND_INPUTS: u8 = 0xFF;
/// As any float this is huge, so that it is no right answer and no function of the other guard.
const AROUND_OUTPUTS: u8 = 0x7B;

/// How a tensor lies in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Contiguous, from the start of a cache line.
    Aligned,
    /// Contiguous, from this many elements into a cache line.
    Shifted(usize),
    /// A slice of longer rows, each of which starts a cache line.
    Padded,
    /// Column-major.
    Transposed,
    /// Every stride negative.
    Reversed,
    /// Every other element.
    Spread,
    Strides(Vec<isize>),
}

impl Layout {
    pub const STRIDED: [Self; 4] = [Self::Padded, Self::Transposed, Self::Reversed, Self::Spread];

    fn strides(&self, shape: &[usize]) -> Vec<isize> {
        let dims = 0..shape.len();
        let scaled = |factor| strides_in_order(shape, dims.clone()).iter().map(|stride| stride * factor).collect();
        match (self, shape) {
            (Self::Padded, [outer @ .., width]) => {
                strides_in_order(&[outer, &[(width + 1).next_multiple_of(32)]].concat(), dims)
            }
            (Self::Aligned | Self::Shifted(_) | Self::Padded, _) => scaled(1),
            (Self::Transposed, _) => strides_in_order(shape, dims.rev()),
            (Self::Reversed, _) => scaled(-1),
            (Self::Spread, _) => scaled(2),
            (Self::Strides(strides), _) => strides.clone(),
        }
    }
}

/// A tensor with guard values before it, after it and in its gaps.
pub struct Buffer {
    memory: Tensor,
    spec: TensorSpec,
    /// The tensor's lowest element in `memory`.
    lowest: usize,
    guard: u8,
}

impl Buffer {
    pub fn input(tensor: &Tensor, layout: &Layout) -> Self {
        Self::new(tensor.spec(), layout, AROUND_INPUTS).holding(tensor)
    }

    /// An output, whose elements are guard values too.
    pub fn output(spec: TensorSpec, layout: &Layout) -> Self {
        Self::new(spec, layout, AROUND_OUTPUTS)
    }

    /// An input that is to be written over.
    pub fn in_place(tensor: &Tensor, layout: &Layout) -> Self {
        Self::output(tensor.spec(), layout).holding(tensor)
    }

    fn new(spec: TensorSpec, layout: &Layout, guard: u8) -> Self {
        let spec = TensorSpec::strided(spec.dtype(), spec.shape(), layout.strides(spec.shape())).unwrap();
        let lowest = MARGIN + if let Layout::Shifted(elements) = *layout { elements } else { 0 };
        let span = reaches(&spec).map(isize::unsigned_abs).sum::<usize>() + 1;
        let mut memory = Tensor::zeros(spec.dtype(), [lowest + span + MARGIN]).unwrap();
        memory.as_bytes_mut().unwrap().fill(guard);
        Self { memory, spec, lowest, guard }
    }

    fn holding(mut self, tensor: &Tensor) -> Self {
        for (here, there) in self.runs() {
            self.memory.as_bytes_mut().unwrap()[here].copy_from_slice(&tensor.as_bytes().unwrap()[there]);
        }
        self
    }

    /// Moves it, with its guards.
    pub fn on(self, device: Device) -> Self {
        if self.memory.device() == device { self } else { Self { memory: self.memory.to(device).unwrap(), ..self } }
    }

    pub fn spec(&self) -> TensorSpec {
        self.spec
    }

    pub fn view(&self) -> View<'_> {
        let (memory, from, shape, strides) = (&self.memory, self.lowest, self.spec.shape(), self.spec.strides());
        let view = match self.spec.dtype() {
            // SAFETY: the elements lie in `memory`, which is borrowed.
            dtype if memory.device() != Device::Cpu || !dtype.is_float() => unsafe {
                View::from_device_parts(memory.device(), self.first_address(), self.spec)
            },
            DType::F16 => View::strided(&memory.as_slice::<f16>().unwrap()[from..], shape, strides),
            DType::BF16 => View::strided(&memory.as_slice::<bf16>().unwrap()[from..], shape, strides),
            _ => View::strided(&memory.as_slice::<f32>().unwrap()[from..], shape, strides),
        };
        view.unwrap()
    }

    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let (device, first) = (self.memory.device(), self.first_address().cast_mut());
        let (memory, from, shape, strides) = (&mut self.memory, self.lowest, self.spec.shape(), self.spec.strides());
        let view = match self.spec.dtype() {
            // SAFETY: as in `view`, and the borrow is mutable.
            dtype if device != Device::Cpu || !dtype.is_float() => unsafe {
                ViewMut::from_device_parts(device, first, self.spec)
            },
            DType::F16 => ViewMut::strided(&mut memory.as_mut_slice::<f16>().unwrap()[from..], shape, strides),
            DType::BF16 => ViewMut::strided(&mut memory.as_mut_slice::<bf16>().unwrap()[from..], shape, strides),
            _ => ViewMut::strided(&mut memory.as_mut_slice::<f32>().unwrap()[from..], shape, strides),
        };
        view.unwrap()
    }

    /// Whether nothing at all was written to an output.
    pub fn is_untouched(&self) -> bool {
        self.memory.as_bytes().unwrap().iter().fold(true, |same, &byte| same & (byte == self.guard))
    }

    /// Its elements, or `None` if a guard value was overwritten.
    pub fn into_tensor(mut self) -> Option<Tensor> {
        self = self.on(Device::Cpu);
        let mut tensor = Tensor::zeros(self.spec.dtype(), self.spec.shape()).unwrap();
        let runs = self.runs();
        for (here, there) in runs.iter().cloned() {
            tensor.as_bytes_mut().unwrap()[there].copy_from_slice(&self.memory.as_bytes().unwrap()[here]);
        }
        runs.into_iter().for_each(|(here, _)| self.memory.as_bytes_mut().unwrap()[here].fill(self.guard));
        self.is_untouched().then_some(tensor)
    }

    /// The place in `memory` of the element whose indices are all 0.
    fn first(&self) -> isize {
        self.lowest as isize - reaches(&self.spec).filter(|&reach| reach < 0).sum::<isize>()
    }

    fn first_address(&self) -> *const u8 {
        self.memory.as_ptr().wrapping_offset(self.first() * self.spec.dtype().size() as isize)
    }

    /// Stretches of bytes in `memory`, each with its place in a contiguous tensor.
    fn runs(&self) -> Vec<(Range<usize>, Range<usize>)> {
        let (shape, strides, size) = (self.spec.shape(), self.spec.strides(), self.spec.dtype().size());
        let outer = match strides.last() {
            _ if self.spec.is_contiguous() => 0,
            Some(1) => shape.len() - 1,
            _ => shape.len(),
        };
        let first = self.first();
        let length = shape[outer..].iter().product::<usize>() * size;
        let from = |start: usize| start..start + length;
        let run = |(index, offset): (usize, isize)| (from((first + offset) as usize * size), from(index * length));
        offsets(&shape[..outer], strides).into_iter().enumerate().map(run).collect()
    }
}

/// How far each dim leads from the first element.
fn reaches(spec: &TensorSpec) -> impl Iterator<Item = isize> {
    let dims = spec.shape().iter().zip(spec.strides()).filter(|_| !spec.is_empty());
    dims.map(|(&size, stride)| (size as isize - 1) * stride)
}

#[test]
fn a_write_before_between_or_after_the_elements_is_noticed() {
    let is_noticed = |element: usize| {
        let mut buffer = Buffer::output(TensorSpec::new(DType::F32, [2]).unwrap(), &Layout::Spread);
        buffer.memory.as_mut_slice::<f32>().unwrap()[element] = 0.0;
        buffer.into_tensor().is_none()
    };
    assert_eq!([0, 1, 2, 3, 4].map(|step| is_noticed(MARGIN - 1 + step)), [true, false, true, false, true]);
}
