//! A folder of samples: each a `.npz` or `.safetensors` file with a tensor for each input, by its name.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use gearsmith::Tensor;
use gearsmith::measure::values;
use gearsmith_codegen::TensorFiles;
use zip::ZipArchive;

use crate::run::tensors::tensor_of;

/// The most bytes that a tensor may unpack to.
const MOST_BYTES: u64 = 1 << 32;

type Tensors = Vec<(String, Tensor)>;

/// It is read each time that it is needed, since all together may be large.
pub struct Sample<'a> {
    pub path: PathBuf,
    pub read: Box<dyn Fn() -> anyhow::Result<Tensors> + 'a>,
}

impl Sample<'_> {
    pub fn with_tensors<T>(&self, then: impl FnOnce(&Tensors) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let checked = |tensors: Tensors| {
            for (name, tensor) in &tensors {
                ensure!(!values(tensor)?.iter().any(|value| value.is_nan()), "`{name}` holds NaN");
            }
            then(&tensors)
        };
        (self.read)().and_then(checked).with_context(|| format!("cannot use the sample `{}`", self.path.display()))
    }
}

/// The files of a folder, in the order of their names.
pub fn files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.with_context(|| format!("cannot read the samples in `{}`", folder.display()))?;
    // macOS leaves a hidden file beside each that it copies.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    paths.retain(|path| path.is_file() && !is_hidden(path));
    paths.sort();
    Ok(paths)
}

pub fn list(folder: &Path) -> anyhow::Result<Vec<Sample<'static>>> {
    let mut paths = files(folder)?;
    paths.retain(|path| ends_in(path, "npz") || ends_in(path, "safetensors"));
    ensure!(
        !paths.is_empty(),
        "`{}` has no samples; each is a `.npz` or `.safetensors` file with a tensor for each input, by its name",
        folder.display()
    );
    Ok(paths.into_iter().map(|path| Sample { path: path.clone(), read: Box::new(move || read(&path)) }).collect())
}

pub fn ends_in(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

fn read(path: &Path) -> anyhow::Result<Tensors> {
    let mut all = Vec::new();
    if ends_in(path, "npz") {
        let mut archive = ZipArchive::new(File::open(path)?)?;
        for index in 0..archive.len() {
            let (file, mut bytes) = (archive.by_index(index)?, Vec::new());
            let name = String::from_utf8_lossy(file.name_raw()).trim_end_matches(".npy").to_owned();
            ensure!(file.size() <= MOST_BYTES, "`{name}` is over the limit of {} GiB", MOST_BYTES >> 30);
            file.take(MOST_BYTES).read_to_end(&mut bytes)?;
            all.push((TensorFiles::of_npy(&bytes).map_err(|cause| anyhow!("`{name}`: {cause}"))?, name));
        }
    } else {
        all = TensorFiles::of_safetensors(&fs::read(path)?).map_err(anyhow::Error::msg)?;
    }
    all.into_iter().map(|(data, name)| Ok((name, tensor_of(&data)?))).collect()
}
