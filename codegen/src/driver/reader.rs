//! Reads what the generator asks for, and remembers each path.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::{TensorFiles, files};
use crate::diagnostics::Diagnostics;
use crate::frontend::spec::SpecFiles;
use crate::source::{Files, Source, TensorData, module_in};

#[derive(Default)]
pub(super) struct Reader {
    /// Where the spec's paths start.
    folder: PathBuf,
    /// The package that includes the generated code, unless that is a crate of its own.
    pub package: Option<PathBuf>,
    tensors: TensorFiles,
    pub read: Vec<PathBuf>,
    /// The files that were looked for, whether or not they are there.
    pub sought: std::cell::RefCell<Vec<PathBuf>>,
}

impl Reader {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }

    /// A file by a path of its own.
    pub fn load(&mut self, path: &Path) -> Result<Arc<Source>, Diagnostics> {
        files::read(path).inspect(|_| self.read.push(path.into()))
    }
}

impl Files for Reader {
    fn text(&mut self, path: &str) -> Result<Arc<Source>, String> {
        self.load(&self.folder.join(path)).map_err(Diagnostics::into_cause)
    }

    fn has(&self, path: &str) -> bool {
        self.sought.borrow_mut().push(self.folder.join(path));
        self.folder.join(path).exists()
    }

    fn module(&self, path: &str) -> Option<String> {
        module_in(self.package.as_ref()?, &self.folder.join(path))
    }

    fn tensor(&mut self, reference: &str, name: &str) -> Result<Rc<TensorData>, String> {
        self.read.push(self.folder.join(TensorFiles::locate(reference).0));
        self.tensors.read(&self.folder, reference, name)
    }
}

impl SpecFiles for Reader {
    #[cfg(feature = "onnx")]
    fn model(&mut self, path: &str) -> Result<Rc<crate::frontend::onnx::Model>, String> {
        let (path, mut beside) = (self.folder.join(path), std::collections::HashMap::<PathBuf, bytes::Bytes>::new());
        let model = crate::frontend::onnx::Model::parse(read_regular(&path)?, &mut |location| {
            let file = external_data(&path, location)?;
            if !beside.contains_key(&file) {
                let bytes = read_regular(&file).map_err(|cause| format!("cannot read `{location}`: {cause}"))?;
                beside.insert(file.clone(), bytes.into());
            }
            // By its own name, since a link on the way may later lead elsewhere.
            let written = path.with_file_name(location);
            self.read.extend((!self.read.contains(&written)).then_some(written));
            Ok(beside[&file].clone())
        });
        self.read.push(path);
        model.map(Rc::new)
    }
}

/// A device or a pipe might never end.
#[cfg(feature = "onnx")]
fn read_regular(path: &Path) -> Result<Vec<u8>, String> {
    let is_file = path.metadata().map_err(|error| error.to_string())?.is_file();
    if is_file { std::fs::read(path).map_err(|error| error.to_string()) } else { Err("it is not a file".into()) }
}

/// The file that a model means by a location, which must stay in its folder. Where the model is itself a link, as in a
/// hub's cache, a link may also lead to the folder that holds the model's bytes.
#[cfg(feature = "onnx")]
fn external_data(model: &Path, location: &str) -> Result<PathBuf, String> {
    use std::path::Component;

    let folder = model.parent().unwrap_or(Path::new(""));
    let (file, homes) =
        (files::resolve(&folder.join(location)), [files::resolve(folder), files::resolve(&model.join(".."))]);
    let stays = Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if stays && homes.iter().any(|home| file.starts_with(home)) {
        return Ok(file);
    }
    Err(format!("`{location}` lies outside the model's folder"))
}
