//! The micro-kernels for integers: a tile of sums held in registers for the length of a group.
//!
//! A *step* is two words of each row: an octet of bytes, or four halves. They meet two lines; or one, if that has 4 bits
//! or is sparse. A sparse line meets the terms that its indexes pick.

use gearsmith_core::contraction::LINE;

use super::Spacing;
use super::risks::Risks;
use crate::contraction::loop_alignment;
use crate::contraction::tile::{Strided, each};
use crate::simd::dot::{Dot, DotFn};
use crate::simd::{LANES, Primitives, Register, Vector, prefetch, prefetch_near};

/// `sums = left × right + addend`, over some groups. Addresses are those of the first of them, and strides count bytes
/// unless they are between floats or spacings.
pub(super) struct Tile {
    /// How many such tiles lie below each other.
    pub count: usize,
    pub left: *const u8,
    /// Where in `left` each row begins, and where in a row each step.
    pub rows: *const isize,
    pub places: *const isize,
    /// The steps of a group.
    pub steps: usize,
    /// For each row, that of each group.
    pub spacings: Strided<*const Spacing>,
    pub groups: usize,
    pub right: *const u8,
    /// If there are any.
    pub risks: Option<Risks>,
    pub panel_stride: usize,
    /// The lines of a group before its integers, and whether the last has zero points.
    pub header: usize,
    pub has_zeros: bool,
    /// Those of them that have indexes.
    pub index_lines: usize,
    /// Each step asks the second cache for a line of this, in each panel.
    pub prefetch: Strided<*const u8>,
    pub sums: Strided<*mut f32>,
    /// Without it, the sums are stored as the integers that they are.
    pub addend: Option<Strided<*const f32>>,
}

impl Tile {
    #[inline(always)]
    unsafe fn line<R: Register>(&self, zero: R, first: *const u8, panel: usize, line: usize) -> R {
        let offset = panel.wrapping_mul(self.panel_stride).wrapping_add(line.wrapping_mul(LINE));
        unsafe { zero.load(first.add(offset).cast::<f32>()) }
    }
}

/// # Safety
/// The tile's addresses are valid for its counts, and the CPU has the instructions.
pub(super) type Kernel = unsafe fn(&Tile);

/// The rows that a tile may have.
pub(super) const HEIGHTS: [usize; 5] = [1, 2, 4, 6, 8];

pub(super) const fn accumulators<D: Dot>(bits: usize) -> usize {
    D::ACCUMULATORS[(bits == 16) as usize]
}

/// By the place of its height among the [`HEIGHTS`], and its panels less one.
pub(super) const fn kernels<D: Dot, const BITS: usize, const SPARSE: bool>() -> [[Kernel; 4]; 5] {
    macro_rules! of {
        ($($rows:literal),*) => {
            [$([
                call::<D, BITS, SPARSE, $rows, 1>,
                call::<D, BITS, SPARSE, $rows, 2>,
                call::<D, BITS, SPARSE, $rows, 3>,
                call::<D, BITS, SPARSE, $rows, 4>,
            ]),*]
        };
    }
    of!(1, 2, 4, 6, 8)
}

unsafe fn call<D: Dot, const BITS: usize, const SPARSE: bool, const ROWS: usize, const PANELS: usize>(tile: &Tile) {
    if const { ROWS * PANELS <= accumulators::<D>(BITS) } {
        // SAFETY: a `Kernel` is called with a valid tile, on a CPU that has the instructions.
        unsafe { D::call(&Shaped::<BITS, SPARSE, ROWS, PANELS>(tile)) }
    } else {
        unreachable!("a tile is chosen to fit the registers");
    }
}

struct Shaped<'a, const BITS: usize, const SPARSE: bool, const ROWS: usize, const PANELS: usize>(&'a Tile);

#[inline(always)]
pub(super) fn splat<R: Register>(zero: R, word: i32) -> R {
    zero.splat(f32::from_bits(word.cast_unsigned()))
}

// SAFETY, throughout: the tile's addresses are valid for its counts, as `Kernel` requires.
impl<const BITS: usize, const SPARSE: bool, const ROWS: usize, const PANELS: usize> DotFn
    for Shaped<'_, BITS, SPARSE, ROWS, PANELS>
{
    #[inline(always)]
    unsafe fn run<D: Dot>(&self, dot: D) {
        match self.0.risks {
            Some(risks) if const { D::SATURATES && BITS == 8 && !SPARSE } => unsafe { self.tiles(dot, Some(&risks)) },
            _ => unsafe { self.tiles(dot, None) },
        }
    }
}

impl<const BITS: usize, const SPARSE: bool, const ROWS: usize, const PANELS: usize>
    Shaped<'_, BITS, SPARSE, ROWS, PANELS>
{
    #[inline(always)]
    unsafe fn tiles<D: Dot>(&self, dot: D, risks: Option<&Risks>) {
        let (tile, zero, mut ahead) = (self.0, dot.zero(), self.0.prefetch.start);
        each!(index < tile.count, {
            let first = index.wrapping_mul(ROWS) as isize;
            let mut rows = [tile.left; ROWS];
            each!(row < ROWS, rows[row] = tile.left.wrapping_offset(unsafe { *tile.rows.offset(first).add(row) }));
            let (mut right, mut spacings) = (tile.right, tile.spacings.at(first));
            let (to, mut addend, mut step) = (tile.sums.at(first), None, 0usize);
            if let Some(all) = tile.addend {
                addend = Some(all.at(first));
            }
            each!(row < ROWS, {
                let to = to.at(row as isize).start;
                each!(panel < PANELS, prefetch_near(to.wrapping_add(panel.wrapping_mul(LANES)).cast()));
            });
            each!(_group < tile.groups, {
                let (header, mut sums) = (right, unsafe { self.corrections(dot, right, spacings) });
                right = right.wrapping_add(tile.header.wrapping_mul(LINE));
                let mut group = Group { dot, tile, rows: &rows, right, first: step, sums, ahead };
                match risks {
                    Some(risks) if const { D::SATURATES && BITS == 8 && !SPARSE } => unsafe {
                        group.sum_by_risk(risks)
                    },
                    _ => unsafe { group.sum::<BITS, SPARSE>() },
                }
                (sums, ahead, step) = (group.sums, group.ahead, step.wrapping_add(tile.steps));
                right = right.wrapping_add(tile.steps.wrapping_mul(if BITS == 4 || SPARSE { LINE } else { 2 * LINE }));
                if let Some(addend) = addend {
                    each!(panel < PANELS, {
                        let scales = unsafe { self.0.line(zero, header, panel, 0) };
                        each!(row < ROWS, unsafe {
                            let so_far = zero.load(addend.at(row as isize).start.add(panel.wrapping_mul(LANES)));
                            let scale = zero.splat((*spacings.at(row as isize).start).scale);
                            sums[row][panel] = (dot.to_floats(sums[row][panel]) * scales).mul_add(scale, so_far);
                        });
                    });
                }
                each!(row < ROWS, {
                    let to = to.at(row as isize).start;
                    each!(panel < PANELS, unsafe { sums[row][panel].store(to.add(panel.wrapping_mul(LANES))) });
                });
                addend = Some(Strided { start: to.start.cast_const(), stride: to.stride });
                spacings.start = spacings.start.wrapping_add(1);
            });
        });
    }

    #[inline(always)]
    unsafe fn corrections<D: Dot>(
        &self,
        dot: D,
        first: *const u8,
        spacings: Strided<*const Spacing>,
    ) -> [[D::Register; PANELS]; ROWS] {
        let (&Tile { header, has_zeros, panel_stride, .. }, mut sums) = (self.0, [[dot.zero(); PANELS]; ROWS]);
        each!(row < ROWS, {
            each!(panel < PANELS, unsafe {
                let (spacing, own) = (&*spacings.at(row as isize).start, first.add(panel.wrapping_mul(panel_stride)));
                sums[row][panel] = correction::<D, BITS>(dot, spacing, own, header, has_zeros);
            });
        });
        sums
    }
}

/// What the zero points of both factors add to a row's sums with a group, which begins with so many lines of `header`.
#[inline(always)]
pub(super) unsafe fn correction<D: Dot, const BITS: usize>(
    dot: D,
    spacing: &Spacing,
    group: *const u8,
    header: usize,
    has_zeros: bool,
) -> D::Register {
    let (zero, lines) = (dot.zero(), group.cast::<[f32; LANES]>());
    // SAFETY, throughout: the header has these lines.
    let sums = match BITS {
        8 => dot.times(splat(zero, spacing.minus_zero.wrapping_add(D::OFFSET)), unsafe {
            zero.load(lines.add(1).cast::<f32>())
        }),
        4 if !has_zeros => splat(zero, spacing.minus_sum.wrapping_mul(8)),
        _ => zero,
    };
    if BITS == 16 || !has_zeros {
        return sums;
    }
    let zeros = unsafe { zero.load(lines.add(header.wrapping_sub(1)).cast::<f32>()) };
    sums.add_bits(dot.times(splat(zero, spacing.minus_sum), zeros))
}

/// One group of one tile, while it is summed.
struct Group<'a, D: Dot, const ROWS: usize, const PANELS: usize> {
    dot: D,
    tile: &'a Tile,
    rows: &'a [*const u8; ROWS],
    /// Its first line of integers, and its first step.
    right: *const u8,
    first: usize,
    sums: [[D::Register; PANELS]; ROWS],
    ahead: *const u8,
}

/// The ways to add a step: line by line, or both lines together; or so, but only some bits of the weights.
const APART: u8 = 0;
const TOGETHER: u8 = 1;
const LOW_BITS: u8 = 2;
const HIGH_BITS: u8 = 3;

impl<D: Dot, const ROWS: usize, const PANELS: usize> Group<'_, D, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn sum<const BITS: usize, const SPARSE: bool>(&mut self) {
        let (steps, mut step) = (self.tile.steps, 0isize);
        loop_alignment::align(&mut step);
        loop {
            if const { SPARSE } {
                unsafe { self.add_kept::<BITS>(step as usize) };
            } else if const { D::SATURATES && BITS < 16 } {
                unsafe { self.add::<BITS, TOGETHER>(step as usize) };
            } else {
                unsafe { self.add::<BITS, APART>(step as usize) };
            }
            step = step.wrapping_add(1);
            loop_alignment::hide(&mut step);
            if step as usize == steps {
                return;
            }
        }
    }

    /// The order of integers does not matter, so each way has a loop of its own, which is free of branches.
    #[inline(always)]
    unsafe fn sum_by_risk(&mut self, risks: &Risks) {
        let steps = self.tile.steps;
        each!(chunk < steps.div_ceil(Risks::OCTETS), unsafe {
            let first = chunk.wrapping_mul(Risks::OCTETS);
            let octets = self.first.wrapping_add(first)..self.first.wrapping_add(steps.min(first + Risks::OCTETS));
            let [safe, pairs, terms] = risks.sort::<D, PANELS>(self.dot, octets, self.rows, self.tile);
            self.add_each::<TOGETHER>(first, safe);
            if pairs | terms != 0 {
                self.add_each::<APART>(first, pairs);
                self.add_each::<LOW_BITS>(first, terms);
                self.add_each::<HIGH_BITS>(first, terms);
            }
        });
    }

    /// Adds the octets that have a bit.
    #[inline(always)]
    unsafe fn add_each<const WAY: u8>(&mut self, first: usize, mut bits: u64) {
        while bits != 0 {
            unsafe { self.add::<8, WAY>(first.wrapping_add(bits.trailing_zeros() as usize)) };
            bits &= bits.wrapping_sub(1);
        }
    }

    /// Returns where in a row a step lies.
    #[inline(always)]
    unsafe fn begin(&mut self, step: usize) -> isize {
        each!(panel < PANELS, prefetch(self.ahead.wrapping_add(panel.wrapping_mul(self.tile.panel_stride))));
        self.ahead = self.ahead.wrapping_offset(self.tile.prefetch.stride);
        unsafe { *self.tile.places.add(self.first).add(step) }
    }

    #[inline(always)]
    unsafe fn add_kept<const BITS: usize>(&mut self, step: usize) {
        let (dot, tile, at, zero) = (self.dot, self.tile, unsafe { self.begin(step) }, self.dot.zero());
        let (indexes, each) = (self.right.wrapping_sub(tile.index_lines.wrapping_mul(LINE)), BITS / 2);
        each!(panel < PANELS, unsafe {
            let b = tile.line(zero, self.right, panel, step);
            let indexes = dot.shifted(tile.line(zero, indexes, panel, step / each), (step % each * 2) as i32);
            // The last two bytes of a word are of the second four terms. A half is two bytes.
            let bytes = match BITS {
                8 => indexes.and_bits(splat(zero, 0x0303_0303)).xor_bits(splat(zero, 0x0404_0000)),
                _ => dot
                    .times(indexes.and_bits(splat(zero, 0x3_0003)), splat(zero, 0x202))
                    .xor_bits(splat(zero, 0x100_0100)),
            };
            each!(row < ROWS, {
                let a = dot.pick(self.rows[row].offset(at).cast::<i64>().read_unaligned(), bytes);
                let (sum, even) = (self.sums[row][panel], b.and_bits(splat(zero, 0x00ff_00ff)));
                self.sums[row][panel] = match BITS {
                    // A product alone cannot saturate.
                    8 if const { D::SATURATES } => dot.bytes(dot.bytes(sum, a, even), a, b.xor_bits(even)),
                    8 => dot.bytes(sum, a, b),
                    _ => dot.halves(sum, a, b),
                };
            });
        });
    }

    #[inline(always)]
    unsafe fn add<const BITS: usize, const WAY: u8>(&mut self, step: usize) {
        let (dot, at) = (self.dot, unsafe { self.begin(step) });
        if const { WAY != APART } {
            each!(panel < PANELS, unsafe {
                let b = [self.right::<BITS, WAY>(step, panel, 0), self.right::<BITS, WAY>(step, panel, 1)];
                each!(row < ROWS, {
                    let (a, sum) = ([self.left(row, at, 0), self.left(row, at, 1)], self.sums[row][panel]);
                    let (unsigned, signed) = if BITS == 4 { (b, a) } else { (a, b) };
                    self.sums[row][panel] = dot.octet(sum, unsigned, signed, if WAY == HIGH_BITS { 4 } else { 1 });
                });
            });
            return;
        }
        each!(word < 2, unsafe {
            let mut b = [dot.zero(); PANELS];
            each!(panel < PANELS, b[panel] = self.right::<BITS, WAY>(step, panel, word));
            each!(row < ROWS, {
                let (a, sums) = (self.left(row, at, word), &mut self.sums[row]);
                each!(panel < PANELS, {
                    sums[panel] = match BITS {
                        4 => dot.nibbles(sums[panel], b[panel], a),
                        8 => dot.bytes(sums[panel], a, b[panel]),
                        _ => dot.halves(sums[panel], a, b[panel]),
                    };
                });
            });
        });
    }

    #[inline(always)]
    unsafe fn left(&self, row: usize, at: isize, word: usize) -> D::Register {
        self.dot.zero().splat(unsafe { self.rows[row].offset(at).cast::<f32>().add(word).read_unaligned() })
    }

    #[inline(always)]
    unsafe fn right<const BITS: usize, const WAY: u8>(&self, step: usize, panel: usize, word: usize) -> D::Register {
        let line = if BITS == 4 { step } else { step.wrapping_mul(2).wrapping_add(word) };
        let words = unsafe { self.tile.line(self.dot.zero(), self.right, panel, line) };
        match (BITS, WAY) {
            (4, _) => if word == 0 { words } else { self.dot.shifted(words, 4) }.and_bits(splat(words, 0x0f0f_0f0f)),
            (_, LOW_BITS) => words.and_bits(splat(words, 0x0303_0303)),
            (_, HIGH_BITS) => self.dot.quarter(words),
            _ => words,
        }
    }
}
