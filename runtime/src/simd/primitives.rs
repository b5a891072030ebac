//! What the vector math needs of an instruction set, beyond what kernels do.

/// Lane-wise operations close to the hardware. No other crate can name this trait, which seals `Vector`.
pub trait Primitives: Copy {
    /// Whether `mul_add` rounds once.
    const FUSED: bool;
    /// Whether there are registers enough to run a function on all parts of a `Join` at once.
    const INTERLEAVES: bool = false;
    /// Whether [`Self::table_entry`] and [`Self::scale_or_flush`] exist.
    const HAS_TABLES: bool = false;

    /// The smaller of `self` and `limit`, which is not NaN. Keeps NaN as `minimum` does, in one instruction.
    fn at_most(self, limit: Self) -> Self;
    /// The larger of `self` and `limit`, which is not NaN. Keeps NaN as `maximum` does, in one instruction.
    fn at_least(self, limit: Self) -> Self;
    /// Whether any lane is greater than that of `limit`.
    fn any_above(self, limit: Self) -> bool;

    /// Bitwise and.
    fn and_bits(self, other: Self) -> Self;
    /// Bitwise exclusive or.
    fn xor_bits(self, other: Self) -> Self;
    /// Adds the bits as wrapping integers.
    fn add_bits(self, other: Self) -> Self;
    /// Shifts the bits left by 23, so the lowest become the exponent field.
    fn shift_into_exponent(self) -> Self;
    /// Shifts the bits right by 23, filling with zeros, so the exponent field becomes the lowest.
    fn shift_from_exponent(self) -> Self;

    /// Keeps the instruction that makes `self` in its place. LLVM would otherwise put all loads of a step first, and
    /// spill them.
    #[inline(always)]
    fn in_order(self) -> Self {
        self
    }

    /// The entry of `table` that the lowest five bits name.
    fn table_entry(self, _table: &[f32; 32]) -> Self {
        unreachable!("this instruction set has no tables")
    }
    /// `self` · 2^⌊`exponent`⌋, or 0 where `key < limit`.
    fn scale_or_flush(self, _exponent: Self, _key: Self, _limit: Self) -> Self {
        unreachable!("this instruction set has no tables")
    }
}
