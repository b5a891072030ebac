//! The formats of weights that are stored as integers or without their zeros, and where each part of such a weight lies.
//!
//! ```text
//! tensor = term factors, if it is balanced; then each panel
//! panel  = its risks, with 8 bits that are dense; then each group
//! group  = a line of scales; with 8 bits one of sums; maybe one of zero points, or those of indexes; then the lines of integers
//! ```
//!
//! A *line* is 64 bytes: a word of 4 for each column of the panel. A word holds neighbouring terms, the first lowest.
//! With 4 bits it holds an *octet* of 8 terms: the first four in the low halves of its bytes, and the rest in the high.
//! A weight is `(integer − zero point) · scale · term factor`. Each part fills whole lines.
//!
//! A *sparse* weight keeps two of every four terms, in order, as if they were all. Each has an *index* of 2 bits, which
//! says which of the four it is. A line of indexes serves several of integers: each of those takes the next 2 bits.

use std::fmt;

use super::PANEL;

/// The bytes of a line.
pub const LINE: usize = 4 * PANEL;
/// The terms that a kernel takes in one step.
pub const OCTET: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Bits {
    /// From 0 to 15, by default around 8. They meet signed bytes.
    Four,
    /// Signed. They meet unsigned bytes.
    Eight,
    /// Signed, and scaled so that no sum of a group can overflow. They meet the same.
    Sixteen,
    /// Floats as they are, which only a sparse weight has.
    ThirtyTwo,
}

impl Bits {
    pub const fn count(self) -> usize {
        match self {
            Self::Four => 4,
            Self::Eight => 8,
            Self::Sixteen => 16,
            Self::ThirtyTwo => 32,
        }
    }

    /// The zero point of a format that stores none.
    pub const fn zero(self) -> i32 {
        if matches!(self, Self::Four) { 8 } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WeightFormat {
    pub bits: Bits,
    /// The terms that share a scale, as a multiple of 16. With 0, all of a column do.
    pub group: usize,
    pub has_zeros: bool,
    /// Whether each term has a factor, a power of two, that leaves all terms' weights of one size. A huge channel with
    /// tiny weights is then like any other.
    pub is_balanced: bool,
    /// Whether a left factor of floats is rounded to integers too. If not, the weights are widened for it.
    pub rounds: bool,
    /// Such a weight has 8 bits or more, and no zero points.
    pub is_sparse: bool,
}

impl WeightFormat {
    /// With one scale for a column, and meeting integers.
    pub const fn plain(bits: Bits) -> Self {
        Self { bits, group: 0, has_zeros: false, is_balanced: false, rounds: true, is_sparse: false }
    }

    /// With more terms, a sum of products of bytes could overflow.
    pub const MOST_TERMS: usize = i32::MAX as usize / (255 * 255);

    /// The length that a group of 16 bits is scaled to. The product of two, with their rounding, is below 2³¹.
    pub const LENGTH: f32 = 46_000.0;

    /// Added to 16 bits before they are rounded, so that the errors of equal values do not add up.
    pub const DITHER: [f32; 16] = {
        let (mut offsets, mut index) = ([0.0; 16], 0);
        while index < 16 {
            offsets[index] = (((index as u8).reverse_bits() >> 4) as f32 - 7.5) / 16.0;
            index += 1;
        }
        offsets
    };
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.bits == Bits::ThirtyTwo { "f" } else { "int" };
        write!(f, "{}{kind}{}", if self.is_sparse { "2:4 " } else { "" }, self.bits.count())?;
        if self.group > 0 {
            write!(f, " in groups of {}", self.group)?;
        }
        f.write_str(if self.has_zeros { " with zero points" } else { "" })?;
        f.write_str(if self.is_balanced { ", balanced" } else { "" })
    }
}

/// What in an octet may overflow the 16 bits in which plain AVX2 sums its products with unsigned bytes. A panel has a
/// row of bits for each, with one for each octet, the first lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Risk {
    /// A pair of terms of one line, together with the same pair of the other.
    Quartets,
    /// The same even with bytes below 128, which most are after a ReLU.
    SmallQuartets,
    /// A pair alone.
    Pairs,
}

/// A format for a depth. Offsets count bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stripes {
    pub format: WeightFormat,
    /// The terms come in runs, such as the lines of a window. Each is filled up with zeros to `padded` terms.
    pub runs: usize,
    pub run: usize,
    pub padded: usize,
    /// The groups, and the terms of each, filling included. There is only one if there are several runs.
    pub groups: usize,
    pub group: usize,
}

impl Stripes {
    /// For a product. Its rows are rounded a register at a time.
    pub fn of_rows(format: WeightFormat, depth: usize) -> Self {
        let whole = depth.max(1).next_multiple_of(PANEL);
        let group = if format.group == 0 { whole } else { format.group.min(whole) };
        let groups = whole.div_ceil(group);
        Self { format, runs: 1, run: depth, padded: groups * group, groups, group }
    }

    pub fn of_windows(format: WeightFormat, runs: usize, run: usize) -> Self {
        let padded = run.next_multiple_of(OCTET);
        Self { format, runs, run, padded, groups: 1, group: runs * padded }
    }

    /// All terms, filling included.
    #[inline]
    pub fn depth(&self) -> usize {
        self.groups * self.group
    }

    /// The lines of a group before its integers.
    #[inline]
    pub fn header(&self) -> usize {
        1 + usize::from(self.format.bits == Bits::Eight) + usize::from(self.format.has_zeros) + self.index_lines()
    }

    /// The lines of a group's integers.
    #[inline]
    fn lines(&self) -> usize {
        (self.group * self.format.bits.count() / 32) >> usize::from(self.format.is_sparse)
    }

    /// The last lines of a header.
    #[inline]
    pub fn index_lines(&self) -> usize {
        if self.format.is_sparse { self.lines().div_ceil(self.format.bits.count() / 2) } else { 0 }
    }

    #[inline]
    pub fn has_risks(&self) -> bool {
        self.format.bits == Bits::Eight && !self.format.is_sparse
    }

    /// The bytes of a row of [`Risk`]s.
    #[inline]
    pub fn risk_bytes(&self) -> usize {
        (self.depth() / OCTET).div_ceil(8)
    }

    /// Where a group begins in its panel.
    #[inline]
    pub fn group_start(&self, group: usize) -> usize {
        let risks = if self.has_risks() { (3 * self.risk_bytes()).next_multiple_of(LINE) } else { 0 };
        risks + group * (self.header() + self.lines()) * LINE
    }

    /// Where a panel begins, among those of all matrices.
    #[inline]
    pub fn panel_start(&self, panel: usize) -> usize {
        let factors = if self.format.is_balanced { self.depth() * size_of::<f32>() } else { 0 };
        panel.saturating_mul(self.group_start(self.groups)).saturating_add(factors)
    }

    /// The line of a term among the integers of its group, and the lowest bit that it has in a word.
    #[inline(always)]
    pub fn place(&self, term: usize) -> (usize, usize) {
        match self.format.bits {
            Bits::Four => (term / 8, term % 4 * 8 + term % 8 / 4 * 4),
            Bits::Eight => (term / 4, term % 4 * 8),
            Bits::Sixteen => (term / 2, term % 2 * 16),
            Bits::ThirtyTwo => (term, 0),
        }
    }

    /// The same for the index of a term that is kept, but among all lines of its group.
    #[inline(always)]
    pub fn index_place(&self, kept: usize) -> (usize, usize) {
        let ((line, bit), each) = (self.place(kept), self.format.bits.count() / 2);
        (self.header() - self.index_lines() + line / each, bit + 2 * (line % each))
    }

    /// How many steps of its scale the weight is that begins at a bit of a word.
    #[inline(always)]
    pub fn steps(&self, word: i32, bit: usize, zero: i32) -> f32 {
        match self.format.bits {
            Bits::ThirtyTwo => f32::from_bits(word.cast_unsigned()),
            _ => self.integer(word, bit).wrapping_sub(zero) as f32,
        }
    }

    /// The integer that begins at a bit of a word.
    #[inline(always)]
    fn integer(&self, word: i32, bit: usize) -> i32 {
        match self.format.bits {
            Bits::Four => word >> bit & 15,
            bits => word << (32 - bits.count() - bit) >> (32 - bits.count()),
        }
    }

    /// Gives `each` the weights of one column of a stored tensor, in order and without the filling.
    #[inline]
    pub fn column(&self, stored: &[u8], panel: usize, lane: usize, mut each: impl FnMut(f32)) {
        let (words, mut within) = (stored.as_chunks::<4>().0, 0);
        for group in 0..self.groups {
            let lines = &words[(self.panel_start(panel) + self.group_start(group)) / 4 + lane..];
            let word = |line: usize| i32::from_le_bytes(lines[line * PANEL]);
            let scale = f32::from_bits(word(0).cast_unsigned());
            let zero = if self.format.has_zeros { word(self.header() - 1) } else { self.format.bits.zero() };
            for term in 0..self.group {
                if within < self.run {
                    let is_own = |&kept: &usize| {
                        let (line, bit) = self.index_place(kept);
                        (word(line) >> bit & 3) as usize == term % 4
                    };
                    let kept = if self.format.is_sparse { (term / 4 * 2..).take(2).find(is_own) } else { Some(term) };
                    let steps = kept
                        .map(|it| self.place(it))
                        .map(|(line, bit)| self.steps(word(self.header() + line), bit, zero));
                    let factor = if self.format.is_balanced { f32::from_le_bytes(words[within]) } else { 1.0 };
                    each(steps.unwrap_or(0.0) * scale * factor);
                }
                within = if within + 1 == self.padded { 0 } else { within + 1 };
            }
        }
    }
}
