//! Tensors in users' files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use gearsmith::{DType, Tensor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::npy;
use super::runner::listed;

const SAFETENSORS: &str = ".safetensors";

const DTYPES: [(DType, Dtype); 5] = [
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
];

/// Splits `FILE.safetensors:TENSOR`. Either part may hold more colons.
pub fn locate(argument: &str) -> (&Path, Option<&str>) {
    match argument.find(&format!("{SAFETENSORS}:")).map(|start| start + SAFETENSORS.len()) {
        Some(colon) => (Path::new(&argument[..colon]), Some(&argument[colon + 1..])),
        None => (Path::new(argument), None),
    }
}

/// Reads the input `name` from the file that `argument` names.
pub fn read(name: &str, argument: &str) -> anyhow::Result<Tensor> {
    let (path, chosen) = locate(argument);
    let bytes = fs::read(path)?;
    if !path.to_string_lossy().ends_with(SAFETENSORS) {
        return npy::read(&bytes);
    }
    let file = SafeTensors::deserialize(&bytes).context("it is not a valid safetensors file")?;
    let mut names = file.names();
    names.sort_unstable();
    let wanted = chosen.unwrap_or(if let [only] = names[..] { only } else { name });
    let view = file.tensor(wanted).ok().with_context(|| {
        format!("it has no tensor `{wanted}`; add `:TENSOR` to choose among {}", listed(names.iter().copied()))
    })?;
    let (dtype, _) = DTYPES
        .into_iter()
        .find(|(_, theirs)| *theirs == view.dtype())
        .with_context(|| format!("`{wanted}` is {}, but kernels take F16, BF16, F32, I32 and I64", view.dtype()))?;
    let mut tensor = Tensor::zeros(dtype, view.shape())?;
    tensor.as_bytes_mut()?.copy_from_slice(view.data());
    Ok(tensor)
}

/// Writes each output to a file of its own in `dir`, and returns the paths. No file is replaced until all are
/// complete, and none of the `inputs` is.
pub fn write_all(outputs: &[(String, Tensor)], dir: &Path, inputs: &[&Path]) -> anyhow::Result<Vec<PathBuf>> {
    let cannot_write = |path: &Path| format!("cannot write `{}`", path.display());
    fs::create_dir_all(dir).with_context(|| cannot_write(dir))?;
    let staging = tempfile::tempdir_in(dir).with_context(|| cannot_write(dir))?;
    let mut files = Vec::new();
    for (name, tensor) in outputs {
        let file = file_name(name, tensor.dtype(), &files);
        let path = dir.join(&file);
        let is_input =
            path.canonicalize().is_ok_and(|path| inputs.iter().flat_map(fs::canonicalize).any(|input| input == path));
        ensure!(!is_input, "output `{name}` would replace the input `{}`; choose another `--out`", path.display());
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
