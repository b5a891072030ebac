//! Users' text, places in it, and their tensors.

mod tensor;

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

pub use tensor::TensorData;

/// A file, or the value of a flag, with the name that messages give it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into() })
    }

    pub fn place(self: &Arc<Self>, bytes: Range<usize>) -> Place {
        Place::Bytes(self.clone(), bytes)
    }
}

/// What the generator may ask of its driver. Paths are as the spec has them, and an error says why not.
pub(crate) trait Files {
    fn text(&mut self, path: &str) -> Result<Arc<Source>, String>;

    /// A file that a config in `folder` names. One that is not there may be where the spec is.
    fn text_near(&mut self, folder: &Path, path: &str) -> Result<Arc<Source>, String> {
        self.text(&folder.join(path).to_string_lossy()).or_else(|cause| self.text(path).or(Err(cause)))
    }

    /// Whether there is a file that need not be there.
    fn has(&self, _path: &str) -> bool {
        false
    }

    /// The module that a Rust file is, if that is in the crate which the generated code becomes a part of.
    fn module(&self, _path: &str) -> Option<String> {
        None
    }

    /// The tensor that the weight `name` refers to by `file.npy` or `file.safetensors:name`.
    fn tensor(&mut self, _reference: &str, _name: &str) -> Result<Rc<TensorData>, String> {
        Err("a macro has nowhere to put packed weights; use `Builder::build_script`, or give only a `shape`".into())
    }
}

/// The module that a file of a package is, by Rust's conventions.
pub(crate) fn module_of(file: &Path) -> String {
    let file = file.with_extension("");
    let parts = Vec::from_iter(file.iter().filter_map(|part| part.to_str()).filter(|part| *part != "."));
    match parts.strip_prefix(&["src"]).unwrap_or(&parts) {
        ["lib" | "main"] => String::new(),
        [modules @ .., "mod"] | modules => modules.join("::"),
    }
}

/// The same for any path, if it leads into the package's `src`.
pub(crate) fn module_in(package: &Path, file: &Path) -> Option<String> {
    let [package, file] = [package, file].map(|path| path.canonicalize().ok());
    file?.strip_prefix(package?).ok().filter(|file| file.starts_with("src")).map(module_of)
}

/// What a message points at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Bytes(Arc<Source>, Range<usize>),
    /// A token of a macro's input. Spans cannot leave their thread, so the macro keeps them and this is an index.
    Token(usize),
    Nowhere,
}

impl Place {
    /// Its first byte, if it lies in a text.
    pub fn start(&self) -> Option<usize> {
        if let Self::Bytes(_, bytes) = self { Some(bytes.start) } else { None }
    }
}

/// A string and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Text {
    pub value: String,
    pub place: Place,
}

impl Text {
    /// The place of some bytes of the value; or of the whole, if escapes make it differ from what was written.
    pub fn place_of(&self, bytes: Range<usize>) -> Place {
        if let Place::Bytes(source, whole) = &self.place
            && let Some(offset) = source.text.get(whole.clone()).and_then(|written| self.offset_in(written))
        {
            let start = whole.start + offset;
            return source.place(start + bytes.start..start + bytes.end);
        }
        self.place.clone()
    }

    /// A long value has many places, so the usual cases take no search. Any escape would add to the length.
    fn offset_in(&self, written: &str) -> Option<usize> {
        match written.len().checked_sub(self.value.len())? {
            0 => Some(0),
            2 if written.starts_with(['"', '\'']) => Some(1),
            _ => written.find(&self.value),
        }
    }
}

#[test]
fn a_path_gives_its_module() {
    let files = ["src/lib.rs", "./src/kernels.rs", "src/a/mod.rs", "src/a/b.rs", "src/a/lib.rs"];
    assert_eq!(files.map(|file| module_of(Path::new(file))), ["", "kernels", "a", "a::b", "a::lib"]);
}
