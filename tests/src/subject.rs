//! The entries under test, each with what its spec says of it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gearsmith::{DType, Entry};
use serde::Deserialize;
use toml::{Table, Value};

/// A compiled entry, and its declaration as the harness reads it, without the generator's help.
pub struct Subject {
    pub entry: &'static Entry,
    /// A single operator is one node, whose `inputs` and `outputs` are empty.
    pub nodes: Vec<Node>,
    inputs: Table,
}

#[derive(Deserialize)]
pub struct Node {
    pub kind: String,
    #[serde(default)]
    pub attrs: Table,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    op: BTreeMap<String, Declaration>,
    #[serde(default)]
    graph: BTreeMap<String, Declaration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declaration {
    kind: String,
    attrs: Table,
    nodes: Vec<Node>,
    inputs: Table,
    input_shape: String,
}

impl Subject {
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Subject>> = LazyLock::new(|| {
            gearsmith_test_kernels::SPECS.iter().flat_map(|&(text, entries)| Subject::read(text, entries)).collect()
        });
        &ALL
    }

    pub fn named(name: &str) -> &'static Self {
        Self::all().iter().find(|subject| subject.entry.name() == name).unwrap_or_else(|| panic!("no entry `{name}`"))
    }

    fn read(text: &str, entries: &[&'static Entry]) -> Vec<Self> {
        let spec: Spec = toml::from_str(text).unwrap();
        let subject = |(name, declaration): (String, Declaration)| {
            let Declaration { kind, attrs, mut nodes, mut inputs, input_shape } = declaration;
            if nodes.is_empty() {
                nodes.push(Node { kind, attrs, inputs: Vec::new(), outputs: Vec::new() });
            }
            for (input, dims) in input_shape.split(';').filter_map(|input| input.split_once(':')) {
                let dim = |dim: &str| if dim == "-1" { "rows".into() } else { Value::Integer(dim.parse().unwrap()) };
                inputs.insert(input.into(), Value::Array(dims.split(',').map(dim).collect()));
            }
            let entry = entries.iter().find(|entry| entry.name() == name);
            Self { entry: entry.unwrap_or_else(|| panic!("`ENTRIES` lacks `{name}`")), nodes, inputs }
        };
        spec.op.into_iter().chain(spec.graph).map(subject).collect()
    }

    /// The shape of each input, given the size of each named dim and the shape for inputs that take any.
    pub fn shapes(&self, size: &dyn Fn(&str) -> usize, any: &[usize]) -> Vec<Vec<usize>> {
        let dim = |dim: &Value| dim.as_str().map_or_else(|| dim.as_integer().unwrap() as usize, size);
        let shape = |input| self.dims(input).map_or_else(|| any.to_vec(), |dims| dims.iter().map(dim).collect());
        self.entry.inputs().map(shape).collect()
    }

    fn dims(&self, input: &str) -> Option<&Vec<Value>> {
        let declared = &self.inputs[input];
        declared.get("shape").unwrap_or(declared).as_array()
    }

    /// The dtype of each input in a call of this dtype.
    pub fn dtypes(&self, dtype: DType) -> impl Iterator<Item = DType> {
        let own = |input| DType::from_name(self.inputs[input].get("dtype")?.as_str()?);
        self.entry.inputs().map(move |input| own(input).unwrap_or(dtype))
    }
}
