//! Kernels that `specs/graphs.toml` reaches through `kernels`, one of them in the tile form.

use gearsmith::{Hardware, kernel};

#[gearsmith::tiling_data]
pub struct Pairs {
    rows_per_tile: u32,
}

const fn tiling(_shapes: &[&[usize]], _hardware: &Hardware) -> Pairs {
    Pairs { rows_per_tile: 2 }
}

/// Adds steps to bytes, where a mask allows.
#[kernel(tiling = tiling, shapes(y = [.., n], steps = [n], mask = [.., n]), in_place(y = x), requires(n % 2 == 0))]
pub fn brighten(_tile: Tile<Pairs>, y: &mut [u8], steps: &[i8], mask: Option<&[bool]>) {
    for (at, (y, &step)) in y.iter_mut().zip(steps.iter().cycle()).enumerate() {
        *y = y.saturating_add_signed(if mask.is_none_or(|mask| mask[at]) { step } else { 0 });
    }
}

#[kernel(tiling = tiling, shapes(x = [.., d], y = [.., d / 2]), dtypes(u8, bool, f32))]
pub fn every_other<T: Element>(_tile: Tile<Pairs>, x: &[T], y: &mut [T]) {
    y.iter_mut().zip(x.iter().step_by(2)).for_each(|(y, &x)| *y = x);
}
