//! 3×3 convolution by Winograd's F(4×4, 3×3): 36 multiplications for a tile of 16 outputs, in place of 144.
//!
//! Pixels and weights are taken as polynomials, evaluated at 0, ±[`A`], ±[`B`] and ∞ along each axis, multiplied point
//! by point, and interpolated. The weights are transformed as they are used, so they are stored as for any other path.

use std::cell::Cell;
use std::marker::PhantomData;

use gearsmith_core::{Blocking, DType, Dim};

use super::band::Bands;
use super::multiply::{Left, Multiply, Panels};
use super::output::STRIP;
use super::plane::Plane;
use super::tile::Loop;
use super::{ContractionCall, chunks};
use crate::kernel::{SimdFn, with_storage};
use crate::simd::{Fold, LANES, Register, Simd, Storage, Vector};

/// These lose less than half as much to rounding as 1 and 2, and their powers are exact.
const A: f32 = 0.625;
const B: f32 = 1.5;

const TILE: usize = Blocking::TILE;
const SIDE: usize = TILE + 2;
const POINTS: usize = SIDE * SIDE;

/// A tile is rounded at the size of its largest terms. It is used only if no pixel's outputs are more than this many
/// times smaller than the tile's, as roots of mean squares.
const MOST_CONTRAST: f32 = 16.0;

/// The tiles of one product.
const MOST_TILES: usize = 48;

pub(super) struct Winograd<'a> {
    /// Its blocking's `depth` is the most channels whose weights are transformed at once.
    pub call: &'a ContractionCall<'a>,
    pub bands: &'a Bands<'a>,
}

/// For each point, a matrix with a row per tile.
#[derive(Clone, Copy)]
struct Points {
    start: *mut f32,
    point: usize,
    tile: usize,
}

impl Points {
    #[inline(always)]
    fn at(&self, point: usize, tile: usize) -> *mut f32 {
        self.start.wrapping_add(point * self.point + tile * self.tile)
    }
}

// SAFETY, throughout: the band is staged in whole tiles, and the buffers have the floats that were asked for.
impl Winograd<'_> {
    /// Down and across a band of so many lines.
    fn tiles(&self, lines: usize) -> [usize; 2] {
        [lines, self.bands.output[1]].map(|side| side.div_ceil(TILE))
    }

    /// An odd number of cache lines lies between points, so that those of a tile fall into different sets.
    fn points(&self, start: *mut f32, columns: usize) -> Points {
        let (tiles, tile) = (Dim::product(&self.tiles(self.bands.most_lines())), columns.next_multiple_of(LANES));
        Points { start, point: tiles.saturating_mul(tile) | LANES, tile }
    }

    /// Of the transformed tiles; and of the products, after which come the transformed weights.
    pub fn floats(&self) -> [usize; 2] {
        let all = |columns| self.points(std::ptr::null_mut(), columns).point.saturating_mul(POINTS);
        [all(self.bands.pitch), all(STRIP).saturating_add(SIDE * ((self.call.blocking.depth as usize * STRIP) | LANES))]
    }

    /// Transforms a staged band.
    pub unsafe fn take(&self, band: *const f32, lines: usize, tiles: *mut f32) {
        let Bands { width, pitch, .. } = *self.bands;
        unsafe {
            Evaluate { band, width, pitch, tiles: self.tiles(lines), to: self.points(tiles, pitch) }.call(self.call.isa)
        }
    }

    /// Multiplies the transformed tiles by a strip of `weights`, and fetches the next strip.
    pub unsafe fn multiply(
        &self,
        tiles: *mut f32,
        lines: usize,
        (weights, then): (Panels, Option<Panels>),
        panels: usize,
        products: *mut f32,
    ) {
        let (channels, count) = (self.bands.pitch, Dim::product(&self.tiles(lines)));
        let (tiles, products) = (self.points(tiles, channels), self.points(products, STRIP));
        let offsets: [isize; MOST_TILES] = std::array::from_fn(|tile| (tile * tiles.tile) as isize);
        for part in chunks(0..channels, self.call.blocking.depth as usize) {
            let line = Points { start: products.at(POINTS, 0), point: (part.len() * STRIP) | LANES, tile: STRIP };
            let next = if part.end < channels { Some(weights.at(part.end, 0)) } else { then };
            for point in 0..POINTS {
                if point % SIDE == 0 {
                    let (from, down, depth) = (weights.at(part.start, 0), point / SIDE, part.len());
                    let weights = Weights { from, channels, depth, panels, down, to: line };
                    unsafe { with_storage!(from.dtype, T => Stored::<T>(weights, PhantomData).call(self.call.isa)) };
                }
                let right = Panels::of(Plane::floats(line.at(point % SIDE, 0), line.tile));
                let prefetch = next.filter(|_| point % 4 == 0).map(|next| next.at(point / 4 * channels, 0));
                for rows in chunks(0..count, MOST_TILES) {
                    let start = tiles.at(point, rows.start).wrapping_add(part.start);
                    let left = Left { start, rows: &offsets[..rows.len()], segments: Loop::ONCE, k: part.len() };
                    let sums = Plane::floats(products.at(point, rows.start), products.tile);
                    let addend = (part.start > 0).then_some(sums);
                    unsafe { Multiply { left, right, panels, sums, addend, prefetch }.run(self.call) };
                }
            }
        }
    }

    /// Turns the products into a row of `sums` for each pixel, and returns whether they are accurate. The transforms
    /// spread a NaN over its tile, make one of an infinity, and spread the rounding error of a large pixel.
    pub unsafe fn give(
        &self,
        products: *mut f32,
        lines: usize,
        filters: usize,
        bias: Option<Plane>,
        sums: Plane,
    ) -> bool {
        debug_assert!(sums.dtype == DType::F32);
        let (from, size) = (self.points(products, STRIP), [lines, self.bands.output[1]]);
        let interpolate = Interpolate { from, size, filters, bias, sums, is_accurate: Cell::new(false) };
        unsafe { interpolate.call(self.call.isa) };
        interpolate.is_accurate.get()
    }
}

#[derive(Clone, Copy)]
struct Evaluate {
    band: *const f32,
    width: usize,
    pitch: usize,
    tiles: [usize; 2],
    to: Points,
}

impl SimdFn for Evaluate {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Self { band, width, pitch, tiles, to }, zero) = (*self, simd.zero());
        for tile in 0..tiles[0] * tiles[1] {
            let corner = band.wrapping_add((tile / tiles[1] * width + tile % tiles[1]) * TILE * pitch);
            for register in 0..pitch.div_ceil(LANES) {
                let mut lines = [[zero; SIDE]; SIDE];
                for (y, line) in lines.iter_mut().enumerate() {
                    let first = corner.wrapping_add(y * width * pitch + register * LANES);
                    for (x, pixel) in line.iter_mut().enumerate() {
                        *pixel = unsafe { zero.load(first.add(x * pitch)) };
                    }
                    *line = evaluate(*line);
                }
                for x in 0..SIDE {
                    for (y, value) in evaluate(column(&lines, x)).iter().enumerate() {
                        unsafe { value.store(to.at(y * SIDE + x, tile).add(register * LANES)) };
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn column<R: Copy, const N: usize>(lines: &[[R; N]; SIDE], x: usize) -> [R; SIDE] {
    [lines[0][x], lines[1][x], lines[2][x], lines[3][x], lines[4][x], lines[5][x]]
}

/// `x · factor + y`.
#[inline(always)]
fn axpy<R: Vector>(x: R, factor: f32, y: R) -> R {
    x.mul_add(x.splat(factor), y)
}

/// For each point, the pixels times the coefficients of the polynomial that is 0 at all other points.
#[inline(always)]
fn evaluate<R: Vector>(d: [R; SIDE]) -> [R; SIDE] {
    let (sum, product) = (A * A + B * B, A * A * B * B);
    let (even_a, odd_a) = (axpy(d[2], -B * B, d[4]), axpy(d[1], -B * B, d[3]));
    let (even_b, odd_b) = (axpy(d[2], -A * A, d[4]), axpy(d[1], -A * A, d[3]));
    [
        axpy(d[0], product, axpy(d[2], -sum, d[4])),
        axpy(odd_a, A, even_a),
        axpy(odd_a, -A, even_a),
        axpy(odd_b, B, even_b),
        axpy(odd_b, -B, even_b),
        axpy(d[1], product, axpy(d[3], -sum, d[5])),
    ]
}

/// Three weights as a polynomial, at each point.
#[inline(always)]
fn spread<R: Vector>(g: [R; 3]) -> [R; SIDE] {
    let (even_a, even_b) = (axpy(g[2], A * A, g[0]), axpy(g[2], B * B, g[0]));
    [g[0], axpy(g[1], A, even_a), axpy(g[1], -A, even_a), axpy(g[1], B, even_b), axpy(g[1], -B, even_b), g[2]]
}

/// Four outputs from the products, each divided by what its polynomial of [`evaluate`] is at its own point.
#[inline(always)]
fn interpolate<R: Vector>(m: [R; SIDE]) -> [R; TILE] {
    let (at_a, at_b) = (1.0 / (2.0 * A * A * (A * A - B * B)), 1.0 / (2.0 * B * B * (B * B - A * A)));
    let (even_a, odd_a, even_b, odd_b) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
    [
        axpy(even_a, at_a, axpy(even_b, at_b, m[0] * m[0].splat(1.0 / (A * A * B * B)))),
        axpy(odd_a, A * at_a, odd_b * odd_b.splat(B * at_b)),
        axpy(even_a, A * A * at_a, even_b * even_b.splat(B * B * at_b)),
        axpy(odd_a, A * A * A * at_a, axpy(odd_b, B * B * B * at_b, m[5])),
    ]
}

/// Transforms `depth` of the `channels` for the six points of line `down`, which then stay in the cache.
#[derive(Clone, Copy)]
struct Weights {
    from: Panels,
    channels: usize,
    depth: usize,
    panels: usize,
    down: usize,
    to: Points,
}

struct Stored<T>(Weights, PhantomData<T>);

impl<T: Storage> SimdFn for Stored<T> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Weights { from, channels, depth, panels, down, to }, zero) = (self.0, simd.zero());
        let (tap, point) = (channels * LANES, zero.splat([0.0, A, -A, B, -B, 0.0][down]));
        for panel in 0..panels {
            let first = from.at(0, panel).start.cast::<T>();
            for channel in 0..depth {
                let mut line = [zero; 3];
                for (x, value) in line.iter_mut().enumerate() {
                    let top = first.wrapping_add(channel * LANES + x * tap);
                    *value = unsafe {
                        match down {
                            0 => zero.load(top),
                            5 => zero.load(top.add(6 * tap)),
                            _ => (zero.load(top.add(6 * tap)).mul_add(point, zero.load(top.add(3 * tap))))
                                .mul_add(point, zero.load(top)),
                        }
                    };
                }
                for (across, value) in spread(line).iter().enumerate() {
                    unsafe { value.store(to.at(across, channel).add(panel * LANES)) };
                }
            }
        }
    }
}

struct Interpolate {
    from: Points,
    size: [usize; 2],
    filters: usize,
    bias: Option<Plane>,
    sums: Plane,
    is_accurate: Cell<bool>,
}

impl SimdFn for Interpolate {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Self { from, size: [height, width], filters, bias, sums, .. }, zero) = (self, simd.zero());
        let (across, mut worst) = (width.div_ceil(TILE), zero);
        for tile in 0..height.div_ceil(TILE) * across {
            let (top, left) = (tile / across * TILE, tile % across * TILE);
            // The sums of squares of each pixel's outputs, and of some products.
            let (mut pixels, mut terms) = ([zero; TILE * TILE], zero);
            for panel in 0..filters.div_ceil(LANES) {
                let mut lines = [[zero; TILE]; SIDE];
                for (y, line) in lines.iter_mut().enumerate() {
                    let mut products = [zero; SIDE];
                    for (x, product) in products.iter_mut().enumerate() {
                        *product = unsafe { zero.load(from.at(y * SIDE + x, tile).add(panel * LANES)) };
                        // These show a large pixel that no output does, because its weights are 0.
                        if matches!((y, x), (1, 0 | 1 | 5) | (0 | 5, 1)) {
                            terms = product.mul_add(*product, terms);
                        }
                    }
                    *line = interpolate(products);
                }
                let bias = match bias {
                    Some(bias) => unsafe {
                        zero.load_short(bias.start.cast::<f32>().add(panel * LANES), LANES.min(filters - panel * LANES))
                    },
                    None => zero,
                };
                for x in 0..TILE {
                    for (y, &value) in interpolate(column(&lines, x)).iter().enumerate() {
                        let value = value + bias;
                        pixels[y * TILE + x] = value.mul_add(value, pixels[y * TILE + x]);
                        if top + y < *height && left + x < *width {
                            let row = ((top + y) * width + left + x) as isize * sums.row;
                            unsafe { value.store(sums.start.cast::<f32>().offset(row).add(panel * LANES)) };
                        }
                    }
                }
            }
            let pixels = S::Register::fold_each(pixels, Fold::Sum);
            let total = (pixels + terms).fold_lanes(Fold::Sum);
            let least = total * zero.splat(1.0 / (LANES as f32 * MOST_CONTRAST * MOST_CONTRAST));
            // SAFETY: each table has an element for each lane.
            let (y, x) = unsafe { (zero.load(PLACES[0].as_ptr()), zero.load(PLACES[1].as_ptr())) };
            let is_inside = y.lt(zero.splat((height - top) as f32)) & x.lt(zero.splat((width - left) as f32));
            // A total that is not finite makes this +∞ or NaN.
            worst = worst.maximum(S::Register::select(is_inside, least - pixels, zero));
        }
        self.is_accurate.set(worst.fold_lanes(Fold::Max).first() == 0.0);
    }
}

/// The line and the column of each pixel of a tile.
const PLACES: [[f32; LANES]; 2] = [
    [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0, 2.0, 3.0, 3.0, 3.0, 3.0],
    [0.0, 1.0, 2.0, 3.0, 0.0, 1.0, 2.0, 3.0, 0.0, 1.0, 2.0, 3.0, 0.0, 1.0, 2.0, 3.0],
];
