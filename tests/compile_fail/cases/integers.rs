use gearsmith::kernel;

#[kernel]
fn mixed(x: Row, n: Row<i32>) -> Row {
    x * n
}

#[kernel]
fn two_types(a: Row<u8>, b: Row<i32>) -> Row<i32> {
    a + b
}

#[kernel]
fn too_large(a: Row<u8>) -> (Row<u8>, Row<i64>, Row<u8>) {
    (a + 256, 9223372036854775808, 1u16)
}

#[kernel]
fn by_zero(a: Row<i32>) -> Row<i32> {
    a % 0
}

#[kernel]
fn unconverted(x: Row) -> Row<i8> {
    x
}

#[kernel]
fn untyped(x: Row) -> Row<i8> {
    cast(x)
}

#[kernel]
fn method(a: Row<i32>) -> Row<i32> {
    a.count_ones()
}

#[kernel]
fn bound(a: Row<i32>) -> Row<i32> {
    a.min(0.5)
}

fn main() {}
