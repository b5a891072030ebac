//! Another library, in a Python process of its own that answers a line of JSON with a line of JSON.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use gearsmith::{DType, Isa};
use serde_json::{Value, json};

use crate::call::{Call, widen};
use crate::cases::Case;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Library {
    OnnxRuntime,
    OpenVino,
    TorchEager,
    TorchCompile,
}

impl Library {
    pub const ALL: &[Self] = &[Self::OnnxRuntime, Self::OpenVino, Self::TorchEager, Self::TorchCompile];

    pub fn name(self) -> &'static str {
        match self {
            Self::OnnxRuntime => "ONNX Runtime",
            Self::OpenVino => "OpenVINO",
            Self::TorchEager => "PyTorch",
            Self::TorchCompile => "torch.compile",
        }
    }

    pub fn takes(self, dtype: DType) -> bool {
        dtype == DType::F32 || matches!(self, Self::TorchEager | Self::TorchCompile)
    }
}

pub struct Peer {
    pub library: Library,
    pub version: String,
    process: Child,
    answers: BufReader<ChildStdout>,
}

/// A peer's microseconds for a call, and for a call that has nothing to compute.
#[derive(Clone, Copy)]
pub struct Turn {
    pub whole: f64,
    pub empty: f64,
}

impl Peer {
    pub fn start(library: Library, threads: usize, isa: Isa) -> Result<Self> {
        let python = python();
        let mut process = Command::new(&python)
            .arg(crate::root().join("xtask/peers/serve.py"))
            .args([library.name(), &threads.to_string()])
            .env("GEARSMITH_ISA", isa.name())
            .env("OMP_NUM_THREADS", threads.to_string())
            // OpenMP's threads spin this many milliseconds: from call to call, but not long after a turn.
            .env("KMP_BLOCKTIME", "5")
            // glibc keeps freed memory, so that a peer that allocates its outputs does not fault their pages in anew.
            .envs([("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", "4000000000")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {}", python.display()))?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut peer = Self { library, version: String::new(), process, answers };
        peer.version = peer.answer()?["version"].as_str().unwrap_or_default().to_owned();
        Ok(peer)
    }

    /// Has it pick its fastest form of a case, and checks its outputs against ours. Tensors travel through `folder`.
    pub fn prepare(&mut self, case: &Case, call: &Call, folder: &Path) -> Result<()> {
        let dtype = call.inputs[0].dtype();
        let mut inputs = serde_json::Map::new();
        for (name, tensor) in case.entry.inputs().zip(&call.inputs).chain(case.entry.weights().zip(&call.weights)) {
            let bytes: Vec<u8> = widen(tensor)?.into_iter().flat_map(f32::to_ne_bytes).collect();
            fs::write(folder.join(name), bytes)?;
            inputs.insert(name.into(), json!(tensor.shape()));
        }
        let (weights, outputs): (Vec<_>, Vec<_>) = (case.entry.weights().collect(), case.entry.outputs().collect());
        self.ask(&json!({ "prepare": {
            "operator": case.operator, "parameters": case.parameters, "dtype": dtype.name(), "folder": folder,
            "inputs": inputs, "weights": weights, "outputs": outputs, "shape": call.outputs[0].shape(),
        }}))?;

        // Eager PyTorch rounds each intermediate to bf16.
        let bound = if dtype == DType::F32 { 1e-5 } else { 1.6e-2 };
        for (name, ours) in outputs.into_iter().zip(&call.outputs) {
            let bytes = fs::read(folder.join(name))?;
            let theirs: Vec<f32> = bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect();
            let error = relative_error(&widen(ours)?, &theirs)?;
            ensure!(error <= bound, "its `{name}` differs from ours by {error:.1e} of the norm");
        }
        Ok(())
    }

    /// Takes a turn at the prepared case. Its threads are asleep again when this returns.
    pub fn turn(&mut self) -> Result<Turn> {
        let answer = self.ask(&json!({ "turn": null }))?;
        let time = |name: &str| answer[name].as_f64().with_context(|| format!("no `{name}` in {answer}"));
        Ok(Turn { whole: time("whole")?, empty: time("empty")? })
    }

    fn ask(&mut self, request: &Value) -> Result<Value> {
        writeln!(self.process.stdin.as_ref().expect("it is piped"), "{request}")?;
        self.answer()
    }

    fn answer(&mut self) -> Result<Value> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "its process ended");
        let answer: Value = serde_json::from_str(&line)?;
        match answer["error"].as_str() {
            Some(error) => bail!("{error}"),
            None => Ok(answer),
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, at whose end it exits.
        drop(self.process.wait());
    }
}

pub fn python() -> OsString {
    env::var_os("GEARSMITH_PYTHON").unwrap_or("python3".into())
}

pub fn relative_error(ours: &[f32], theirs: &[f32]) -> Result<f64> {
    ensure!(ours.len() == theirs.len(), "its output has {} elements, ours {}", theirs.len(), ours.len());
    let error: f64 = ours.iter().zip(theirs).map(|(ours, theirs)| f64::from(ours - theirs).powi(2)).sum();
    Ok((error / ours.iter().map(|&ours| f64::from(ours).powi(2)).sum::<f64>()).sqrt())
}
