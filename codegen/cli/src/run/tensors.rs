//! Tensors in users' files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gearsmith::{DType, Tensor};
use gearsmith_codegen::{Inputs, TensorData, TensorFiles};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::npy;
use crate::files::cannot_write;

const SAFETENSORS: &str = ".safetensors";

/// Reads the input `name` from the file that `argument` names.
pub fn read(name: &str, argument: &str) -> anyhow::Result<Tensor> {
    tensor_of(&*TensorFiles::default().read(Path::new(""), argument, name).map_err(anyhow::Error::msg)?)
}

pub fn tensor_of(data: &TensorData) -> anyhow::Result<Tensor> {
    let mut tensor = Tensor::zeros(data.dtype, &data.shape)?;
    tensor.as_bytes_mut()?.copy_from_slice(&data.bytes);
    Ok(tensor)
}

/// Writes each output to a file of its own in `dir`, and returns the paths. No file is replaced until all are
/// complete, and none of the `inputs` is.
pub fn write_all(outputs: &[(String, Tensor)], dir: &Path, inputs: &Inputs) -> anyhow::Result<Vec<PathBuf>> {
    fs::create_dir_all(dir).with_context(|| cannot_write(dir))?;
    let staging = tempfile::tempdir_in(dir).with_context(|| cannot_write(dir))?;
    let mut files = Vec::new();
    for (name, tensor) in outputs {
        let file = file_name(name, tensor.dtype(), &files);
        let path = dir.join(&file);
        inputs.protect(&path)?;
        ensure!(!path.is_dir(), "{}: it is a folder", cannot_write(&path));
        write(name, tensor, &staging.path().join(&file)).with_context(|| cannot_write(&path))?;
        files.push(file);
    }
    let publish = |file: &String| {
        let path = dir.join(file);
        fs::rename(staging.path().join(file), &path).with_context(|| cannot_write(&path))?;
        Ok(path)
    };
    files.iter().map(publish).collect()
}

fn write(name: &str, tensor: &Tensor, path: &Path) -> anyhow::Result<()> {
    let mut file = File::create(path)?;
    if npy::holds(tensor.dtype()) {
        return npy::write(tensor, file);
    }
    let view = TensorView::new(Dtype::BF16, tensor.shape().into(), tensor.as_bytes()?)?;
    Ok(file.write_all(&safetensors::serialize([(name, view)], None)?)?)
}

/// A plain file name for an output, which differs from those `taken` even where letter case is ignored.
fn file_name(output: &str, dtype: DType, taken: &[String]) -> String {
    const LONGEST: usize = 200;
    let plain =
        |(position, c): (usize, char)| if c.is_alphanumeric() || position > 0 && "-.".contains(c) { c } else { '_' };
    let mut stem: String = output.char_indices().take_while(|(position, _)| *position < LONGEST).map(plain).collect();
    loop {
        let file = format!("{stem}{}", if npy::holds(dtype) { ".npy" } else { SAFETENSORS });
        if !stem.is_empty() && !taken.iter().any(|other| other.to_lowercase() == file.to_lowercase()) {
            return file;
        }
        stem.push('_');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_get_plain_and_distinct_file_names() {
        let mut files = Vec::new();
        for name in ["y", "Y", "../../up", "/etc/x", "a/b", "a:b", "..", "", "输出.0"] {
            files.push(file_name(name, DType::F32, &files));
        }
        let stems: Vec<_> = files.iter().map(|file| file.strip_suffix(".npy").unwrap()).collect();
        assert_eq!(stems, ["y", "Y_", "_._.._up", "_etc_x", "a_b", "a_b_", "_.", "_", "输出.0"]);
    }
}
