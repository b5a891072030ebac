//! Users' text, places in it, and their tensors.

use std::ops::Range;
use std::sync::Arc;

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

/// A tensor from a user's file: row-major, in the machine's byte order.
pub struct TensorData {
    pub dtype: gearsmith_core::DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// What a message points at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Bytes(Arc<Source>, Range<usize>),
    /// A token of a macro's input. Spans cannot leave their thread, so the macro keeps them and this is an index.
    Token(usize),
    Nowhere,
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
            && let Some(offset) = source.text.get(whole.clone()).and_then(|written| written.find(&self.value))
        {
            let start = whole.start + offset;
            return source.place(start + bytes.start..start + bytes.end);
        }
        self.place.clone()
    }
}
