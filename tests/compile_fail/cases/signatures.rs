use gearsmith::kernel;

#[kernel]
fn sliced(x: Row, n: usize, w: &[f32]) -> Row {
    x
}

#[kernel]
fn stored(x: Row<u16>, sums: PerColumn) -> PerColumn<i32> {
    x
}

#[kernel]
fn scalar_only(s: f32) -> Row {
    s
}

#[kernel]
fn nothing(x: Row) {
    x
}

#[kernel]
fn scalar_result(x: Row) -> f32 {
    sum(x)
}

#[kernel]
fn generic<T>(x: Row) -> Row {
    x
}

#[kernel]
fn two_axes(x: Row, dim: Axis, groups: Groups) -> Row {
    x
}

#[kernel]
fn nameless(x: Row, (a, b): (f32, f32)) -> Row {
    x
}

#[kernel]
fn switched(x: Row, a: bool, b: bool, c: bool, d: bool, e: bool, f: bool, g: bool) -> Row {
    x
}

#[kernel]
struct NotAFunction;

#[kernel]
mod vague {
    fn one(x: Row) -> Row {
        x
    }
}

fn main() {}
