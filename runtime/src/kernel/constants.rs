//! What an instance of a kernel is compiled for. Constants remove loops, masks and tails, and never change a result.

use std::marker::PhantomData;

use gearsmith_core::RowTiling;

use super::Block;

/// The values of a tiling that are constant in an instance. It reads any that is `None` from its block.
pub trait Constants {
    const AXIS: Option<usize> = None;
    const BATCH: Option<usize> = None;

    /// The length of a whole row.
    #[inline(always)]
    fn length(block: &Block) -> usize {
        Self::AXIS.unwrap_or(block.length)
    }

    /// The width of a block that has whole rows.
    #[inline(always)]
    fn width(block: &Block) -> usize {
        debug_assert!(Self::AXIS.is_none_or(|axis| axis == block.width));
        Self::AXIS.unwrap_or(block.width)
    }
}

/// Nothing is constant, so the instance serves every shape.
pub struct Open;

/// The length of a row. Gears that agree on it share the instance.
pub struct Width<const AXIS: usize>;

/// The whole tiling of one gear.
pub struct Exact<T>(PhantomData<T>);

impl Constants for Open {}

impl<const AXIS: usize> Constants for Width<AXIS> {
    const AXIS: Option<usize> = Some(AXIS);
}

impl<T: RowTiling> Constants for Exact<T> {
    const AXIS: Option<usize> = Some(T::AXIS as usize);
    const BATCH: Option<usize> = Some(T::BATCH as usize);
}
