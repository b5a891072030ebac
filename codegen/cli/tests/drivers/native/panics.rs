//! A kernel's panic stops at the C boundary. The library is made in this process, as `gearsmith build` would export it.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use gearsmith::__private::capi::{CTensor, Handle, Library, guard, last_error};

#[gearsmith::tiling_data]
pub struct Rows {
    pub rows_per_tile: u32,
}

pub const fn tiling(_: &[&[usize]], _: &gearsmith::Hardware) -> Rows {
    Rows { rows_per_tile: 1 }
}

#[gearsmith::kernel(tiling = tiling, shapes(x = [.., n], y = [.., n]))]
pub fn fussy(_tile: gearsmith::Tile<Rows>, x: &[f32], y: &mut [f32]) {
    assert!(x[0] >= 0.0, "a negative row");
    y.copy_from_slice(x);
}

static ENTRIES: [&gearsmith::Entry; 1] = [&fussy::ENTRY];
static LIBRARY: Library = Library::new(&ENTRIES, &[]);
gearsmith::export_library!("fussy_", LIBRARY);

unsafe extern "C" {
    fn fussy_CreateSession(options: *const u8, count: usize, session: *mut Handle) -> i32;
    fn fussy_CreateStream(session: Handle, stream: *mut Handle) -> i32;
    fn fussy_SynchronizeStream(stream: Handle) -> i32;
    fn fussy_Run(workspace: *mut u8, size: u64, executor: Handle, stream: Handle) -> i32;
}

#[test]
fn a_panic_is_a_status_and_the_library_goes_on() {
    let (mut x, mut y, shape) = ([1.0f32, 2.0, -3.0, 4.0], [0.0f32; 4], [2i64, 2]);
    let [x, y] = [x.as_mut_ptr(), y.as_mut_ptr()];
    let [input, output] = [x, y].map(|data| {
        let (data, shape) = (data.cast(), shape.as_ptr());
        CTensor { data, device: 0, device_id: 0, rank: 2, dtype: 0x12002, shape, strides: null(), byte_offset: 0 }
    });
    let ([mut session, mut stream, mut executor], mut size) = ([Handle::NULL; 3], 0);
    // SAFETY: every pointer is to a local that outlives the work.
    unsafe {
        assert_eq!((fussy_CreateSession(null(), 0, &mut session), fussy_CreateStream(session, &mut stream)), (0, 0));
        assert_eq!(guard(|| LIBRARY.plan_entry(0, session, [&[&input], &[&output]], &[], &mut size, &mut executor)), 0);

        assert_eq!(fussy_Run(null_mut(), 0, executor, Handle::NULL), 561000);
        assert_eq!(CStr::from_ptr(last_error()), c"a kernel panicked: a negative row");
        assert_eq!((fussy_Run(null_mut(), 0, executor, stream), fussy_SynchronizeStream(stream)), (0, 561000));
        assert_eq!(CStr::from_ptr(last_error()), c"fussy: a kernel panicked: a negative row");

        x.add(2).write(3.0);
        assert_eq!((fussy_Run(null_mut(), 0, executor, stream), fussy_SynchronizeStream(stream)), (0, 0));
        assert_eq!(y.cast::<[f32; 4]>().read(), [1.0, 2.0, 3.0, 4.0]);
    }
}
