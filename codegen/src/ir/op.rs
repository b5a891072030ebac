//! The operations, and the shape rule of each.

use std::rc::Rc;

use gearsmith_core::moves::Integer;
use gearsmith_core::{Axes, Contraction, DType, Dim, Dims, Frame, Move, Operand, Role};

use super::dag::{self, Binary, Compare, Dag, Id, Type, Unary};
use super::dim::Expr;
use super::int::Int;
use super::operator::{AttributeKind, Form, Operator, Statics, TileForm};
use crate::source::TensorData;

#[derive(Clone, PartialEq)]
pub(crate) enum Op {
    /// This and the next two are the leaves of the builder. No node has one: a graph has inputs and weights as values.
    Input(usize),
    Constant(Rc<TensorData>),
    /// Integers that follow from the input shapes.
    Known(Vec<Int>),
    /// Merging makes kernels of these, so lowering meets none.
    Map(Map),
    Kernel(Kernel),
    Contract(Contraction),
    /// A move, and the sizes that it takes.
    Move(Move, Vec<Expr>),
}

/// A primitive on elements, which broadcast. The first four are on floats, of which a truth is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Map {
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
    Integer(Integer),
    IntSelect,
    /// To the dtype of its result. That or its input is no float.
    Cast,
    /// Of `x`, a scale and a zero point: `x / scale` rounded to even, plus that point, within these bounds. NaN gives
    /// the lower. Its result may be bytes, and unlike other integers those pass through the registers as floats.
    Quantize([i32; 2]),
    /// Of the same, where `x` may be bytes: `(x − zero) · scale`.
    Dequantize,
}

/// A call of a standard operator, of a user's kernel, or of one that was merged from others.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub operator: Rc<Operator>,
    /// One per attribute of the operator.
    pub settings: Vec<Setting>,
    /// Which of the operator's inputs are given, and which of its outputs are wanted, in ascending order.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// Whether its input must have four dims, since its axis is a side of an image.
    pub of_image: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setting {
    Fixed(Literal),
    Argument(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Literal {
    Int(i64),
    Float(f32),
    Bool(bool),
    Approximate { erf: bool },
    DType(DType),
}

/// What a shape rule gives. `None` stands where it takes the call to tell.
#[derive(Default)]
pub(crate) struct Shapes {
    /// Only a map or a kernel in the row form has one.
    pub frame: Option<Frame<Expr>>,
    pub outputs: Vec<Option<Dims<Expr>>>,
}

impl Op {
    pub fn name(&self) -> String {
        match self {
            Self::Input(_) | Self::Constant(_) | Self::Known(_) => "leaf".into(),
            Self::Map(map) => map.name(),
            Self::Kernel(kernel) => kernel.operator.name.value.clone(),
            Self::Contract(Contraction::Product(_)) => "matmul".into(),
            Self::Contract(Contraction::Convolution(_)) => "conv2d".into(),
            Self::Contract(Contraction::Pooling(_)) => "pool".into(),
            Self::Contract(Contraction::Attention(_)) => "flash_attention".into(),
            Self::Move(own, _) => own.symbol().into(),
        }
    }

    pub fn kernel(&self) -> Option<&Kernel> {
        if let Self::Kernel(kernel) = self { Some(kernel) } else { None }
    }

    pub fn contraction(&self) -> Option<Contraction> {
        if let Self::Contract(contraction) = *self { Some(contraction) } else { None }
    }

    pub fn tile(&self) -> Option<&TileForm> {
        if let Form::Tile(tile) = &self.kernel()?.operator.form { Some(tile) } else { None }
    }

    /// Whether it is in the row form, and has a reduction or a value per row.
    pub fn reduces(&self) -> bool {
        self.kernel().is_some_and(|kernel| matches!(kernel.operator.form, Form::Row { reduces: true, .. }))
    }

    /// Whether it treats each element alone.
    pub fn is_map(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Kernel(_)) && self.tile().is_none() && !self.reduces()
    }

    /// Whether it also takes each operand whole.
    pub fn is_plain_map(&self) -> bool {
        self.is_map() && self.kernel().iter().flat_map(|it| it.operator.roles()).all(|role| role == Role::Row)
    }

    /// Whether it has wide integers, or [must know](dag::Op::needs_span) where its elements lie.
    pub fn needs_span(&self) -> bool {
        match self.kernel().map(|kernel| &kernel.operator.form) {
            Some(&Form::Row { needs_span, .. }) => needs_span,
            _ => matches!(self, Self::Map(Map::Integer(_) | Map::IntSelect | Map::Cast)),
        }
    }

    pub fn input_role(&self, position: usize) -> Role {
        self.kernel().map_or(Role::Row, |kernel| kernel.operator.inputs[kernel.inputs[position]].role)
    }

    pub fn output_role(&self, position: usize) -> Role {
        self.kernel().map_or(Role::Row, |kernel| kernel.operator.outputs[kernel.outputs[position]].role)
    }

    /// Whether it can do without one of its inputs.
    pub fn is_optional(&self, position: usize) -> bool {
        match self {
            Self::Kernel(kernel) => kernel.operator.inputs[kernel.inputs[position]].optional,
            Self::Contract(Contraction::Attention(_)) => position >= 3,
            Self::Contract(_) => position >= 2,
            Self::Input(_) | Self::Constant(_) | Self::Known(_) | Self::Map(_) | Self::Move(..) => false,
        }
    }

    /// Checks the inputs that are present, and gives the shapes of the outputs.
    pub fn infer(&self, inputs: &[Operand<'_, Expr>]) -> Result<Shapes, String> {
        let (frame, shape) = match self {
            Self::Input(_) | Self::Constant(_) | Self::Known(_) => unreachable!("a leaf comes with its shape"),
            Self::Kernel(kernel) => return kernel.infer(inputs),
            Self::Map(_) => Frame::infer(inputs, Axes::Any, "", false).map(|it| (Some(it.clone()), it.shape))?,
            Self::Contract(contraction) => (None, contraction.infer(inputs)?),
            Self::Move(own, sizes) => (None, own.infer(inputs, sizes)?),
        };
        Ok(Shapes { frame, outputs: vec![Some(shape)] })
    }
}

impl Map {
    fn name(self) -> String {
        let name = match self {
            Self::Unary(Unary::Log(_)) => "Log".into(),
            Self::Unary(op) => format!("{op:?}"),
            Self::Binary(op) => format!("{op:?}"),
            Self::Compare(op) => format!("{op:?}"),
            Self::Integer(op) => format!("{op:?}"),
            Self::Select | Self::IntSelect => "Select".into(),
            Self::Cast => "Cast".into(),
            Self::Quantize(_) => "Quantize".into(),
            Self::Dequantize => "Dequantize".into(),
        };
        name.to_lowercase()
    }

    /// Adds it to a DAG, with a result of this type.
    pub fn record(self, dag: &mut Dag, operands: &[Id], ty: Type) -> Id {
        let result = self.record_wide(dag, operands);
        if matches!(self, Self::Quantize(_)) { result } else { dag.add(dag::Op::Cast(ty, result)) }
    }

    fn record_wide(self, dag: &mut Dag, operands: &[Id]) -> Id {
        let [zero, one] = [0.0, 1.0].map(|value| dag.constant(value));
        let (op, sides, [a, b]) = match self {
            Self::Unary(op) => return dag.add(dag::Op::Unary(op, operands[0])),
            Self::Binary(Binary::Pow) => return dag::pow(dag, operands),
            Self::Binary(op) => return dag.binary(op, operands[0], operands[1]),
            Self::Integer(op) => return dag.add(dag::Op::Integer(op, [operands[0], operands[1]])),
            Self::IntSelect => return dag.add(dag::Op::IntSelect([operands[0], operands[1], operands[2]])),
            Self::Cast => return operands[0],
            Self::Dequantize => {
                let steps = dag.binary(Binary::Sub, operands[0], operands[2]);
                return dag.binary(Binary::Mul, steps, operands[1]);
            }
            Self::Quantize(bounds) => {
                let steps = dag.binary(Binary::Div, operands[0], operands[1]);
                let (steps, zero) = (dag.add(dag::Op::Unary(Unary::RoundTiesEven, steps)), operands[2]);
                let x = if dag.value_of(zero) == Some(0.0) { steps } else { dag.binary(Binary::Add, steps, zero) };
                return dag.add(dag::Op::Unary(Unary::Within(bounds), x));
            }
            Self::Compare(op) => (op, [operands[0], operands[1]], [one, zero]),
            Self::Select => (Compare::Ne, [operands[0], zero], [operands[1], operands[2]]),
        };
        let mask = dag.add(dag::Op::Compare(op, sides));
        dag.add(dag::Op::Select([mask, a, b]))
    }
}

impl Kernel {
    pub fn new(
        operator: Rc<Operator>,
        settings: Vec<Setting>,
        inputs: impl IntoIterator<Item = usize>,
        outputs: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self { operator, settings, inputs: Vec::from_iter(inputs), outputs: Vec::from_iter(outputs), of_image: false }
    }

    /// An item for each of the operator's inputs, from one for each that is given.
    pub fn spread_inputs<T: Copy>(&self, given: &[T]) -> Vec<Option<T>> {
        (0..self.operator.inputs.len()).map(|input| Some(given[self.inputs.binary_search(&input).ok()?])).collect()
    }

    pub fn spread_outputs<T: Copy>(&self, wanted: &[T]) -> Vec<Option<T>> {
        (0..self.operator.outputs.len()).map(|output| Some(wanted[self.outputs.binary_search(&output).ok()?])).collect()
    }

    /// What to trace it with. `argument` gives the choices that a call passes.
    pub fn statics(&self, argument: impl Fn(usize) -> bool) -> Statics {
        let bits = self.settings_of(AttributeKind::is_choice).map(|(_, setting)| setting.bit(&argument));
        let choices = bits.rev().fold(0, |bits, on| bits * 2 + usize::from(on));
        Statics {
            choices,
            present: (0..self.operator.inputs.len()).map(|input| self.inputs.contains(&input)).collect(),
        }
    }

    /// The names and settings of the attributes whose kind passes a test.
    pub fn settings_of(
        &self,
        test: impl Fn(AttributeKind) -> bool,
    ) -> impl DoubleEndedIterator<Item = (&str, Setting)> {
        let all = self.operator.attributes.iter().zip(&self.settings);
        all.filter(move |(attribute, _)| test(attribute.kind)).map(|(it, setting)| (&*it.name.value, *setting))
    }

    /// The setting of the operator's first attribute of some kind.
    pub fn setting(&self, kind: AttributeKind) -> Option<Setting> {
        self.operator.attribute(|own| own == kind).map(|index| self.settings[index])
    }

    pub fn keep_dims(&self) -> Setting {
        self.setting(AttributeKind::KeepDim).unwrap_or(Setting::Fixed(Literal::Bool(true)))
    }

    /// The dtype that the operator or its attributes give one of the wanted outputs.
    pub fn dtype(&self, position: usize) -> Option<DType> {
        let own = self.operator.outputs[self.outputs[position]].dtype;
        if let Some(Setting::Fixed(Literal::DType(set))) = self.setting(AttributeKind::DType) {
            own.or(Some(set))
        } else {
            own
        }
    }

    /// The name and kind of the attribute that says which dims make a row, and its setting.
    pub fn axes(&self) -> Option<(&str, AttributeKind, Setting)> {
        let Operator { form, attributes, .. } = &*self.operator;
        let has_rows =
            matches!(form, Form::Row { reduces: true, .. }) || self.operator.roles().any(|role| role.parts() > 1);
        match self.operator.attribute(AttributeKind::places_rows) {
            Some(index) => Some((&attributes[index].name.value, attributes[index].kind, self.settings[index])),
            None => has_rows.then_some(("dim", AttributeKind::Axis, Setting::Fixed(Literal::Int(-1)))),
        }
    }

    fn infer(&self, inputs: &[Operand<'_, Expr>]) -> Result<Shapes, String> {
        let reduces = match &self.operator.form {
            Form::Row { reduces, .. } => *reduces,
            Form::Tile(tile) => {
                let size = |(_, setting): (_, Setting)| Some(Expr::constant(setting.int()? as usize));
                let sizes: Option<Vec<_>> = self.settings_of(|kind| kind == AttributeKind::Size).map(size).collect();
                let Some(sizes) = sizes else { return Ok(Shapes::default()) };
                let shapes = self.spread_inputs(&Vec::from_iter(inputs.iter().map(|input| input.shape)));
                let all = tile.with_patterns(|patterns| patterns.infer(&shapes, &sizes))?;
                return Ok(Shapes {
                    frame: None,
                    outputs: self.outputs.iter().map(|&it| Some(all[it].clone())).collect(),
                });
            }
        };
        let (attribute, axes) = match self.axes().map(|(name, kind, setting)| (name, kind, setting.int())) {
            None => ("", Axes::Any),
            Some((_, _, None)) => return Ok(Shapes::default()),
            Some((name, AttributeKind::AxesFrom, Some(axis))) => (name, Axes::From(axis)),
            Some((name, AttributeKind::Groups, Some(groups))) => (name, Axes::Groups(groups)),
            Some((name, _, Some(axis))) => (name, if self.of_image { Axes::OfImage(axis) } else { Axes::One(axis) }),
        };
        let frame = Frame::infer(inputs, axes, attribute, reduces)?;
        let shape = |&output: &usize| match (self.operator.outputs[output].role, self.keep_dims()) {
            (role, Setting::Fixed(keep)) => Some(frame.output_shape(role, keep.bit())),
            (role, Setting::Argument(_)) => (role != Role::PerRow).then(|| frame.output_shape(role, true)),
        };
        Ok(Shapes { outputs: self.outputs.iter().map(shape).collect(), frame: Some(frame) })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.operator, &other.operator)
            && (&self.settings, &self.inputs, &self.outputs, self.of_image)
                == (&other.settings, &other.inputs, &other.outputs, other.of_image)
    }
}

impl Setting {
    /// As a choice between two variants. `argument` gives those that a call passes.
    pub fn bit(self, argument: impl Fn(usize) -> bool) -> bool {
        match self {
            Self::Fixed(literal) => literal.bit(),
            Self::Argument(index) => argument(index),
        }
    }

    /// Its number, if the build knows that.
    pub fn int(self) -> Option<i64> {
        if let Self::Fixed(Literal::Int(number)) = self { Some(number) } else { None }
    }
}

impl Literal {
    pub fn example(kind: AttributeKind) -> Self {
        match kind {
            AttributeKind::Scalar => Self::Float(0.0),
            AttributeKind::Integer(_) | AttributeKind::Size | AttributeKind::Groups => Self::Int(1),
            AttributeKind::Axis | AttributeKind::AxesFrom => Self::Int(-1),
            AttributeKind::Switch | AttributeKind::KeepDim => Self::Bool(false),
            AttributeKind::Approximate => Self::Approximate { erf: false },
            AttributeKind::DType => Self::DType(DType::F32),
        }
    }

    /// As a choice between two variants.
    pub fn bit(self) -> bool {
        matches!(self, Self::Bool(true) | Self::Approximate { erf: true })
    }
}
