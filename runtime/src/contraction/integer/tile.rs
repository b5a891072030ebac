//! The micro-kernels for integers: a tile of sums held in registers for the length of a group.
//!
//! A *step* is two words of each row: an octet of bytes, or four halves. They meet two lines, or with 4 bits one.

use gearsmith_core::contraction::{LINE, Risk};

use super::Spacing;
use crate::contraction::loop_alignment;
use crate::contraction::tile::{Strided, each};
use crate::simd::dot::{Dot, DotFn};
use crate::simd::{LANES, Primitives, Register, Vector, prefetch};

/// `sums = left × right + addend`, over some groups. Addresses are those of the first of them, and strides count bytes
/// unless they are between floats or spacings.
pub(super) struct Tile<'a> {
    /// How many such tiles lie below each other.
    pub count: usize,
    pub left: *const u8,
    /// Where in `left` each row begins, and where in a row each run.
    pub rows: *const isize,
    pub runs: &'a [isize],
    /// The bytes of a run within a group.
    pub run: isize,
    /// For each row, that of each group.
    pub spacings: Strided<*const Spacing>,
    pub groups: usize,
    pub right: *const u8,
    pub risks: *const u8,
    pub panel_stride: usize,
    /// The lines of a group before its integers, and whether the last has zero points.
    pub header: usize,
    pub has_zeros: bool,
    /// Each step asks the second cache for a line of this, in each panel.
    pub prefetch: Strided<*const u8>,
    pub sums: Strided<*mut f32>,
    /// Without it, the sums are stored as the integers that they are.
    pub addend: Option<Strided<*const f32>>,
}

/// # Safety
/// The tile's addresses are valid for its counts, and the CPU has the instructions.
pub(super) type Kernel = unsafe fn(&Tile<'_>);

/// The rows that a tile may have.
pub(super) const HEIGHTS: [usize; 5] = [1, 2, 4, 6, 8];

pub(super) const fn accumulators<D: Dot>(bits: usize) -> usize {
    D::ACCUMULATORS[(bits == 16) as usize]
}

/// By the place of its height among the [`HEIGHTS`], and its panels less one.
pub(super) const fn kernels<D: Dot, const BITS: usize>() -> [[Kernel; 4]; 5] {
    const fn of<D: Dot, const BITS: usize, const ROWS: usize>() -> [Kernel; 4] {
        [call::<D, BITS, ROWS, 1>, call::<D, BITS, ROWS, 2>, call::<D, BITS, ROWS, 3>, call::<D, BITS, ROWS, 4>]
    }
    [of::<D, BITS, 1>(), of::<D, BITS, 2>(), of::<D, BITS, 4>(), of::<D, BITS, 6>(), of::<D, BITS, 8>()]
}

unsafe fn call<D: Dot, const BITS: usize, const ROWS: usize, const PANELS: usize>(tile: &Tile<'_>) {
    if const { ROWS * PANELS <= accumulators::<D>(BITS) } {
        // SAFETY: a `Kernel` is called with a valid tile, on a CPU that has the instructions.
        unsafe { D::call(&Shaped::<BITS, ROWS, PANELS>(tile)) }
    } else {
        unreachable!("a tile is chosen to fit the registers");
    }
}

struct Shaped<'a, const BITS: usize, const ROWS: usize, const PANELS: usize>(&'a Tile<'a>);

#[inline(always)]
fn splat<R: Register>(zero: R, word: i32) -> R {
    zero.splat(f32::from_bits(word.cast_unsigned()))
}

// SAFETY, throughout: the tile's addresses are valid for its counts, as `Kernel` requires.
impl<const BITS: usize, const ROWS: usize, const PANELS: usize> DotFn for Shaped<'_, BITS, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn run<D: Dot>(&self, dot: D) {
        let (tile, zero, mut ahead) = (self.0, dot.zero(), self.0.prefetch.start);
        each!(index < tile.count, {
            let first = index.wrapping_mul(ROWS) as isize;
            let mut rows = [tile.left; ROWS];
            each!(row < ROWS, rows[row] = tile.left.wrapping_offset(unsafe { *tile.rows.offset(first).add(row) }));
            let (mut right, mut risks, mut spacings) = (tile.right, tile.risks, tile.spacings.at(first));
            let (to, mut addend, mut start) = (tile.sums.at(first), None, 0isize);
            if let Some(all) = tile.addend {
                addend = Some(all.at(first));
            }
            each!(_group < tile.groups, {
                let (header, mut sums) = (right, unsafe { self.corrections(dot, right, spacings) });
                right = right.wrapping_add(tile.header.wrapping_mul(LINE));
                each!(run < tile.runs.len(), {
                    let mut at = start.wrapping_add(unsafe { *tile.runs.as_ptr().add(run) });
                    let end = at.wrapping_add(tile.run);
                    loop_alignment::align(&mut at);
                    loop {
                        each!(panel < PANELS, prefetch(ahead.wrapping_add(panel.wrapping_mul(tile.panel_stride))));
                        unsafe { self.step(dot, &mut sums, (&rows, at), right, risks) };
                        right = right.wrapping_add(if BITS == 4 { LINE } else { 2 * LINE });
                        (ahead, risks) = (ahead.wrapping_offset(tile.prefetch.stride), risks.wrapping_add(1));
                        at = at.wrapping_add(8);
                        loop_alignment::hide(&mut at);
                        if at == end {
                            break;
                        }
                    }
                });
                if let Some(addend) = addend {
                    each!(panel < PANELS, {
                        let scales = unsafe { self.line(zero, header, panel, 0) };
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
                (start, spacings.start) = (start.wrapping_add(tile.run), spacings.start.wrapping_add(1));
            });
        });
    }
}

impl<const BITS: usize, const ROWS: usize, const PANELS: usize> Shaped<'_, BITS, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn line<R: Register>(&self, zero: R, first: *const u8, panel: usize, line: usize) -> R {
        let offset = panel.wrapping_mul(self.0.panel_stride).wrapping_add(line.wrapping_mul(LINE));
        unsafe { zero.load(first.add(offset).cast::<f32>()) }
    }

    /// What the zero points of both factors add to the sums of a group.
    #[inline(always)]
    unsafe fn corrections<D: Dot>(
        &self,
        dot: D,
        header: *const u8,
        spacings: Strided<*const Spacing>,
    ) -> [[D::Register; PANELS]; ROWS] {
        let (zero, mut sums) = (dot.zero(), [[dot.zero(); PANELS]; ROWS]);
        each!(row < ROWS, {
            let spacing = unsafe { &*spacings.at(row as isize).start };
            each!(panel < PANELS, {
                if BITS == 8 {
                    let columns = unsafe { self.line(zero, header, panel, 1) };
                    sums[row][panel] = dot.times(splat(zero, spacing.minus_zero.wrapping_add(D::OFFSET)), columns);
                } else if BITS == 4 && !self.0.has_zeros {
                    sums[row][panel] = splat(zero, spacing.minus_sum.wrapping_mul(8));
                }
            });
        });
        if BITS < 16 && self.0.has_zeros {
            each!(panel < PANELS, {
                let zeros = unsafe { self.line(zero, header, panel, self.0.header.wrapping_sub(1)) };
                each!(row < ROWS, {
                    let sum = splat(zero, unsafe { (*spacings.at(row as isize).start).minus_sum });
                    sums[row][panel] = sums[row][panel].add_bits(dot.times(sum, zeros));
                });
            });
        }
        sums
    }

    #[inline(always)]
    unsafe fn step<D: Dot>(
        &self,
        dot: D,
        sums: &mut [[D::Register; PANELS]; ROWS],
        (rows, at): (&[*const u8; ROWS], isize),
        right: *const u8,
        risks: *const u8,
    ) {
        let zero = dot.zero();
        macro_rules! left {
            ($row:expr, $word:expr) => {
                zero.splat(unsafe { rows[$row].offset(at).cast::<f32>().add($word).read_unaligned() })
            };
        }
        macro_rules! right {
            ($panel:expr, $word:expr) => {
                match (BITS, unsafe { self.line(zero, right, $panel, if BITS == 4 { 0 } else { $word }) }) {
                    (4, line) => {
                        if $word == 0 { line } else { dot.next_nibble(line) }.and_bits(splat(zero, 0x0f0f0f0f))
                    }
                    (_, line) => line,
                }
            };
        }
        macro_rules! octets {
            ($panel:expr, $risk:expr) => {{
                let b = [right!($panel, 0), right!($panel, 1)];
                each!(row < ROWS, {
                    let (a, sum) = ([left!(row, 0), left!(row, 1)], &mut sums[row][$panel]);
                    *sum = if BITS == 4 { dot.octet(*sum, b, a, $risk) } else { dot.octet(*sum, a, b, $risk) };
                });
            }};
        }
        if const { D::TAKES_RISKS && BITS == 4 } {
            each!(panel < PANELS, octets!(panel, Risk::None));
        } else if const { D::TAKES_RISKS && BITS == 8 } {
            each!(panel < PANELS, {
                let risk = unsafe { *risks.add(panel.wrapping_mul(self.0.panel_stride)) };
                if risk == Risk::None as u8 {
                    octets!(panel, Risk::None);
                } else if risk == Risk::BetweenLines as u8 {
                    octets!(panel, Risk::BetweenLines);
                } else {
                    octets!(panel, Risk::WithinLines);
                }
            });
        } else {
            each!(word < 2, {
                let mut b = [zero; PANELS];
                each!(panel < PANELS, b[panel] = right!(panel, word));
                each!(row < ROWS, {
                    let a = left!(row, word);
                    each!(panel < PANELS, {
                        sums[row][panel] = match BITS {
                            4 => dot.nibbles(sums[row][panel], b[panel], a),
                            8 => dot.bytes(sums[row][panel], a, b[panel]),
                            _ => dot.halves(sums[row][panel], a, b[panel]),
                        };
                    });
                });
            });
        }
    }
}
