use gearsmith::tiling_data;

#[tiling_data(packed)]
struct WithArguments {}

#[tiling_data]
enum NotAStruct {}

#[tiling_data]
struct Nameless(u32);

#[tiling_data]
struct Generic<T> {
    value: T,
}

#[tiling_data]
#[repr(C)]
struct Represented {}

fn main() {}
