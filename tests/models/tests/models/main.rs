//! Imported models: their numbers against `f64`, their calls, their options and their errors.

mod calls;
mod control;
mod errors;
mod exact;
mod gpu;
mod images;
mod integers;
#[cfg(unix)]
mod memory;
mod numbers;
mod options;
mod quantized;
mod state;
mod streams;
mod weights;

use std::fs;
use std::sync::LazyLock;

use gearsmith::{DType, Device, Session, Tensor};
use gearsmith_codegen::Builder;
use gearsmith_test_onnx::{Array, Model};
use gearsmith_test_support::{cpu, tensors};
use tempfile::TempDir;

const ENCODER: &str = include_str!("../../specs/encoder.txt");
const DECODER: &str = include_str!("../../specs/decoder.txt");
const ROTARY: &str = include_str!("../../specs/rotary.txt");
const UNET: &str = include_str!("../../specs/unet.txt");

/// A session on the GPU or its stand-in, if kernels were built for it.
fn gpu() -> Option<&'static Session> {
    static GPU: LazyLock<Option<Session>> = LazyLock::new(|| {
        let gpu = gearsmith_test_cuda::open(gearsmith_model_tests::CUDA)?;
        Some(Session::builder().device(Device::Cuda(gpu.id)).build().unwrap())
    });
    GPU.as_ref()
}

/// One for each instruction set, and the GPU's.
fn sessions() -> impl Iterator<Item = &'static Session> {
    cpu::instruction_sets().iter().map(|sessions| &sessions.threaded).chain(gpu())
}

/// Ids, some of them negative, and a mask that leaves each sequence shorter than the one before, down to nothing.
fn text(batch: usize, tokens: usize) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed((batch * 100 + tokens) as u64);
    let ids: Vec<i64> = (0..batch * tokens).map(|_| random.i64(-50..50)).collect();
    let mask: Vec<i64> = (0..batch * tokens).map(|at| (at % tokens + at / tokens * 6 < tokens).into()).collect();
    [ids, mask].map(|values| Tensor::from_slice(&values, [batch, tokens]).unwrap()).into()
}

fn array(tensor: &Tensor) -> Array {
    let values = match tensor.dtype() {
        DType::I64 => tensor.as_slice::<i64>().unwrap().iter().map(|&value| value as f64).collect(),
        DType::I32 => tensor.as_slice::<i32>().unwrap().iter().map(|&value| value.into()).collect(),
        _ => tensors::values(tensor),
    };
    Array { shape: tensor.shape().into(), values }
}

/// A folder with a model in `m.onnx`.
struct Folder(TempDir);

impl Folder {
    fn new(model: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("m.onnx", Model::parse(model).encode());
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    /// `keys` are more of the model's entry.
    fn builder(&self, keys: &str) -> Builder {
        self.write("spec.toml", format!("[model.m]\nonnx = 'm.onnx'\n{keys}"));
        Builder::new(self.0.path().join("spec.toml"))
    }

    #[track_caller]
    fn explain(&self, keys: &str) -> String {
        self.builder(keys).explain(None).unwrap()
    }

    /// The operators of its fused graph but for the moves, with `+` before those of an epilogue and `&` before
    /// a joined product.
    #[track_caller]
    fn kinds(&self, keys: &str) -> String {
        let explained = self.explain(keys).replace("+ epilogue ", "+").replace("+ joined ", "&");
        let nodes = explained.lines().filter(|line| line.starts_with("    ") && line.contains(" -> "));
        let kinds = nodes.filter_map(|line| line.split_whitespace().nth(1)?.split('(').next());
        let moves = ["reshape", "transpose", "slice", "convert", "sizes", "count", "expand", "require"];
        kinds.filter(|kind| !moves.contains(kind)).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn error(&self, keys: &str) -> String {
        self.builder(keys).check().unwrap_err().to_string()
    }

    #[track_caller]
    fn warnings(&self, keys: &str) -> String {
        self.builder(keys).check().unwrap().warnings().to_string()
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "expected: {part}\ngot:\n{text}"));
}
