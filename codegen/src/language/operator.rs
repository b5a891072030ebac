//! What a kernel declares, whichever form it is written in.

use gearsmith_core::{DType, Role};

use super::form::Form;
use crate::source::Text;
use crate::value::{Table, Value};

pub(crate) struct Operator {
    pub name: Text,
    pub aliases: Vec<Text>,
    pub inputs: Vec<Input>,
    pub attributes: Vec<Attribute>,
    pub outputs: Vec<Output>,
    pub form: Form,
    /// The rest of its `#[kernel]` attribute: dtypes, shapes, gears and options, with the keys of a spec.
    pub entry: Table,
}

#[derive(Clone)]
pub(crate) struct Input {
    pub name: Text,
    pub role: Role,
    /// `None` follows the entry.
    pub dtype: Option<DType>,
    pub optional: bool,
}

#[derive(Clone)]
pub(crate) struct Output {
    pub name: Text,
    pub role: Role,
    pub dtype: Option<DType>,
}

#[derive(Clone)]
pub(crate) struct Attribute {
    pub name: Text,
    pub kind: AttributeKind,
    pub default: Option<Value>,
}

/// The type of a parameter that is not a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AttributeKind {
    Scalar,
    Size,
    Switch,
    Approximate,
    Axis,
    AxesFrom,
    Groups,
    KeepDim,
    DType,
}

impl AttributeKind {
    /// Whether its value changes the code, so that each makes a variant.
    pub fn is_choice(self) -> bool {
        matches!(self, Self::Switch | Self::Approximate)
    }

    pub fn places_rows(self) -> bool {
        matches!(self, Self::Axis | Self::AxesFrom | Self::Groups)
    }
}

/// What must be known to trace a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Statics {
    /// A bit per attribute that [is a choice](AttributeKind::is_choice), the first lowest. Erf is 1.
    pub choices: usize,
    pub present: Vec<bool>,
}

impl Statics {
    pub fn new(switches: &[(AttributeKind, bool)], inputs: &[Option<usize>]) -> Self {
        let choices = switches.iter().rev().fold(0, |bits, &(_, on)| bits * 2 + usize::from(on));
        Self { choices, present: inputs.iter().map(Option::is_some).collect() }
    }
}

impl Operator {
    /// One that the generator makes, with no attributes and the one output `y`.
    pub fn of(name: Text, inputs: Vec<Input>, form: Form, dtype: Option<DType>) -> Self {
        let output = Output { name: Text { value: "y".into(), ..name.clone() }, role: Role::Row, dtype };
        let (outputs, entry) = (vec![output], Table::default());
        Self { name, aliases: Vec::new(), inputs, attributes: Vec::new(), outputs, form, entry }
    }

    /// Whether it treats each element alone, and takes each operand whole.
    pub fn is_plain_map(&self) -> bool {
        matches!(self.form, Form::Row { reduces: false, .. }) && self.inputs.iter().all(|input| input.role == Role::Row)
    }

    pub fn attribute(&self, test: impl Fn(AttributeKind) -> bool) -> Option<usize> {
        self.attributes.iter().position(|attribute| test(attribute.kind))
    }
}
