//! What the targets share. They reach the generator as users do, through files.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use gearsmith_codegen::ascend::{Arguments, list_gears};
use gearsmith_codegen::{Builder, Diagnostics};

/// A small model with open dims, whose nodes the files of options can name.
pub static MODEL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let text = "input x f32 n 4; weight w 4 4; h = MatMul x w; g = Sigmoid h; y = Mul h g; output y f32
        input image f32 n 3 8 side; z = Relu image; output z f32";
    gearsmith_test_onnx::Model::parse(text).encode()
});

/// Saves a file in this process's own folder.
pub fn save(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let folder = env::temp_dir().join(format!("gearsmith-fuzz-{}", process::id()));
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), contents)).unwrap();
    folder.join(name)
}

/// Takes a spec through every stage of the generator.
pub fn compile(spec: impl AsRef<[u8]>) {
    if let Err(errors) = Builder::new(save("spec.toml", spec)).snapshot() {
        assert_explains(&errors);
    }
}

/// Each gear must give each input a shape within its ranges.
pub fn list(arguments: &Arguments) {
    let listing = match list_gears(arguments, &|path| fs::read(path).map_err(|error| error.to_string())) {
        Ok(listing) => listing,
        Err(errors) => return assert_explains(&errors),
    };
    assert!(!has_error(&listing.diagnostics), "{}", listing.diagnostics);
    for ((name, shape), (_, ranges)) in listing.gears().flat_map(|gear| gear.zip(listing.ranges())) {
        let fits = |(size, (least, most)): (&usize, &(usize, Option<usize>))| {
            size >= least && most.is_none_or(|most| *size <= most)
        };
        assert!(shape.len() == ranges.len() && shape.iter().zip(&ranges).all(fits), "{name}: {shape:?} in {ranges:?}");
    }
}

/// A refusal must give a reason.
pub fn assert_explains(errors: &Diagnostics) {
    assert!(has_error(errors), "refused without an error: {errors}");
}

fn has_error(diagnostics: &Diagnostics) -> bool {
    diagnostics.to_string().split("\n\n").any(|message| message.starts_with("error"))
}
