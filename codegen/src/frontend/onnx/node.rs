//! A node of a model, as the function of its operator sees it.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use gearsmith_core::{DType, Listed};

use super::proto::{self, Attribute, AttributeType};
use crate::ir::builder::{Built, GraphBuilder, Span, Tensor};
use crate::ir::{Expr, Int};

pub(super) type Outcome<T> = Result<T, String>;

/// The outputs of an operator, which may be more than its node names.
pub(super) type Outputs<'g> = Outcome<Vec<Tensor<'g>>>;

pub(super) struct Node<'a, 'g> {
    pub graph: &'g GraphBuilder<'g>,
    pub opset: i64,
    /// Whether its results reach a product or a convolution.
    pub feeds_product: bool,
    /// Whether one of its outputs continues a state.
    pub continues_state: bool,
    pub inputs: Vec<Option<Tensor<'g>>>,
    /// The span of each input that has integers of 4 bits.
    pub spans: Vec<Option<Span>>,
    /// The span of the first output, if that has integers of 4 bits.
    pub span_of_result: Cell<Option<Span>>,
    /// The names of the outputs. One that is left out is empty.
    pub outputs: &'a [String],
    pub attributes: Rc<Attributes<'a>>,
}

/// The attributes of a node. Its operator must ask for each, so that none is ignored by mistake.
pub(super) struct Attributes<'a> {
    pub unread: RefCell<Vec<(&'a str, &'a Attribute)>>,
    /// The error for the first one that has another type than its operator asked for.
    pub misfit: OnceCell<String>,
}

impl<'a> Attributes<'a> {
    pub fn new(all: Vec<(&'a str, &'a Attribute)>) -> Rc<Self> {
        Rc::new(Self { unread: all.into(), misfit: OnceCell::new() })
    }

    fn remove(&self, name: &str) -> Option<&'a Attribute> {
        let mut unread = self.unread.borrow_mut();
        unread.iter().position(|(own, _)| *own == name).map(|index| unread.remove(index).1)
    }
}

impl<'a, 'g> Node<'a, 'g> {
    /// The same node with other inputs. Both share the attributes.
    pub fn with_inputs(&self, inputs: Vec<Option<Tensor<'g>>>) -> Self {
        let (spans, attributes) = (self.spans.clone(), self.attributes.clone());
        Self { inputs, spans, span_of_result: Cell::new(None), attributes, ..*self }
    }

    pub fn optional(&self, position: usize) -> Option<Tensor<'g>> {
        self.inputs.get(position).copied().flatten()
    }

    /// An optional input, which an empty list also leaves out.
    pub fn unless_empty(&self, position: usize) -> Option<Tensor<'g>> {
        self.optional(position).filter(|x| x.fixed_shape() != Some(vec![0]))
    }

    pub fn input(&self, position: usize) -> Built<'g> {
        self.optional(position).ok_or_else(|| format!("its input {position} is missing"))
    }

    /// An input that must have one of these ranks.
    pub fn ranked(&self, position: usize, ranks: std::ops::RangeInclusive<usize>) -> Built<'g> {
        let x = self.input(position)?;
        if ranks.contains(&x.rank()) {
            return Ok(x);
        }
        let ranks = if ranks.start() == ranks.end() {
            ranks.start().to_string()
        } else {
            format!("{} to {}", ranks.start(), ranks.end())
        };
        Err(format!("`{}` has shape {}, where only rank {ranks} is supported", x.name(), Listed(&x.shape)))
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    /// Refuses any input from this position on.
    pub fn refuse_inputs_from(&self, first: usize) -> Outcome<()> {
        let given = (first..self.inputs.len()).find(|&position| self.optional(position).is_some());
        given.map_or(Ok(()), |position| Err(format!("its input {position} is not supported")))
    }

    /// Accepts attributes that have no bearing on the result.
    pub fn ignore(&self, names: &[&str]) {
        names.iter().for_each(|name| _ = self.attributes.remove(name));
    }

    pub fn take(&self, name: &str, ty: AttributeType) -> Option<&'a Attribute> {
        let attribute = self.attributes.remove(name)?;
        if attribute.kind != 0 && !attribute.is(ty) {
            let wanted = format!("{ty:?}").to_uppercase();
            _ = self.attributes.misfit.set(format!("its attribute `{name}` must be of type {wanted}"));
        }
        Some(attribute)
    }

    pub fn required(&self, name: &str, ty: AttributeType) -> Outcome<&'a Attribute> {
        self.take(name, ty).ok_or_else(|| format!("its attribute `{name}` is missing"))
    }

    pub fn optional_int(&self, name: &str) -> Option<i64> {
        self.take(name, AttributeType::Int).map(|attribute| attribute.int)
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.optional_int(name).unwrap_or(default)
    }

    /// A size from 1, in whose arithmetic nothing can overflow.
    pub fn positive(&self, name: &str, value: i64) -> Outcome<usize> {
        if (1..1 << 24).contains(&value) { Ok(value as usize) } else { Err(format!("`{name}` cannot be {value}")) }
    }

    /// An attribute that is such a size.
    pub fn count(&self, name: &str, default: i64) -> Outcome<usize> {
        self.positive(name, self.int(name, default))
    }

    pub fn required_count(&self, name: &str) -> Outcome<usize> {
        self.positive(name, self.required(name, AttributeType::Int)?.int)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name, default.into()) != 0
    }

    pub fn optional_float(&self, name: &str) -> Option<f32> {
        self.take(name, AttributeType::Float).map(|attribute| attribute.float)
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.optional_float(name).unwrap_or(default)
    }

    pub fn list(&self, name: &str) -> Option<&'a [i64]> {
        self.take(name, AttributeType::Ints).map(|attribute| &attribute.ints[..])
    }

    /// One of the supported words, of which the first is the default.
    pub fn word(&self, name: &str, words: &[&'static str]) -> Outcome<&'static str> {
        let Some(text) = self.take(name, AttributeType::String).map(|it| String::from_utf8_lossy(&it.text)) else {
            return Ok(words[0]);
        };
        words
            .iter()
            .copied()
            .find(|word| *word == text)
            .ok_or_else(|| format!("`{name}` is `{text}`, which is not supported"))
    }

    pub fn dtype(&self, name: &str) -> Outcome<DType> {
        proto::dtype(self.required(name, AttributeType::Int)?.int.try_into().unwrap_or(0))
            .map_err(|cause| format!("`{name}` {cause}"))
    }

    pub fn dtype_or(&self, name: &str, default: DType) -> Outcome<DType> {
        if self.attributes.unread.borrow().iter().any(|it| it.0 == name) { self.dtype(name) } else { Ok(default) }
    }

    /// The attribute `dtype`, or else that of the first input.
    pub fn dtype_or_own(&self) -> Outcome<DType> {
        self.dtype_or("dtype", self.optional(0).map_or(DType::F32, |x| x.dtype))
    }

    /// The integers in an input that decides a shape. `None` if the input is left out.
    pub fn known(&self, position: usize) -> Outcome<Option<Vec<Int>>> {
        self.optional(position).map(|x| x.measured()).transpose()
    }

    pub fn known_list(&self, position: usize) -> Outcome<Vec<Int>> {
        self.input(position)?;
        Ok(self.known(position)?.unwrap_or_default())
    }

    /// The one dim in an input.
    pub fn size(&self, position: usize) -> Outcome<Expr> {
        match &self.known_list(position)?[..] {
            [one] => self.graph.size(one),
            _ => Err(format!("its input {position} must have one element")),
        }
    }

    /// The dims in an input.
    pub fn sizes(&self, position: usize) -> Outcome<Vec<Expr>> {
        self.known_list(position)?.iter().map(|int| self.graph.size(int)).collect()
    }

    /// The integers in an input, where they may not even depend on the input shapes.
    pub fn numbers(&self, position: usize) -> Outcome<Option<Vec<i64>>> {
        let numbers = |x: Tensor<'g>| {
            x.sizes()?.and_then(|ints| ints.iter().map(Int::known).collect()).ok_or_else(|| not_constant(x))
        };
        self.optional(position).map(numbers).transpose()
    }

    /// A list that is an attribute in older opsets, and an input in newer ones.
    pub fn list_or_input(&self, name: &str, position: usize) -> Outcome<Option<Vec<i64>>> {
        self.list(name).map_or_else(|| self.numbers(position), |list| Ok(Some(list.into())))
    }

    /// The attribute `axis`, of the first input.
    pub fn axis(&self, default: i64) -> Outcome<usize> {
        axis(self.int("axis", default), self.input(0)?.rank())
    }
}

pub(super) fn not_constant(x: Tensor<'_>) -> String {
    format!("its input `{}` must be a constant", x.name())
}

/// A negative one counts from the end.
pub(super) fn axis(axis: i64, rank: usize) -> Outcome<usize> {
    let counted = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(counted)
        .ok()
        .filter(|&axis| axis < rank)
        .ok_or_else(|| format!("axis {axis} is out of range for rank {rank}"))
}

pub(super) fn axes(given: &[i64], rank: usize) -> Outcome<Vec<usize>> {
    let axes = given.iter().map(|&each| axis(each, rank)).collect::<Outcome<Vec<_>>>()?;
    match (0..axes.len()).find(|&index| axes[..index].contains(&axes[index])) {
        Some(index) => Err(format!("axis {} is given twice", axes[index])),
        None => Ok(axes),
    }
}

pub(super) fn axes_or_all(given: Option<&[i64]>, rank: usize) -> Outcome<Vec<usize>> {
    given.map_or_else(|| Ok((0..rank).collect()), |given| axes(given, rank))
}

pub(super) fn one(tensor: Built<'_>) -> Outputs<'_> {
    tensor.map(|tensor| vec![tensor])
}
