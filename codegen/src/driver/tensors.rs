//! Reads tensors from `.npy` and `.safetensors` files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gearsmith_core::DType;
use safetensors::{Dtype, SafeTensors};

use super::npy;
use crate::source::TensorData;

const SAFETENSORS: &str = ".safetensors";

/// Reads each tensor once, and a run of them from one file with one read.
#[derive(Default)]
pub struct TensorFiles {
    last: (PathBuf, Vec<u8>),
    tensors: HashMap<(PathBuf, String), Rc<TensorData>>,
}

impl TensorFiles {
    /// Splits `FILE.safetensors:TENSOR`. Either part may hold more colons.
    pub fn locate(reference: &str) -> (&Path, Option<&str>) {
        match reference.find(&format!("{SAFETENSORS}:")).map(|start| start + SAFETENSORS.len()) {
            Some(colon) => (Path::new(&reference[..colon]), Some(&reference[colon + 1..])),
            None => (Path::new(reference), None),
        }
    }

    pub fn of_npy(bytes: &[u8]) -> Result<TensorData, String> {
        npy::read(bytes)
    }

    /// Each tensor of a file, with its name.
    pub fn of_safetensors(bytes: &[u8]) -> Result<Vec<(TensorData, String)>, String> {
        let names = open(bytes)?.names().into_iter().map(String::from).collect::<Vec<_>>();
        names.into_iter().map(|name| Ok((safetensor(bytes, Some(&name), &name)?, name))).collect()
    }

    /// The tensor that `reference` names from `folder`. Where it leaves a choice, the one called `name` is taken.
    pub fn read(&mut self, folder: &Path, reference: &str, name: &str) -> Result<Rc<TensorData>, String> {
        let (file, chosen) = Self::locate(reference);
        let (path, is_npy) = (folder.join(file), !file.to_string_lossy().ends_with(SAFETENSORS));
        let key = (path.clone(), if is_npy { "" } else { chosen.unwrap_or(name) }.to_owned());
        if let Some(tensor) = self.tensors.get(&key) {
            return Ok(tensor.clone());
        }
        if self.last.0 != path || self.last.1.is_empty() {
            self.last = (path.clone(), fs::read(&path).map_err(|error| error.to_string())?);
        }
        let tensor = if is_npy { npy::read(&self.last.1) } else { safetensor(&self.last.1, chosen, name) }?;
        Ok(self.tensors.entry(key).or_insert(tensor.into()).clone())
    }
}

fn open(bytes: &[u8]) -> Result<SafeTensors<'_>, String> {
    SafeTensors::deserialize(bytes).map_err(|cause| format!("it is not a valid safetensors file: {cause}"))
}

fn safetensor(bytes: &[u8], chosen: Option<&str>, name: &str) -> Result<TensorData, String> {
    let file = open(bytes)?;
    let mut names = file.names();
    names.sort_unstable();
    let wanted = chosen.unwrap_or(if let [only] = names[..] { only } else { name });
    let view = file.tensor(wanted).map_err(|_| {
        let (shown, more) =
            (names[..names.len().min(12)].join("`, `"), if names.len() > 12 { " and more" } else { "" });
        format!("it has no tensor `{wanted}`; add `:TENSOR` to choose among `{shown}`{more}")
    })?;
    let dtype = match view.dtype() {
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::U8,
        Dtype::I8 => DType::I8,
        Dtype::F64 => DType::F64,
        Dtype::I16 => DType::I16,
        Dtype::U16 => DType::U16,
        Dtype::U32 => DType::U32,
        Dtype::U64 => DType::U64,
        other => {
            return Err(format!(
                "`{wanted}` is {other}, but a tensor holds floats of 16 to 64 bits, integers or booleans"
            ));
        }
    };
    TensorData::checked_count(view.shape()).map(|_| TensorData::new(dtype, view.shape().into(), view.data().into()))
}
