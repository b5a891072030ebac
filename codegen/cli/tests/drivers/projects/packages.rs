//! Operator packages, and build scripts.

use crate::manual::blocks;
use crate::{Folder, SPEC, checkout};

const KERNELS: &str = "#[gearsmith::kernel]\npub fn double(x: Row) -> Row {\n    x + x\n}\n";

impl Folder {
    /// The package `my-ops` in `ops`, which lists `kernels`; and `app`, whose spec needs it.
    fn with_operators(kernels: &str, more: &str) -> Self {
        let folder = Self::new();
        let runtime = format!("[dependencies]\ngearsmith = {{ path = {} }}", checkout("runtime"));
        folder.package("ops", "my-ops", &format!("{runtime}\n[package.metadata.gearsmith]\nkernels = {kernels}"));
        folder.write("ops/src/lib.rs", "pub mod kernels;").write("ops/src/kernels.rs", KERNELS);
        folder.package(
            "app",
            "caller",
            &format!("{runtime}\nops = {{ package = \"my-ops\", path = \"../ops\" }}\n{more}"),
        );
        folder.write("app/demo.toml", SPEC.replace("softmax", "double"));
        folder
    }
}

#[test]
fn kernels_are_found_among_the_dependencies() {
    let folder = Folder::with_operators(r#"[{ path = "src/kernels.rs", module = "kernels" }]"#, "");
    assert_eq!(folder.gearsmith("check app/demo.toml").succeeds().stderr, "");

    folder.write("demo.toml", folder.read("app/demo.toml"));
    folder.gearsmith("check demo.toml").fails("`double`");
    folder.write("Cargo.toml", "[workspace]\nmembers = [\"app\"]\n").gearsmith("check demo.toml").succeeds();
}

#[test]
fn a_faulty_listing_is_an_error() {
    let cases = [
        ("[1]", "ops/Cargo.toml` is malformed: each of `kernels` must be a path, or a table with `path` and `module`"),
        (r#"["src/absent.rs"]"#, "ops/src/absent.rs`: "),
    ];
    for (kernels, message) in cases {
        Folder::with_operators(kernels, "").gearsmith("check app/demo.toml").fails(message);
    }
}

#[test]
fn a_failure_of_cargo_matters_only_if_a_kind_is_unknown() {
    let folder = Folder::with_operators(r#"["src/kernels.rs"]"#, "absent = { path = \"absent\" }");
    let warning = "warning: operator packages were not looked for, since `cargo metadata` failed";
    folder.gearsmith("check app/demo.toml").fails("`double`").says(warning).says("absent/Cargo.toml");
    folder.write("app/demo.toml", SPEC).gearsmith("check app/demo.toml").succeeds().says(warning);
}

#[test]
fn a_build_script_follows_the_files_that_it_read() {
    let generator = format!("[build-dependencies]\ngearsmith-codegen = {{ path = {} }}", checkout("codegen"));
    let folder = Folder::with_operators(r#"["src/kernels.rs"]"#, &generator);
    for file in ["build.rs", "src/lib.rs"] {
        let in_the_manual =
            blocks("generating.md", "rust").into_iter().find(|it| it.starts_with(&format!("// {file}")));
        folder.write(&format!("app/{file}"), in_the_manual.unwrap());
    }
    let main = "fn main() {
        let y = caller::demo::scores(gearsmith::View::new(&[3.0f32; 8], [2, 4]).unwrap()).unwrap();
        print!(\"{:?}\", y.as_slice::<f32>().unwrap()[0]);
    }";
    folder.write("app/src/main.rs", main);

    let run = "run --manifest-path app/Cargo.toml";
    folder.cargo(run).prints("6.0");
    assert!(!folder.cargo(run).stderr.contains("Compiling caller"));
    folder.write("ops/src/kernels.rs", KERNELS.replace('+', "*")).cargo(run).prints("9.0");
}

#[test]
fn only_cargo_runs_a_build_script() {
    let error = gearsmith_codegen::Builder::new("demo.toml").build_script().unwrap_err();
    assert!(error.to_string().contains("`build_script` is for a build.rs that Cargo runs"), "{error}");
}

#[test]
fn a_tile_form_kernel_brings_its_package_and_that_packages_runtime() {
    let kernels = "
        #[gearsmith::tiling_data]
        pub struct Rows { pub rows_per_tile: u32 }

        pub const fn tiling(_: &[&[usize]], _: &gearsmith::Hardware) -> Rows { Rows { rows_per_tile: 1 } }

        #[gearsmith::kernel(tiling = tiling, shapes(x = [.., n], y = [.., n]))]
        pub fn double(_tile: gearsmith::Tile<Rows>, x: &[f32], y: &mut [f32]) {
            for (y, x) in y.iter_mut().zip(x) { *y = x + x }
        }";
    let folder = Folder::with_operators(r#"["src/kernels.rs"]"#, "");
    folder.write("ops/src/kernels.rs", kernels).gearsmith("gen app/demo.toml --out linked").succeeds();
    assert!(folder.read("linked/Cargo.toml").contains(r#"ops = { package = "my-ops", path = "../ops" }"#));
    assert!(!folder.has("linked/gearsmith"));
    folder.cargo("build --manifest-path linked/Cargo.toml").succeeds();
}
