//! Gearsmith's macros. Use them through the `gearsmith` crate.

#[cfg(feature = "expand")]
use gearsmith_codegen::macros;
use proc_macro::TokenStream;

/// Compiles a function to SIMD kernels, for each of its gears and dtypes.
///
/// The function becomes one of the same name that takes `View`s and returns `Tensor`s, and a module of that name with
/// `plan` and `ENTRY`. Its body is in the row form, which `gearsmith::lang` describes, or in the tile form, which
/// `gearsmith::Tile` does. On an inline module, the macro takes the function of the module's name, with the other
/// functions as its helpers.
///
/// The arguments are the keys of a spec's `[op.*]`, and all are optional:
///
/// | Argument | Meaning |
/// |---|---|
/// | `dtypes(f32, f16, bf16)` | What it is built for. The default is `f32` |
/// | `input_shape = "x:-1,4096"`, `dynamic_dims = "1;8"` | Shapes and gears in Ascend's notation |
/// | `inputs(x = [rows, 4096])`, `gears(rows = [1, "2~16"])`, `bounds(rows = "1~512")` | The same over named dims. With no shapes, it takes any |
/// | `attrs(epsilon = 1e-5)` | Values for parameters that are not tensors. The others are arguments of the call |
/// | `runtime_attrs(epsilon)` | Makes one an argument although it has a value |
/// | `outputs(y, rstd)` | The outputs' names |
/// | `alias(name)` | Another `kind` by which specs know it |
/// | `on_miss = "error"`, `cores = 4`, `deterministic`, … | Options |
#[cfg(feature = "expand")]
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    macros::kernel(arguments.into(), item.into()).into()
}

/// Gives a struct the layout of Ascend's tiling data, and implements `gearsmith::TilingData` for it.
#[cfg(feature = "expand")]
#[proc_macro_attribute]
pub fn tiling_data(arguments: TokenStream, item: TokenStream) -> TokenStream {
    macros::tiling_data(arguments.into(), item.into()).into()
}

/// Compiles a spec into a module of the spec's name. The path is relative to the crate's `Cargo.toml`.
///
/// A change to the spec, or to a kernel file that it lists, rebuilds the crate. Operator packages are found only by a
/// build script or the CLI.
#[cfg(feature = "expand")]
#[proc_macro]
pub fn include_spec(path: TokenStream) -> TokenStream {
    macros::include_spec(path.into()).into()
}

/// This crate's manifest and `src` folder, as an array of paths and texts. A macro is all that such a crate can export.
#[cfg(feature = "sources")]
#[doc(hidden)]
#[proc_macro]
pub fn __sources(_: TokenStream) -> TokenStream {
    let mut files = format!("(\"Cargo.toml\", {:?}),", include_str!("../Cargo.toml"));
    static SRC: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
    let mut folders = vec![&SRC];
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        for file in folder.files() {
            let (path, text) = (format!("src/{}", file.path().display()), String::from_utf8_lossy(file.contents()));
            files += &format!("({path:?}, {text:?}),");
        }
    }
    format!("[{files}]").parse().expect("string literals are tokens")
}
