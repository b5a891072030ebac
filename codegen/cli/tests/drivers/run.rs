//! `gearsmith run`. All tests use one spec, so it is built once, by whichever comes first.

use gearsmith::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{Folder, Outcome, SPEC};

const MORE: &str = r#"
dtypes = ["f32", "f16", "bf16"]

[op.along]
kind = "softmax"
inputs = { x = "any" }
runtime_attrs = ["dim"]
"#;

/// Their softmax along a row is 0.1, 0.2, 0.3, 0.4 and its mirror image.
const WEIGHTS: [f32; 8] = [1.0, 2.0, 3.0, 4.0, 4.0, 3.0, 2.0, 1.0];

pub fn npy(element: &str, fortran: &str, shape: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{element}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(format!("{header:117}\n").bytes()).chain(data).collect()
}

fn floats(shape: &str, weights: &[f32]) -> Vec<u8> {
    npy("<f4", "False", shape, weights.iter().flat_map(|weight| weight.ln().to_le_bytes()))
}

impl Folder {
    fn with_input(bytes: Vec<u8>) -> Self {
        let folder = Self::new();
        folder.write("demo.toml", format!("{SPEC}{MORE}")).write("x.npy", bytes);
        folder
    }

    fn run(&self, more: &str) -> Outcome {
        self.gearsmith(&format!("run demo.toml --out out {more}"))
    }

    pub fn output(&self) -> Vec<f32> {
        npyz::NpyFile::new(std::fs::File::open(self.path("out/y.npy")).unwrap()).unwrap().into_vec().unwrap()
    }
}

#[track_caller]
fn assert_shares(values: &[f32], total: f32, tolerance: f32) {
    let close = values.iter().zip(WEIGHTS).all(|(value, weight)| (value - weight / total).abs() < tolerance);
    assert!(close && values.len() == WEIGHTS.len(), "{values:?}");
}

#[test]
fn it_runs_on_a_gear_or_on_the_fallback() {
    let folder = Folder::with_input(floats("(2, 4)", &WEIGHTS));
    folder
        .run("--op scores --input x=x.npy")
        .prints("scores: gear 1 (rows=2), key 1030")
        .prints("y: f32[2, 4] in out/y.npy");
    assert_shares(&folder.output(), 10.0, 1e-6);

    let mut again = folder.gearsmith_command("run demo.toml --out out --op scores --input x=x.npy");
    again.env("GEARSMITH_ISA", "portable").env("GEARSMITH_THREADS", "3").env("CARGO", "absent");
    folder.write("x.npy", floats("(0, 4)", &[]));
    assert_eq!(Outcome::of(&mut again).prints("scores: fallback").prints("portable, 3 threads").stderr, "");
    assert!(folder.output().is_empty());
}

#[test]
fn attributes_default_to_the_specs() {
    let folder = Folder::with_input(floats("(2, 4)", &WEIGHTS));
    for (attribute, total) in [("", 10.0), ("--attr dim=0", 5.0)] {
        folder.run(&format!("--op along --input x=x.npy {attribute}")).succeeds();
        assert_shares(&folder.output(), total, 1e-6);
    }
}

#[test]
fn fortran_order_and_big_endian_are_read() {
    let columns = [0, 4, 1, 5, 2, 6, 3, 7].into_iter().flat_map(|index| WEIGHTS[index].ln().to_be_bytes());
    let folder = Folder::with_input(npy(">f4", "True", "(2, 4)", columns));
    folder.run("--op scores --input x=x.npy").succeeds();
    assert_shares(&folder.output(), 10.0, 1e-6);
}

#[test]
fn f16_goes_to_npy_and_bf16_to_safetensors() {
    let halves = WEIGHTS.iter().flat_map(|weight| f16::from_f32(weight.ln()).to_le_bytes());
    let folder = Folder::with_input(npy("<f2", "False", "(2, 4)", halves));
    folder.run("--op scores --input x=x.npy").prints("y: f16[2, 4] in out/y.npy");

    let data: Vec<u8> = WEIGHTS.iter().flat_map(|weight| bf16::from_f32(weight.ln()).to_le_bytes()).collect();
    let tensors = ["a:0", "b"].map(|name| (name, TensorView::new(Dtype::BF16, vec![2, 4], &data).unwrap()));
    folder.write("x.safetensors", safetensors::serialize(tensors, None).unwrap());
    folder.run("--op scores --input x=x.safetensors").fails("no tensor `x`; add `:TENSOR` to choose among `a:0`, `b`");
    folder.run("--op scores --input x=x.safetensors:a:0").prints("y: bf16[2, 4] in out/y.safetensors");

    let bytes = std::fs::read(folder.path("out/y.safetensors")).unwrap();
    let y = SafeTensors::deserialize(&bytes).unwrap().tensor("y").unwrap();
    let values: Vec<f32> = y.data().as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect();
    assert_shares(&values, 10.0, 1e-2);
}

#[test]
fn a_faulty_file_is_named_with_its_fault() {
    let records = b"\x93NUMPY\x01\x00\x19\x00{'descr': [('a', '<f4')]}";
    let cases = [
        (npy("<c8", "False", "(1,)", [0; 8]), "it holds `<c8`, but a tensor holds floats"),
        (floats("(2, 4)", &WEIGHTS[1..]), "it is cut short: f32[2, 4] takes 32 bytes, but there are 28"),
        (floats("(4294967296, 4294967296, 2)", &[]), "shape [4294967296, 4294967296, 2] has more elements than"),
        (floats("(2, 4", &WEIGHTS), "its header is damaged"),
        (floats("(0xffffffffff, 0xffffffffff)", &[]), "its header is damaged: \"0xffffffffff\" is not a size"),
        (floats(&"{".repeat(40), &[]), "its header is damaged: `shape` cannot be read"),
        (records.into(), "it holds records, not numbers"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "its header is cut short"),
        (b"\x93NUMPY\x04\x00".into(), "it is of version 4, but only 1 to 3 exist"),
        (npy("<f4", "1", "(1,)", [0; 4]), "its header is damaged: \"1\" is neither `True` nor `False`"),
        (b"\x93NUMPY\x01".into(), "its header is cut short"),
        (b"1,2,3".into(), "it is not an .npy file"),
    ];
    for (bytes, fault) in cases {
        let outcome = Folder::with_input(bytes).run("--op scores --input x=x.npy");
        outcome.fails(&format!("error: cannot read input `x` from `x.npy`: {fault}"));
    }
}

#[test]
fn a_faulty_call_writes_nothing() {
    let folder = Folder::with_input(floats("(4, 2)", &WEIGHTS));
    let cases = [
        ("--input x=x.npy", "choose an entry with `--op`; the spec has `scores`, `along`"),
        ("--op score", "did you mean `scores`?"),
        ("--op scores", "scores: input `x` is missing"),
        ("--op scores --input x=x.npy", "`x` has shape [4, 2], but is declared as [rows, 4]"),
        ("--op along --input z=x.npy", "along has no input `z`; it has `x`"),
        ("--op along --input x=x.npy --input x=x.npy", "input `x` is given twice"),
        ("--op along --input x=x.npy --attr dim=last", "`dim` is `last`, but must be an integer"),
        ("--op scores --input x=x.npy --attr dim=0", "scores has no runtime attribute `dim`; it has none"),
    ];
    for (line, message) in cases {
        folder.run(line).fails(message);
    }
    assert!(!folder.has("out"));

    folder.write("out/y.npy", floats("(2, 4)", &WEIGHTS));
    folder.run("--op along --input x=out/y.npy").fails("writing `out/y.npy` would replace the input `out/y.npy`");
}
