//! Tiling structs as bytes.

use crate::error::{Result, refuse};

/// A struct that `#[tiling_data]` has given the bytes of Ascend's `BEGIN_TILING_DATA_DEF`.
///
/// Fields lie in order at their natural alignment, nested structs on a multiple of 8, and the size is rounded up to 8.
/// Numbers are little-endian and padding is zero.
pub trait TilingData: TilingField {
    /// Its bytes.
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; size_of::<Self>()];
        self.write(&mut bytes);
        bytes
    }

    /// Reads exactly the bytes that [`TilingData::to_bytes`] writes.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if bytes.len() != size_of::<Self>() {
            let name = std::any::type_name::<Self>();
            refuse!(Argument, "`{name}` has {} bytes, but got {}", size_of::<Self>(), bytes.len());
        }
        Ok(Self::read(bytes))
    }
}

/// What a `#[tiling_data]` struct can hold: fixed-width integers, floats, arrays, and other such structs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a tiling struct",
    label = "not a number of fixed width",
    note = "use `u8` to `u64`, `i8` to `i64`, `f32`, `f64`, an array, or another `#[tiling_data]` struct"
)]
pub trait TilingField: Sized {
    /// Writes to the start of `bytes`, and leaves padding alone.
    #[doc(hidden)]
    fn write(&self, bytes: &mut [u8]);

    /// Reads from the start of `bytes`.
    #[doc(hidden)]
    fn read(bytes: &[u8]) -> Self;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl TilingField for $type {
            fn write(&self, bytes: &mut [u8]) {
                bytes[..size_of::<Self>()].copy_from_slice(&self.to_le_bytes());
            }

            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
        }
    )*};
}
numbers!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

impl<T: TilingField, const N: usize> TilingField for [T; N] {
    fn write(&self, bytes: &mut [u8]) {
        self.iter().enumerate().for_each(|(index, item)| item.write(&mut bytes[index * size_of::<T>()..]));
    }

    fn read(bytes: &[u8]) -> Self {
        std::array::from_fn(|index| T::read(&bytes[index * size_of::<T>()..]))
    }
}

/// A tiling struct that a tile-form kernel can have. `#[tiling_data]` implements it if the field is there.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "the tiling struct `{Self}` does not say how many rows a tile has",
    label = "this struct",
    note = "give it `#[gearsmith::tiling_data]`, and a field `rows_per_tile: u32`"
)]
pub trait RowsPerTile {
    fn rows_per_tile(&self) -> usize;
    fn bytes(&self) -> Vec<u8>;
}

#[doc(hidden)]
#[inline(always)]
pub fn sized<T: RowsPerTile>(tiling: &T) -> &dyn RowsPerTile {
    tiling
}
