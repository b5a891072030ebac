//! Between the executor and a user's tile function: finds a thread's tiles, and cuts the operands into slices.

use std::fmt::Debug;
use std::ops::Range;
use std::slice;

use arrayvec::ArrayVec;
use gearsmith_core::{AscendHardware, Hardware, limits, share};

use super::{InstructionSet, Tile};
use crate::kernel::{Entries, set_up_frame};
use crate::memory::Address;
use crate::{Element, Isa};

/// A user's tiling function, or its result for one gear.
pub trait Tiler {
    type Data: 'static;
    /// The tiling of an exact gear, computed by rustc.
    const TILING: Option<&'static Self::Data>;

    fn tiling(shapes: &[&[usize]], hardware: &Hardware) -> Self::Data;
    fn rows_per_tile(tiling: &Self::Data) -> usize;
    fn bytes(tiling: &Self::Data) -> Vec<u8>;
}

/// A tiling. A method call on a reference to this finds [`ByDebug`] if the struct has `Debug`, and else [`ByRows`].
pub struct Shown<T: Tiler>(pub &'static T::Data);

pub trait ByDebug {
    fn describe(&self) -> String;
}

pub trait ByRows {
    fn describe(&self) -> String;
}

impl<T: Tiler<Data: Debug>> ByDebug for Shown<T> {
    fn describe(&self) -> String {
        format!("{:?}", self.0)
    }
}

impl<T: Tiler> ByRows for &Shown<T> {
    fn describe(&self) -> String {
        format!("rows_per_tile={}", T::rows_per_tile(self.0))
    }
}

/// A user's tile function, for one dtype.
pub trait TileFunction<D> {
    /// # Safety
    /// The operands have the function's types, and `output` is asked for each output once.
    unsafe fn run<S: InstructionSet>(tile: Tile<'_, D, S>, operands: &Operands<'_>);
}

/// A tile function for one gear, dtype and alignment.
pub struct TileKernel {
    pub symbol: &'static str,
    pub count_tiles: fn(&[&[usize]], usize, &Hardware) -> usize,
    /// The bytes of its tiling for some shapes.
    pub tiling: fn(&[&[usize]], &Hardware) -> Vec<u8>,
    /// Its tiling, if that is a constant.
    pub describe_tiling: fn() -> Option<String>,
    pub entries: Entries<TilePart>,
}

/// A step's operands, contiguous, inputs first. An absent one has no address.
pub struct TileCall<'a> {
    pub(crate) addresses: ArrayVec<Option<Address>, { limits::OPERANDS }>,
    pub(crate) shapes: ArrayVec<&'a [usize], { limits::OPERANDS }>,
    pub(crate) scalars: [f32; limits::ATTRIBUTES],
    pub(crate) sizes: [usize; limits::ATTRIBUTES],
    pub(crate) rows: usize,
    pub(crate) cores: usize,
    pub(crate) isa: Isa,
}

/// One thread's share of a call.
pub struct TilePart {
    call: *const TileCall<'static>,
    part: usize,
    parts: usize,
}

impl TileKernel {
    /// The blocks and the bytes of its tiling on an NPU.
    pub fn for_ascend(&self, shapes: &[&[usize]], rows: usize, hardware: &AscendHardware) -> (u32, Vec<u8>) {
        let hardware = hardware.for_tiles();
        (
            (self.count_tiles)(shapes, rows, &hardware).clamp(1, hardware.cores.max(1)) as u32,
            (self.tiling)(shapes, &hardware),
        )
    }

    /// # Safety
    /// The call's operands are this kernel's, and no other thread runs the same part.
    pub(crate) unsafe fn run(&self, call: &TileCall<'_>, part: usize, parts: usize) {
        // SAFETY: the entries are this kernel's, as are the call's operands. The part does not outlive the call.
        unsafe { self.entries.call(call.isa, &TilePart { call: std::ptr::from_ref(call).cast(), part, parts }) }
    }
}

pub fn count_tiles<T: Tiler>(shapes: &[&[usize]], rows: usize, hardware: &Hardware) -> usize {
    rows.div_ceil(T::rows_per_tile(&T::tiling(shapes, hardware)).max(1))
}

/// Calls `F` on each tile of a part.
///
/// # Safety
/// `TileKernel::run` made the part, for a kernel of `F`.
#[inline(always)]
pub unsafe fn run_tiles<T, F, S, const ALIGNED: bool>(simd: S, &TilePart { call, part, parts }: &TilePart)
where
    T: Tiler,
    F: TileFunction<T::Data>,
    S: InstructionSet,
{
    set_up_frame();
    // SAFETY: `TileKernel::run` borrows the call while the part runs.
    let call = unsafe { &*call };
    let computed;
    let tiling = match T::TILING {
        Some(constant) => constant,
        None => {
            computed = T::tiling(&call.shapes, &Hardware::CPU.with_cores(call.cores));
            &computed
        }
    };
    // A `const fn` gives every thread the same tiling, so their tiles are apart.
    let length = T::rows_per_tile(tiling).clamp(1, call.rows.max(1));
    for tile in share(call.rows.div_ceil(length), parts, part) {
        let rows = tile * length..call.rows.min((tile + 1) * length);
        let tile = Tile { tiling, rows: rows.clone(), aligned: ALIGNED, isa: call.isa, simd };
        // SAFETY: the operands are those of `F`, and no other part has these rows.
        unsafe { F::run(tile, &Operands { call, rows }) };
    }
}

/// The operands of one tile.
pub struct Operands<'a> {
    call: &'a TileCall<'a>,
    rows: Range<usize>,
}

impl<'a> Operands<'a> {
    /// The tile's rows of an input.
    ///
    /// # Safety
    /// `T` is the operand's type.
    #[inline(always)]
    pub unsafe fn rows<T: Element>(&self, operand: usize) -> &'a [T] {
        // SAFETY: nothing writes an input during the call.
        unsafe { &*self.part(operand, self.rows.clone()) }
    }

    /// All of an input that is not divided by rows.
    ///
    /// # Safety
    /// `T` is the operand's type.
    #[inline(always)]
    pub unsafe fn whole<T: Element>(&self, operand: usize) -> &'a [T] {
        let len = self.call.shapes[operand].iter().product();
        // SAFETY: as in `rows`.
        if len == 0 { &[] } else { unsafe { slice::from_raw_parts(self.start(operand), len) } }
    }

    /// The tile's rows of an output, as zeros. What lay there before may be uninitialised, or left by another step.
    ///
    /// # Safety
    /// `T` is the operand's type, and this is asked once.
    #[inline(always)]
    pub unsafe fn output<T: Element>(&self, operand: usize) -> &'a mut [T] {
        let rows = self.part::<T>(operand, self.rows.clone());
        // SAFETY: no other tile has these rows, and zero bytes are a value of every element type.
        unsafe {
            rows.cast::<T>().write_bytes(0, rows.len());
            &mut *rows
        }
    }

    /// The tile's rows of an output, with the values of an input of its shape, which may lie there already.
    ///
    /// # Safety
    /// `T` is the type of both, and this is asked once.
    #[inline(always)]
    pub unsafe fn updated<T: Element>(&self, operand: usize, input: usize) -> &'a mut [T] {
        let [rows, from] = [self.part::<T>(operand, self.rows.clone()), self.part(input, self.rows.clone())];
        // SAFETY: no other tile has these rows, and the two are the same or apart.
        unsafe {
            if rows.addr() != from.addr() {
                rows.cast::<T>().copy_from_nonoverlapping(from.cast(), rows.len());
            }
            &mut *rows
        }
    }

    #[inline(always)]
    pub fn has(&self, operand: usize) -> bool {
        self.call.addresses[operand].is_some()
    }

    #[inline(always)]
    fn start<T>(&self, operand: usize) -> *mut T {
        self.call.addresses[operand].expect("only what is present is asked for").0.cast()
    }

    #[inline(always)]
    pub fn scalar(&self, index: usize) -> f32 {
        self.call.scalars[index]
    }

    #[inline(always)]
    pub fn size(&self, index: usize) -> usize {
        self.call.sizes[index]
    }

    fn part<T>(&self, operand: usize, rows: Range<usize>) -> *mut [T] {
        let width = self.call.shapes[operand].iter().product::<usize>() / self.call.rows;
        let start = if width == 0 { std::ptr::dangling_mut() } else { self.start::<T>(operand) };
        std::ptr::slice_from_raw_parts_mut(start.wrapping_add(rows.start * width), rows.len() * width)
    }
}

/// Declares `name::KERNEL`: a tile function with its tiler, for one alignment.
#[doc(hidden)]
#[macro_export]
macro_rules! declare_tile_kernel {
    ($name:ident, $tiler:ty, $function:ty, aligned = $aligned:literal) => {
        pub mod $name {
            use super::*;

            pub static KERNEL: $crate::__private::TileKernel = $crate::__private::TileKernel {
                symbol: stringify!($name),
                count_tiles: $crate::__private::count_tiles::<$tiler>,
                tiling: |shapes, hardware| {
                    use $crate::__private::Tiler;
                    <$tiler>::bytes(&<$tiler>::tiling(shapes, hardware))
                },
                describe_tiling: || {
                    use $crate::__private::{ByDebug, ByRows, Shown, Tiler};
                    <$tiler>::TILING.map(|tiling| (&Shown::<$tiler>(tiling)).describe())
                },
                entries: $crate::per_isa!(|simd, part: &$crate::__private::TilePart| {
                    $crate::__private::run_tiles::<$tiler, $function, _, $aligned>(simd, part)
                })
                .only(ISAS),
            };
        }
    };
}
