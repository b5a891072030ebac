//! The micro-kernels for paired products. The choice among them changes no bit.

use gearsmith_core::Blocking;

use super::columns::Panel;
use super::{Scaled, TRIPLE};
use crate::Isa;
use crate::contraction::loop_alignment;
use crate::contraction::tile::{Strided, each};
use crate::kernel::SimdFn;
use crate::memory::CACHE_LINE;
use crate::simd::{LANES, Register, Simd, prefetch};

/// The rest of AVX-512's registers hold the factors of a step.
pub(super) const ACCUMULATORS: usize = 18;
pub(super) const MOST_HEIGHT: usize = 6;

/// `sums = left × right + addend`, over some terms.
pub(super) struct Tile {
    /// How many such tiles lie below each other.
    pub count: usize,
    pub left: Scaled,
    /// Only the last terms of a row are not whole steps.
    pub first: usize,
    pub terms: usize,
    /// With the floats between panels.
    pub right: Strided<*const f32>,
    pub panels: *const Panel,
    /// Each step asks the second cache for this, in each panel. The stride counts bytes.
    pub prefetch: Strided<*const u8>,
    pub sums: Strided<*mut f32>,
    pub addend: Strided<*const f32>,
}

impl Tile {
    /// Goes on below its tiles, which have this height.
    pub fn advance(&mut self, height: usize) {
        let rows = self.count * height;
        (self.left, self.prefetch) =
            (self.left.at(rows), self.prefetch.at((self.count * (self.terms / TRIPLE)) as isize));
        (self.sums, self.addend) = (self.sums.at(rows as isize), self.addend.at(rows as isize));
    }
}

/// # Safety
/// The tile's addresses are valid for its counts, and the CPU supports the instruction set.
type Kernel = unsafe fn(&Tile, Isa);

/// Where the terms of a row are when they meet the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broadcasts {
    /// Zen 4 would need an adder for each broadcast to a register.
    InMemory,
    /// Zen 5 would run out of loads.
    InRegisters,
}

impl Broadcasts {
    /// The way in which this CPU gains by pairs on an instruction set, if it does.
    pub(crate) fn of_this_cpu(isa: Isa) -> Option<Self> {
        let family = crate::isa::amd_family().filter(|_| isa == Isa::Avx512)?;
        Some(if family <= 0x19 { Self::InMemory } else { Self::InRegisters })
    }

    /// The tile has no more registers than the instruction set and [`ACCUMULATORS`] allow.
    pub(super) fn kernel(self, rows: usize, panels: usize) -> Kernel {
        const fn of<const IN_MEMORY: bool>() -> [[Kernel; Blocking::MOST_PANELS]; MOST_HEIGHT] {
            macro_rules! of {
                ($($rows:literal),*) => {
                    [$([
                        call::<IN_MEMORY, $rows, 1>,
                        call::<IN_MEMORY, $rows, 2>,
                        call::<IN_MEMORY, $rows, 3>,
                        call::<IN_MEMORY, $rows, 4>,
                    ]),*]
                };
            }
            of!(1, 2, 3, 4, 5, 6)
        }
        let all = match self {
            Self::InMemory => const { &of::<true>() },
            Self::InRegisters => const { &of::<false>() },
        };
        all[rows - 1][panels - 1]
    }
}

unsafe fn call<const IN_MEMORY: bool, const ROWS: usize, const PANELS: usize>(tile: &Tile, isa: Isa) {
    // SAFETY: a `Kernel` is called with a valid tile, on a CPU that supports `isa`.
    unsafe { Shaped::<IN_MEMORY, ROWS, PANELS>(tile).call(isa) }
}

struct Shaped<'a, const IN_MEMORY: bool, const ROWS: usize, const PANELS: usize>(&'a Tile);

// SAFETY, throughout: the tile's addresses are valid for its counts, as `Kernel` requires.
impl<const IN_MEMORY: bool, const ROWS: usize, const PANELS: usize> SimdFn for Shaped<'_, IN_MEMORY, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        if const { ROWS * PANELS <= ACCUMULATORS && ROWS * PANELS <= S::ACCUMULATORS } {
            unsafe { Self::tiles(self.0, simd.zero()) }
        } else {
            unreachable!("a tile is chosen to fit the registers");
        }
    }
}

impl<const IN_MEMORY: bool, const ROWS: usize, const PANELS: usize> Shaped<'_, IN_MEMORY, ROWS, PANELS> {
    #[inline(always)]
    unsafe fn tiles<R: Register>(tile: &Tile, zero: R) {
        // Each part subtracts its share of the pairs, so that the total never holds them all.
        let (share, mut ahead) = (zero.splat(-(tile.terms as f32) / tile.left.depth as f32), tile.prefetch);
        each!(index < tile.count, unsafe {
            let (first, mut rows, mut sums) = (index * ROWS, [std::ptr::null(); ROWS], [[zero; PANELS]; ROWS]);
            each!(row < ROWS, {
                let own = tile.left.at(first + row);
                let pairs = zero.splat((*own.header()).pairs) * share;
                rows[row] = own.terms().add(tile.first).cast_const();
                each!(panel < PANELS, {
                    sums[row][panel] = zero.load((*tile.panels.add(panel)).pairs.as_ptr()).mul_add(share, pairs);
                });
            });
            let (mut right, mut term, paired) = (tile.right, 0isize, (tile.terms / TRIPLE * TRIPLE) as isize);
            loop_alignment::align(&mut term);
            while term < paired {
                each!(panel < PANELS, {
                    let at = ahead.start.wrapping_offset(panel as isize * right.stride * size_of::<f32>() as isize);
                    // A low tile may be the only one, and then has to fetch all lines of a step.
                    each!(line < if ROWS < 4 { TRIPLE } else { 1 }, prefetch(at.wrapping_add(line * CACHE_LINE)));
                });
                Self::add_pair(&mut sums, &rows, term, right);
                Self::add_term(&mut sums, &rows, term + 2, Strided { start: right.start.add(2 * LANES), ..right });
                (term, right.start, ahead) = (term + TRIPLE as isize, right.start.add(TRIPLE * LANES), ahead.at(1));
                loop_alignment::hide(&mut term);
            }
            while term < tile.terms as isize {
                Self::add_term(&mut sums, &rows, term, right);
                (term, right.start) = (term + 1, right.start.add(LANES));
                loop_alignment::hide(&mut term);
            }
            each!(row < ROWS, {
                let (at, inverse) = ((first + row) as isize, zero.splat((*tile.left.at(first + row).header()).inverse));
                each!(panel < PANELS, {
                    let addend = zero.load(tile.addend.at(at).start.add(panel * LANES));
                    sums[row][panel].mul_add(inverse, addend).store(tile.sums.at(at).start.add(panel * LANES));
                });
            });
        });
    }

    #[inline(always)]
    unsafe fn add_pair<R: Register>(
        sums: &mut [[R; PANELS]; ROWS],
        rows: &[*const f32; ROWS],
        term: isize,
        right: Strided<*const f32>,
    ) {
        let (zero, mut b) = (sums[0][0], [[sums[0][0]; 2]; PANELS]);
        each!(panel < PANELS, unsafe {
            let line = right.at(panel as isize).start;
            b[panel] = [zero.load(line).in_order(), zero.load(line.add(LANES)).in_order()];
        });
        each!(row < ROWS, unsafe {
            let a = rows[row].offset(term);
            let held =
                if IN_MEMORY { [zero; 2] } else { [zero.splat(*a).in_order(), zero.splat(*a.add(1)).in_order()] };
            each!(panel < PANELS, {
                let [u, v] = match IN_MEMORY {
                    true => [b[panel][1].add_broadcast(a), b[panel][0].add_broadcast(a.add(1))],
                    false => [b[panel][1] + held[0], b[panel][0] + held[1]],
                };
                sums[row][panel] = u.mul_add(v, sums[row][panel]).in_order();
            });
        });
    }

    #[inline(always)]
    unsafe fn add_term<R: Register>(
        sums: &mut [[R; PANELS]; ROWS],
        rows: &[*const f32; ROWS],
        term: isize,
        right: Strided<*const f32>,
    ) {
        let (zero, mut b) = (sums[0][0], [sums[0][0]; PANELS]);
        each!(panel < PANELS, b[panel] = unsafe { zero.load(right.at(panel as isize).start) });
        each!(row < ROWS, unsafe {
            let a = rows[row].offset(term);
            each!(panel < PANELS, {
                sums[row][panel] = match IN_MEMORY {
                    true => b[panel].mul_add_broadcast(a, sums[row][panel]),
                    false => b[panel].mul_add(zero.splat(*a), sums[row][panel]),
                }
                .in_order();
            });
        });
    }
}
