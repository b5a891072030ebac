//! What a kernel declares, whichever form it is written in.

use std::rc::Rc;

use gearsmith_core::{Contraction, DType, Move, Role, Term, limits};
use proc_macro2::TokenStream;

use super::dag::{Dag, Id, Level, Op};
use super::tile::TileForm;
use super::{Places, attribute, signature, trace};
use crate::diagnostics::Diagnostics;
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

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum Form {
    /// `reduces` is false for a map.
    Row {
        body: RowBody,
        reduces: bool,
    },
    Tile(TileForm),
    /// Its attributes are part of it, so each node has an operator of its own.
    Contraction(Contraction),
    /// Likewise, with its sizes.
    Move(Move, Vec<Vec<Term>>),
}

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum RowBody {
    Written(Body),
    /// A primitive of a model, or several kernels in one. It has neither scalars nor choices.
    Traced(Traced),
}

/// A kernel function, and the helpers and constants of its module.
pub(crate) struct Body {
    pub function: syn::ItemFn,
    pub siblings: Vec<syn::Item>,
    pub places: Rc<Places>,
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

#[derive(Clone)]
pub(crate) struct Traced {
    pub dag: Dag,
    pub outputs: Vec<Id>,
}

/// Each choice and optional operand doubles the variants.
const MOST_CHOICES: usize = 6;

impl Operator {
    /// Reads a function, or a module that holds one, with the arguments of its `#[kernel]`. `None` comes with an error.
    pub fn parse(
        arguments: TokenStream,
        item: syn::Item,
        places: &Rc<Places>,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let errors = diagnostics.errors().count();
        let declared = attribute::parse(arguments, places, diagnostics)?;
        let mut operator = signature::read(item, declared, places, diagnostics)?;
        if diagnostics.errors().count() == errors {
            operator.check_limits(diagnostics);
        }
        if diagnostics.errors().count() == errors {
            operator.learn_from_every_variant(diagnostics);
        }
        (diagnostics.errors().count() == errors).then_some(operator)
    }

    /// One that the generator makes, with no attributes and the one output `y`.
    pub fn of(name: Text, inputs: Vec<Input>, form: Form, dtype: Option<DType>) -> Self {
        let output = Output { name: Text { value: "y".into(), ..name.clone() }, role: Role::Row, dtype };
        let (outputs, entry) = (vec![output], Table::default());
        Self { name, aliases: Vec::new(), inputs, attributes: Vec::new(), outputs, form, entry }
    }

    /// The DAG of a row-form kernel. [`Operator::parse`] has seen that every variant traces.
    pub fn trace(&self, statics: &Statics) -> Option<Traced> {
        match &self.form {
            Form::Row { body: RowBody::Written(body), .. } => {
                let written = trace::run(self, body, statics, &mut Diagnostics::default())?;
                let (dag, outputs) = super::multiply_add::fuse(&written.dag, &written.outputs);
                Some(Traced { dag, outputs })
            }
            Form::Row { body: RowBody::Traced(traced), .. } => Some(traced.clone()),
            Form::Tile(_) | Form::Contraction(_) | Form::Move(..) => None,
        }
    }

    /// Whether it treats each element alone, and takes each operand whole.
    pub fn is_plain_map(&self) -> bool {
        matches!(self.form, Form::Row { reduces: false, .. }) && self.inputs.iter().all(|input| input.role == Role::Row)
    }

    pub fn attribute(&self, test: impl Fn(AttributeKind) -> bool) -> Option<usize> {
        self.attributes.iter().position(|attribute| test(attribute.kind))
    }

    fn choices(&self) -> usize {
        self.attributes.iter().filter(|attribute| attribute.kind.is_choice()).count()
    }

    fn check_limits(&self, diagnostics: &mut Diagnostics) {
        let parts = |input: &Input| if let Role::Split(parts) = input.role { parts.into() } else { 1 };
        let optional = self.inputs.iter().filter(|input| input.optional).count();
        for (what, count, limit) in [
            ("tensor operands", self.inputs.iter().map(parts).sum::<usize>() + self.outputs.len(), limits::OPERANDS),
            ("attributes", self.attributes.len(), limits::ATTRIBUTES),
            ("switches and optional operands", self.choices() + optional, MOST_CHOICES),
        ] {
            if count > limit {
                diagnostics
                    .error(&self.name.place, format!("this kernel has {count} {what}, over the limit of {limit}"));
            }
        }
    }

    fn variants(&self) -> Vec<Statics> {
        let (choices, optional) = (self.choices(), self.inputs.iter().filter(|input| input.optional).count());
        let statics = |bits: usize| {
            let mut absent = (0..).map(|bit| bits >> (choices + bit) & 1 == 1);
            let present = self.inputs.iter().map(|input| !input.optional || absent.next() == Some(false)).collect();
            Statics { choices: bits % (1 << choices), present }
        };
        (0..1 << (choices + optional)).map(statics).collect()
    }

    /// Reports the faults of the body, and finds out which inputs it splits and whether it reduces.
    fn learn_from_every_variant(&mut self, diagnostics: &mut Diagnostics) {
        let Form::Row { body: RowBody::Written(body), .. } = &self.form else { return };
        let traced = self.variants().into_iter().map(|statics| trace::run(self, body, &statics, diagnostics));
        let Some(variants) = traced.collect::<Option<Vec<Traced>>>() else { return };

        let mut roles = self.inputs.iter().map(|input| input.role).chain(self.outputs.iter().map(|output| output.role));
        let mut reduces = roles.any(|role| role == Role::PerRow);
        let mut parts = vec![Vec::new(); self.inputs.len()];
        for Traced { dag, outputs } in &variants {
            for id in dag.reachable(outputs.iter().copied()) {
                match dag.nodes[id].op {
                    Op::Element { input, part } => parts[input].push(part.map(|(_, count)| count)),
                    Op::Reduce(..) | Op::Length => reduces = true,
                    _ => {}
                }
            }
        }
        for (input, mut parts) in self.inputs.iter_mut().zip(parts) {
            parts.sort_unstable();
            parts.dedup();
            match parts[..] {
                [] | [None] => {}
                [Some(count)] => input.role = Role::Split(count),
                _ => {
                    let message = format!("`{}` is used in rows of different lengths", input.name.value);
                    diagnostics.error(&input.name.place, message).help("once an input is split, use only its parts");
                }
            }
        }
        for (index, output) in self.outputs.iter().enumerate().filter(|(_, output)| output.role == Role::PerRow) {
            if variants.iter().any(|traced| traced.dag.nodes[traced.outputs[index]].level == Level::Element) {
                let message = format!("`{}` is declared `PerRow`, but has a value per element", output.name.value);
                diagnostics
                    .error(&output.name.place, message)
                    .help("reduce it with `sum`, `mean`, `max` or `min`, or return `Row`");
            }
        }
        self.check_limits(diagnostics);
        self.check_rows(diagnostics);
        if let Form::Row { reduces: known, .. } = &mut self.form {
            *known = reduces;
        }
    }

    fn check_rows(&self, diagnostics: &mut Diagnostics) {
        let Some(split) = self.inputs.iter().find(|input| matches!(input.role, Role::Split(_))) else { return };
        if self.attribute(|kind| matches!(kind, AttributeKind::AxesFrom | AttributeKind::Groups)).is_some() {
            diagnostics
                .error(&split.name.place, format!("`{}` is split, but its rows span several dims", split.name.value))
                .help("a kernel that splits takes its rows along one `Axis`");
        }
    }
}
