//! The files of `kernels/`, which are built in and parsed once.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::thread::LocalKey;

use include_dir::{Dir, include_dir};

use super::parameters::type_parts;

pub(super) static KERNELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/kernels");
pub(super) const PRELUDE: &str = "prelude.rs";

/// The functions that every kernel may call.
pub(super) fn prelude() -> Rc<[syn::Item]> {
    thread_local!(static PARSED: OnceCell<Rc<[syn::Item]>> = const { OnceCell::new() });
    kept(&PARSED, || items(PRELUDE).into())
}

/// The standard operators that `gearsmith::lang` has, besides those that are functions of the row form anyway.
pub(super) const CALLABLE: [&str; 10] = [
    "elu",
    "hardsigmoid",
    "hardswish",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "mish",
    "quick_gelu",
    "rms_norm",
    "softmax",
];

/// The [`CALLABLE`] operators as helpers. Their rows are the caller's, so they lose the parameters that place rows.
pub(super) fn callable_operators() -> Rc<[syn::Item]> {
    thread_local!(static PARSED: OnceCell<Rc<[syn::Item]>> = const { OnceCell::new() });
    let helper = |item| {
        let syn::Item::Fn(mut function) = item else { return None };
        let has_value = |parameter: &syn::FnArg| !matches!(parameter, syn::FnArg::Typed(it) if type_parts(&it.ty).is_some_and(|(name, _)| name.starts_with("Ax")));
        function.sig.inputs = function.sig.inputs.into_iter().filter(has_value).collect();
        CALLABLE.iter().any(|name| function.sig.ident == name).then_some(syn::Item::Fn(function))
    };
    kept(&PARSED, || {
        ["activations.rs", "norms.rs", "softmax.rs"].into_iter().flat_map(items).filter_map(helper).collect()
    })
}

fn items(file: &str) -> Vec<syn::Item> {
    let text = KERNELS.get_file(file).and_then(|file| file.contents_utf8()).expect("it is a built-in file");
    syn::parse_file(text).expect("the built-in kernels are valid Rust").items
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
