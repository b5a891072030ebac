//! The files of `kernels/`, which are built in and parsed once.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::thread::LocalKey;

use include_dir::{Dir, include_dir};

pub(super) static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
pub(super) const PRELUDE: &str = "prelude.rs";

/// The functions that every kernel may call.
pub(super) fn prelude() -> Rc<[syn::Item]> {
    thread_local!(static PARSED: OnceCell<Rc<[syn::Item]>> = const { OnceCell::new() });
    kept(&PARSED, || {
        let text = KERNELS.get_file(PRELUDE).and_then(|file| file.contents_utf8()).unwrap_or_default();
        syn::parse_file(text).expect("the prelude is valid Rust").items.into()
    })
}

thread_local!(static EXPANDING: Cell<bool> = const { Cell::new(false) });

/// Says that this thread runs a macro, so that its tokens may be the compiler's.
pub(crate) fn enter_a_macro() {
    EXPANDING.set(true);
}

/// A macro's tokens die with its expansion, so only those made outside one can be kept.
pub(super) fn kept<T: Clone>(cell: &'static LocalKey<OnceCell<T>>, parse: impl FnOnce() -> T) -> T {
    if EXPANDING.get() { parse() } else { cell.with(|parsed| parsed.get_or_init(parse).clone()) }
}
