use gearsmith::kernel;

#[kernel(dtype(f32))]
fn key(x: Row) -> Row {
    x
}

#[kernel(dtypes(f32, f64))]
fn dtype(x: Row) -> Row {
    x
}

#[kernel(cores = 1, cores = 2)]
fn twice(x: Row) -> Row {
    x
}

#[kernel(cores = 1 + 1)]
fn syntax(x: Row) -> Row {
    x
}

#[kernel(input_shape = "x:-1,-1", dynamic_dims = "1,2;3")]
fn gear(x: Row) -> Row {
    x
}

#[kernel(inputs(y = [4]))]
fn input(x: Row) -> Row {
    x
}

#[kernel(inputs(x = [4]))]
fn missing(x: Row, w: Row) -> Row {
    x * w
}

#[kernel(attrs(alpah = 1.0))]
fn default(x: Row, alpha: f32) -> Row {
    x * alpha
}

#[kernel(inputs(x = [n]), gears(n = [4, 5]))]
fn odd(x: Row) -> Row {
    let (a, b) = split(x);
    a * b
}

#[kernel(outputs(a, b))]
fn named(x: Row) -> Row {
    x
}

fn main() {}
