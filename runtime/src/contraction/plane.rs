//! Tensors seen as matrices. Strides count elements.

use std::ops::Range;

use gearsmith_core::{DType, Dims};

use super::transfer::transfer;
use crate::Isa;
use crate::simd::LANES;
use crate::tensor::Raw;

/// A matrix with one stride along each side.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub start: *mut u8,
    pub dtype: DType,
    pub row: isize,
    pub column: isize,
}

impl Plane {
    /// Rows of floats, `pitch` apart.
    #[inline]
    pub fn floats(start: *mut f32, pitch: usize) -> Self {
        Self { start: start.cast(), dtype: DType::F32, row: pitch as isize, column: 1 }
    }

    /// The part from this row and column on.
    #[inline]
    pub fn at(self, row: usize, column: usize) -> Self {
        self.offset(row as isize * self.row + column as isize * self.column)
    }

    #[inline]
    pub fn offset(self, elements: isize) -> Self {
        Self { start: self.start.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }

    pub fn is_floats(&self) -> bool {
        self.dtype == DType::F32 && self.column == 1
    }

    /// Fills some rows of floats up with zeros to whole registers.
    ///
    /// # Safety
    /// They have that room.
    #[inline]
    pub unsafe fn pad(self, rows: usize, columns: usize) {
        let rest = columns.next_multiple_of(LANES) - columns;
        for row in (0..rows).take_while(|_| rest > 0) {
            // SAFETY: these floats are in the row's last register.
            unsafe { self.at(row, columns).start.cast::<f32>().write_bytes(0, rest) };
        }
    }
}

/// A matrix whose rows are numbered through several dims.
#[derive(Clone)]
pub(super) struct Matrix {
    /// Its row stride is that of the innermost of those dims.
    pub first: Plane,
    /// The size and stride of each, outermost first, with neighbours merged where they can be.
    rows: Dims<(usize, isize)>,
}

impl Matrix {
    pub fn new(of: &Raw, rows: impl IntoIterator<Item = (usize, isize)>, column: isize) -> Self {
        let mut merged = Dims::<(usize, isize)>::new();
        for (size, stride) in rows.into_iter().filter(|&(size, _)| size != 1) {
            match merged.last_mut() {
                Some(outer) if outer.1 == stride.wrapping_mul(size as isize) => *outer = (outer.0 * size, stride),
                _ => merged.push((size, stride)),
            }
        }
        let row = merged.last().map_or(0, |inner| inner.1);
        Self { first: Plane { start: of.start, dtype: of.spec.dtype(), row, column }, rows: merged }
    }

    /// A tensor with a stride for each dim of `domain`, one of which may be the columns.
    pub fn over(of: &Raw, domain: &[usize], strides: &[isize], columns: Option<usize>) -> Self {
        let rows = (0..domain.len()).filter(|&dim| Some(dim) != columns).map(|dim| (domain[dim], strides[dim]));
        Self::new(of, rows, columns.filter(|&dim| domain[dim] != 1).map_or(1, |dim| strides[dim]))
    }

    /// How many elements lie before a row.
    #[inline]
    pub fn offset(&self, mut row: usize) -> isize {
        let mut offset = 0;
        for &(size, stride) in self.rows.iter().rev() {
            if row < size {
                return offset + row as isize * stride;
            }
            offset += (row % size) as isize * stride;
            row /= size;
        }
        offset
    }

    /// The part from this row and column on, which is right for [`Matrix::run`] rows.
    #[inline]
    pub fn at(&self, row: usize, column: usize) -> Plane {
        self.first.offset(self.offset(row)).at(0, column)
    }

    /// How many of `rows`, from the first on, are one stride apart.
    #[inline]
    pub fn run(&self, rows: &Range<usize>) -> usize {
        match self.rows[..] {
            [_, .., (size, _)] => rows.len().min(size - rows.start % size),
            _ => rows.len(),
        }
    }

    pub fn runs(&self, mut rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = rows.start;
            rows.start += self.run(&rows);
            (start < rows.start).then_some(start..rows.start)
        })
    }

    /// How many elements lie before each of some rows.
    pub fn offsets(&self, rows: Range<usize>, offsets: &mut [isize]) {
        for run in self.runs(rows.clone()) {
            let (first, offsets) = (self.offset(run.start), offsets[run.start - rows.start..][..run.len()].iter_mut());
            offsets.zip(0..).for_each(|(offset, row)| *offset = first + row * self.first.row);
        }
    }

    /// Whether all rows are one.
    pub fn repeats_a_row(&self) -> bool {
        self.rows.iter().all(|&(_, stride)| stride == 0)
    }

    /// # Safety
    /// The block lies in the matrix, and `to` has room for it.
    pub unsafe fn read(&self, isa: Isa, rows: Range<usize>, columns: Range<usize>, to: Plane) {
        for run in self.runs(rows.clone()) {
            let (from, to) = (self.at(run.start, columns.start), to.at(run.start - rows.start, 0));
            // SAFETY: the run's rows are one stride apart in the matrix, and have their places in `to`.
            unsafe { transfer(isa, from, to, run.len(), columns.len()) };
        }
    }

    /// Reads the addend of a sum. A guard looks at whole panels, so what earlier work left in the last must not stay.
    ///
    /// # Safety
    /// As for [`Matrix::read`], and `to` has rows of whole panels.
    pub unsafe fn read_addend(&self, isa: Isa, rows: Range<usize>, columns: Range<usize>, to: Plane) {
        // SAFETY: `to` has room for the block and for its padding.
        unsafe {
            to.pad(rows.len(), columns.len());
            self.read(isa, rows, columns, to);
        }
    }

    /// # Safety
    /// The block lies in the matrix, and `from` has as many elements.
    pub unsafe fn write(&self, isa: Isa, rows: Range<usize>, columns: Range<usize>, from: Plane) {
        for run in self.runs(rows.clone()) {
            let (from, to) = (from.at(run.start - rows.start, 0), self.at(run.start, columns.start));
            // SAFETY: the run's rows are one stride apart in the matrix, and `from` has them all.
            unsafe { transfer(isa, from, to, run.len(), columns.len()) };
        }
    }
}

/// The stride of a tensor along each of the last `rank` dims of what it is broadcast to.
pub(super) fn broadcast(shape: &[usize], strides: &[isize], rank: usize) -> Dims<isize> {
    let own = shape.iter().zip(strides).map(|(&size, &stride)| if size == 1 { 0 } else { stride });
    (shape.len()..rank).map(|_| 0).chain(own).collect()
}
