//! Lines of elements of any dtype, read and written as integers or as floats.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, from_bf16, from_f16, to_bf16, to_f16};

use super::loops::{Loops, step};
use crate::tensor::Raw;

/// The elements that go through a buffer on the stack at once.
pub(super) const CHUNK: usize = 128;

/// Calls a function that is generic over [`Number`] with the type that holds every value of a dtype.
macro_rules! with_number {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            dtype if dtype.is_float() => $function::<f64>($($argument),*),
            gearsmith_core::DType::U64 => $function::<u64>($($argument),*),
            _ => $function::<i64>($($argument),*),
        }
    };
}
pub(super) use with_number;

/// Elements that lie `step` bytes apart.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub start: *mut u8,
    pub step: isize,
    pub dtype: DType,
}

impl Line {
    pub fn new(of: &Raw, start: *mut u8, step: isize) -> Self {
        Self { start, step, dtype: of.spec.dtype() }
    }

    pub fn along(of: &Raw, start: *mut u8, dim: usize) -> Self {
        Self::new(of, start, step(of, dim))
    }

    /// The rest, from an element on.
    #[inline]
    pub fn from(self, index: usize) -> Self {
        Self { start: self.start.wrapping_offset(index as isize * self.step), ..self }
    }

    #[inline]
    unsafe fn read<T: Copy, U>(self, values: &mut [U], convert: impl Fn(T) -> U) {
        for (index, value) in values.iter_mut().enumerate() {
            // SAFETY: the line has a `T` for each of `values`.
            *value = convert(unsafe { self.from(index).start.cast::<T>().read() });
        }
    }

    #[inline]
    unsafe fn write<T, U: Copy>(self, values: &[U], convert: impl Fn(U) -> T) {
        for (index, &value) in values.iter().enumerate() {
            // SAFETY: the line has room for a `T` for each of `values`.
            unsafe { self.from(index).start.cast::<T>().write(convert(value)) };
        }
    }

    /// Copies `count` elements, and converts them as a cast does.
    ///
    /// # Safety
    /// Both lines have so many, and do not overlap.
    pub unsafe fn copy_to(self, to: Self, count: usize) {
        unsafe fn through<T: Number>(from: Line, to: Line, count: usize) {
            let mut values = [T::default(); CHUNK];
            for first in (0..count).step_by(CHUNK) {
                let values = &mut values[..CHUNK.min(count - first)];
                unsafe {
                    T::load(from.from(first), values);
                    T::store(to.from(first), values);
                }
            }
        }
        unsafe fn as_it_is<T: Copy>(from: Line, to: Line, count: usize) {
            (0..count).for_each(|index| unsafe { *to.from(index).start.cast::<T>() = *from.from(index).start.cast() });
        }
        let size = self.dtype.size();
        // SAFETY: both lines have `count` elements. A caller's bool may be any byte, so it is never copied as it is.
        unsafe {
            match (self.dtype == to.dtype && to.dtype != DType::Bool, size) {
                (true, _) if [self.step, to.step] == [size as isize; 2] => {
                    to.start.copy_from_nonoverlapping(self.start, count * size)
                }
                (true, 2) => as_it_is::<u16>(self, to, count),
                (true, 4) => as_it_is::<u32>(self, to, count),
                _ => with_number!(self.dtype, through(self, to, count)),
            }
        }
    }
}

/// What elements are computed with. A float that becomes an integer rounds towards 0, and a bool is whatever is not 0.
pub(crate) trait Number: Copy + Default + PartialEq {
    /// `None` for an integer that is divided by 0.
    fn combine(op: Integer, a: Self, b: Self) -> Option<Self>;

    /// What a scan to this dtype begins with.
    fn identity(op: Integer, dtype: DType) -> Self;

    /// # Safety
    /// The line has as many elements.
    unsafe fn load(line: Line, values: &mut [Self]);

    /// # Safety
    /// The same.
    unsafe fn store(line: Line, values: &[Self]);
}

macro_rules! number {
    ($($type:ty => $combine:expr),*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "one of the dtypes is the type itself")]
        impl Number for $type {
            #[inline]
            fn combine(op: Integer, a: Self, b: Self) -> Option<Self> {
                $combine(op, a, b).into()
            }

            fn identity(op: Integer, dtype: DType) -> Self {
                let of_floats = [f64::NEG_INFINITY as Self, f64::INFINITY as Self];
                let [least, most] = dtype.bounds().map_or(of_floats, |bounds| bounds.map(|bound| bound as Self));
                match op {
                    Integer::Mul => 1u8.into(),
                    Integer::Min => most,
                    Integer::Max => least,
                    _ => Self::default(),
                }
            }

            unsafe fn load(line: Line, values: &mut [Self]) {
                // SAFETY: the line has an element for each of `values`, and each arm reads its dtype.
                unsafe {
                    match line.dtype {
                        DType::F16 => line.read(values, |half| from_f16(half) as Self),
                        DType::BF16 => line.read(values, |half| from_bf16(half) as Self),
                        DType::F32 => line.read(values, |value: f32| value as Self),
                        DType::I32 => line.read(values, |value: i32| value as Self),
                        DType::I64 => line.read(values, |value: i64| value as Self),
                        DType::Bool => line.read(values, |byte: u8| byte.min(1).into()),
                        DType::I8 => line.read(values, |byte: i8| byte as Self),
                        DType::F64 => line.read(values, |value: f64| value as Self),
                        DType::I16 => line.read(values, |value: i16| value as Self),
                        DType::U16 => line.read(values, |value: u16| value.into()),
                        DType::U32 => line.read(values, |value: u32| value.into()),
                        DType::U64 => line.read(values, |value: u64| value as Self),
                        _ => line.read(values, |byte: u8| byte.into()),
                    }
                }
            }

            unsafe fn store(line: Line, values: &[Self]) {
                // SAFETY: the line has room for each of `values`, and each arm writes its dtype.
                unsafe {
                    match line.dtype {
                        DType::F16 => line.write(values, |value| to_f16(value as f32)),
                        DType::BF16 => line.write(values, |value| to_bf16(value as f32)),
                        DType::F32 => line.write(values, |value| value as f32),
                        DType::I32 => line.write(values, |value| value as i32),
                        DType::I64 => line.write(values, |value| value as i64),
                        DType::Bool => line.write(values, |value| value != Self::default()),
                        DType::I8 => line.write(values, |value| value as i8),
                        DType::F64 => line.write(values, |value| value as f64),
                        DType::I16 => line.write(values, |value| value as i16),
                        DType::U16 => line.write(values, |value| value as u16),
                        DType::U32 => line.write(values, |value| value as u32),
                        DType::U64 => line.write(values, |value| value as u64),
                        _ => line.write(values, |value| value as u8),
                    }
                }
            }
        }
    )*};
}
number!(i64 => Integer::apply, u64 => Integer::apply_unsigned, f64 => Integer::apply_float);

/// An element that has overflowed: a NaN or an infinity. An `f32` may hold −∞, as masks do.
///
/// # Safety
/// The elements may be read.
pub(crate) unsafe fn find_overflow(raw: &Raw) -> Option<f32> {
    let dtype = Some(raw.spec.dtype()).filter(|dtype| dtype.is_float())?;
    let is_mask = |value: f64| dtype == DType::F32 && value < 0.0;
    // SAFETY: the caller vouches for the elements.
    unsafe { floats(raw) }.find(|&value| !value.is_finite() && !is_mask(value)).map(|value| value as f32)
}

/// # Safety
/// The elements may be read for as long as the result is.
pub(crate) unsafe fn floats(raw: &Raw) -> impl Iterator<Item = f64> + use<> {
    let (raw, places) = (*raw, Vec::from_iter(Loops::over(raw.spec.shape(), [raw], None).positions([raw.start])));
    places.into_iter().map(move |[at]| {
        let mut value = [0.0];
        // SAFETY: `at` is an element of `raw`.
        unsafe { f64::load(Line::new(&raw, at, 0), &mut value) };
        value[0]
    })
}
