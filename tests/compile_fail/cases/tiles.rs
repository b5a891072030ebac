use gearsmith::kernel;

#[kernel(shapes(x = [..], y = [..]))]
fn untiled(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t)]
fn typed(tile: Tile<T>, x: &[f32], y: &mut [f32], z: Vec<f32>) {}

#[kernel(tiling = t)]
fn no_output(tile: Tile<T>, x: &[f32]) {}

#[kernel(tiling = t, shapes(x = [.., n]))]
fn shapeless(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t, shapes(z = [..]))]
fn stranger(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t, shapes(x))]
fn malformed(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t, shapes(x = [.., n], y = [.., k]))]
fn unknown_dim(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t, shapes(x = [n], y = [n]), requires(n))]
fn unsure(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t, shapes(x = [m, n], y = [m], z = [n]))]
fn other_rows(tile: Tile<T>, x: &[f32], y: &mut [f32], z: &mut [f32]) {}

#[kernel(tiling = t, shapes(x = [n], y = [n]))]
fn two_dtypes<A, B>(tile: Tile<T>, x: &[A], y: &mut [B]) {}

#[kernel(tiling = t, shapes(x = [n], y = [n]), in_place(y = x))]
fn taken(tile: Tile<T>, x: &[f32], y: &mut [f32]) {}

#[kernel(tiling = t, shapes(x = [n, 2], y = [n]), in_place(y = x))]
fn reshaped(tile: Tile<T>, y: &mut [f32]) {}

#[kernel(tiling = t, shapes(x = [n], bias = [m], y = [n]))]
fn named_by_an_option(tile: Tile<T>, x: &[f32], bias: Option<&[f32]>, y: &mut [f32]) {}

mod rowless {
    #[gearsmith::tiling_data]
    pub struct Widths {
        width: u32,
    }

    const fn widths(_: &[&[usize]], _: &gearsmith::Hardware) -> Widths {
        Widths { width: 1 }
    }

    #[gearsmith::kernel(tiling = widths, shapes(x = [n], y = [n]))]
    fn copy(_tile: Tile<Widths>, x: &[f32], y: &mut [f32]) {
        y.copy_from_slice(x);
    }
}

mod aliased {
    #[allow(non_camel_case_types)]
    type f16 = f32;

    #[gearsmith::tiling_data]
    pub struct Whole {
        rows_per_tile: u32,
    }

    const fn whole(_: &[&[usize]], _: &gearsmith::Hardware) -> Whole {
        Whole { rows_per_tile: 1 }
    }

    #[gearsmith::kernel(tiling = whole, shapes(x = [n], y = [n]))]
    fn misread(_tile: Tile<Whole>, x: &[f16], y: &mut [f32]) {
        y.copy_from_slice(x);
    }
}

fn main() {}
