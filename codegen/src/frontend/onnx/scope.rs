//! What the names of a model stand for, in its graph, its subgraphs and the calls of its functions.

use std::collections::HashMap;
use std::rc::Rc;

use super::node::Outcome;
use super::proto::{self, narrow};
use crate::ir::Expr;
use crate::ir::builder::{GraphBuilder, Span, Tensor};

#[derive(Clone)]
pub(super) enum Named<'a, 'g> {
    Tensor(Tensor<'g>),
    Sequence(Rc<[Tensor<'g>]>),
    /// An initializer. Looking it up gives its tensor.
    Stored(&'a proto::Tensor),
    /// An optional input.
    Absent,
    /// The output of a node with a fault, or of one after that.
    Lost,
}

/// The graph, or one call of a function.
#[derive(Default)]
pub(super) struct Scope<'a, 'g> {
    pub opset: i64,
    pub attributes: Vec<(&'a str, &'a proto::Attribute)>,
    /// What stands before the name of each node.
    pub path: String,
    /// The names that have integers of 4 bits, which the graph holds in a wider dtype.
    pub spans: HashMap<&'a str, Span>,
    /// Its own names, and then those of each subgraph that is being imported.
    pub levels: Vec<Level<'a, 'g>>,
    /// The initializers that were read, so that each turn of a loop has the same weights.
    pub stored: HashMap<*const proto::Tensor, Tensor<'g>>,
}

#[derive(Default)]
pub(super) struct Level<'a, 'g> {
    pub values: HashMap<&'a str, Named<'a, 'g>>,
    /// In a branch that not every call takes, an expression that is 0 for the calls that skip it.
    pub condition: Option<Expr>,
}

impl<'a, 'g> Named<'a, 'g> {
    /// The value as a branch with this condition sees it. Constants and sizes are there in every call.
    pub fn within(self, condition: &Expr) -> Outcome<Self> {
        let gated =
            |x: Tensor<'g>| if x.data().is_some() || x.assumed().is_some() { Ok(x) } else { x.only_if(condition) };
        Ok(match self {
            Self::Tensor(x) => Self::Tensor(gated(x)?),
            Self::Sequence(items) => Self::Sequence(items.iter().copied().map(gated).collect::<Outcome<_>>()?),
            other => other,
        })
    }

    pub fn tensor(&self) -> Outcome<Tensor<'g>> {
        if let Self::Tensor(tensor) = self { Ok(tensor) } else { Err("it needs a tensor where it has none".into()) }
    }
}

impl<'a, 'g> Scope<'a, 'g> {
    pub fn enter(&mut self, graph: &'a proto::Graph, condition: Option<Expr>) {
        let values = graph.initializers.iter().map(|tensor| (&*tensor.name, Named::Stored(tensor))).collect();
        self.levels.push(Level { values, condition });
        let inputs = graph.inputs.iter().filter_map(|it| Some((&*it.name, it.kind.as_ref()?.tensor.as_ref()?.dtype)));
        let codes = inputs.chain(graph.initializers.iter().map(|tensor| (&*tensor.name, tensor.dtype)));
        self.spans.extend(codes.filter_map(|(name, code)| Some((name, narrow(code.into())?.1))));
    }

    pub fn define(&mut self, name: &'a str, value: Named<'a, 'g>) {
        if let Named::Tensor(tensor) = value {
            _ = tensor.name.set(format!("{}{name}", self.path));
        }
        self.levels.last_mut().expect("it has a level of its own").values.insert(name, value);
    }

    pub fn find(&mut self, name: &str, graph: &'g GraphBuilder<'g>) -> Outcome<Named<'a, 'g>> {
        let level = self.levels.iter().rposition(|level| level.values.contains_key(name));
        let named = match level.map(|level| &self.levels[level].values[name]) {
            _ if name.is_empty() => Named::Absent,
            Some(&Named::Stored(stored)) => {
                if !self.stored.contains_key(&(stored as _)) {
                    let tensor = graph.stored(stored.data().map_err(|cause| format!("`{name}` {cause}"))?, true);
                    _ = tensor.name.set(format!("{}{name}", self.path));
                    self.stored.insert(stored, tensor);
                }
                Named::Tensor(self.stored[&(stored as _)])
            }
            Some(named) => named.clone(),
            None => {
                return Err(format!("`{name}` is neither an input, an initializer nor the output of an earlier node"));
            }
        };
        let inner = self.levels.iter().skip(level.map_or(0, |level| level + 1));
        inner.filter_map(|level| level.condition.as_ref()).try_fold(named, Named::within)
    }
}
