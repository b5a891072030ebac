//! Weights on their way from users' files to a crate and to `run`.

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::Folder;
use crate::run::npy;

pub fn floats(shape: &str, values: &[f32]) -> Vec<u8> {
    npy("<f4", "False", shape, values.iter().flat_map(|value| value.to_le_bytes()))
}

impl Folder {
    pub fn with_layers(&self) -> &Self {
        self.write("layers.toml", include_str!("native/fixtures/layers.toml"));
        self.write("up.npy", floats("(3, 2)", &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]))
    }
}

#[test]
fn run_loads_the_stored_weights_and_packs_those_that_it_is_given() {
    let folder = Folder::new();
    folder
        .with_layers()
        .write("a.npy", floats("(1, 3)", &[1.0, 10.0, 100.0]))
        .write("b.npy", floats("(3, 2)", &[1.0; 6]));
    let run = |more: &str| folder.gearsmith(&format!("run layers.toml --out out --input a=a.npy {more}"));
    run("--op up").prints("key 10309");
    assert_eq!(folder.output(), [420.0, 531.0]);
    run("--op layer --input b=b.npy").succeeds();
    assert_eq!(folder.output(), [111.0; 2]);
    run("--op layer").fails("weight `b` is given at run time");
}

#[test]
fn a_crate_follows_its_weights() {
    let folder = Folder::new();
    folder.with_layers().gearsmith("gen layers.toml --out crate").prints("[profile.dev.package.xxhash-rust]");
    folder.gearsmith("gen layers.toml --out crate --check").succeeds();
    folder.write("up.npy", floats("(3, 2)", &[1.0; 6]));
    folder.gearsmith("gen layers.toml --out crate --check").fails("layers.weights` is stale");
    folder.write("layers.toml", crate::SPEC).gearsmith("gen layers.toml --out crate").succeeds();
    assert!(!folder.has("crate/src/layers.weights") && !folder.has("crate/src/weights_file.rs"));
}

#[test]
fn entries_share_a_tensor_of_a_safetensors_file() {
    let view = |bytes| TensorView::new(Dtype::BF16, vec![3, 2], bytes).unwrap();
    let file = safetensors::serialize([("layers.0:w", view(&[0; 12])), ("b", view(&[1; 12]))], None).unwrap();
    let entry = |name, file| format!("[op.{name}]\nkind = 'matmul'\nweights.b = '{file}'\n");
    let spec = entry("a", "m.safetensors:layers.0:w") + &entry("b", "m.safetensors") + &entry("c", "m.safetensors:b");
    let folder = Folder::new();
    let explained = folder.write("m.safetensors", file).write("demo.toml", spec).gearsmith("explain demo.toml");
    let weights: Vec<&str> = explained.succeeds().stdout.lines().filter(|line| line.contains("weight ")).collect();
    assert_eq!(weights, [64, 192, 192].map(|at| format!("  weight b: bf16[3, 2], in panels, at byte {at}")));
}

#[test]
fn a_faulty_file_is_refused_before_anything_is_written() {
    let folder = Folder::new();
    let generate = |bytes| folder.with_layers().write("up.npy", bytes).gearsmith("gen layers.toml --out crate");
    generate(floats("(3, 2)", &[0.0; 5])).fails("cannot read weight `b` from `up.npy`: it is cut short");
    generate(npy("<i4", "False", "(3, 2)", [0; 24])).fails("it holds i32, but a weight is a float");
    generate(floats("(4294967296, 4294967296)", &[])).fails("has more elements than memory can hold");
    generate(floats("(2, 3)", &[0.0; 6])).fails("the inner dims of `a` [m, 3] and `b` [2, 3] differ");

    let narrow = format!("options.precision_mode = 'force_fp16'\n{}", folder.read("layers.toml"));
    folder.write("layers.toml", narrow).write("up.npy", floats("(3, 2)", &[1e5; 6]));
    for command in ["check layers.toml", "gen layers.toml --out crate"] {
        folder.gearsmith(command).fails("weight `b` holds 1e5, which is too large for f16");
    }
    assert!(!folder.has("crate"));
}
