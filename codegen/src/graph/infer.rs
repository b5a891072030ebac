//! Shape inference over a graph, for one gear or for the fallback.

use gearsmith_core::{Axes, Dim, Dims, Frame, Listed, Move, Operand, Role, element_count};

use super::{Entry, Expr, Extent, Literal, Node, Range, Setting};
use crate::language::{AttributeKind, Form};

/// `None` where it takes the call to tell: after an input of any rank, or an axis that is an argument.
pub(crate) struct Inferred {
    pub shapes: Vec<Option<Dims<Expr>>>,
    /// Per node, if it is in the row form.
    pub frames: Vec<Option<Frame<Expr>>>,
}

type Results = (Option<Frame<Expr>>, Vec<Option<Dims<Expr>>>);

impl Node {
    /// The name and kind of the attribute that says which dims make a row, and its setting.
    pub fn axes(&self) -> Option<(&str, AttributeKind, Setting)> {
        let operator = &self.operator;
        let has_rows = matches!(operator.form, Form::Row { reduces: true, .. })
            || operator.inputs.iter().any(|input| matches!(input.role, Role::Split(_)));
        match operator.attribute(AttributeKind::places_rows) {
            Some(index) => {
                Some((&operator.attributes[index].name.value, operator.attributes[index].kind, self.settings[index]))
            }
            None => has_rows.then_some(("dim", AttributeKind::Axis, Setting::Fixed(Literal::Int(-1)))),
        }
    }

    /// Its frame and the shapes of its outputs, given the inputs that are present.
    pub fn infer(&self, inputs: &[Operand<'_, Expr>]) -> Result<Option<Results>, String> {
        Ok(Some(match &self.operator.form {
            Form::Row { reduces, .. } => {
                let (attribute, axes) = match self.axes() {
                    None => ("", Axes::Any),
                    Some((name, AttributeKind::AxesFrom, Setting::Fixed(Literal::Int(axis)))) => {
                        (name, Axes::From(axis))
                    }
                    Some((name, AttributeKind::Groups, Setting::Fixed(Literal::Int(groups)))) => {
                        (name, Axes::Groups(groups))
                    }
                    Some((name, _, Setting::Fixed(Literal::Int(axis)))) if self.of_image => (name, Axes::OfImage(axis)),
                    Some((name, _, Setting::Fixed(Literal::Int(axis)))) => (name, Axes::One(axis)),
                    Some(_) => return Ok(None),
                };
                let frame = Frame::infer(inputs, axes, attribute, *reduces)?;
                let shape = |role| match self.keep_dims() {
                    Setting::Fixed(keep) => Some(frame.output_shape(role, keep.bit())),
                    Setting::Argument(_) => (role != Role::PerRow).then(|| frame.shape.clone()),
                };
                let outputs = self.operator.outputs.iter().map(|output| shape(output.role)).collect();
                (Some(frame), outputs)
            }
            Form::Contraction(contraction) => (None, vec![Some(contraction.infer(inputs)?)]),
            Form::Move(own, sizes) => (None, vec![Some(own.infer(inputs, &Move::sizes(sizes, inputs)?)?)]),
            Form::Tile(tile) => {
                let size = |(_, setting)| match setting {
                    Setting::Fixed(Literal::Int(size)) => Some(Expr::constant(size as usize)),
                    _ => None,
                };
                let Some(sizes) = self.settings_of(AttributeKind::Size).map(size).collect::<Option<Vec<_>>>() else {
                    return Ok(None);
                };
                let shapes: Vec<&[Expr]> = inputs.iter().map(|input| input.shape).collect();
                (None, tile.with_patterns(|patterns| patterns.infer(&shapes, &sizes))?.into_iter().map(Some).collect())
            }
        }))
    }

    pub fn keep_dims(&self) -> Setting {
        self.setting(|kind| kind == AttributeKind::KeepDim).unwrap_or(Setting::Fixed(Literal::Bool(true)))
    }
}

/// A symbol whose range is one value counts as that number. An error comes with its node.
pub(crate) fn infer(entry: &Entry, ranges: &[Range], absent: &[usize]) -> Result<Inferred, (usize, String)> {
    let dim = |extent: &Extent| match *extent {
        Extent::Fixed(size) => Expr::constant(size),
        Extent::Symbol(index) if ranges[index].0 == ranges[index].1 => Expr::constant(ranges[index].0),
        Extent::Symbol(index) => Expr::symbol(index, &entry.symbols[index].name),
    };
    let shapes = entry.values.iter().map(|value| Some(value.dims.as_ref()?.iter().map(dim).collect())).collect();
    let mut inferred = Inferred { shapes, frames: Vec::new() };
    for (index, node) in entry.nodes.iter().enumerate() {
        let frame = inferred.node(entry, node, absent).map_err(|cause| (index, cause))?;
        inferred.frames.push(frame);
        for &value in node.inputs.iter().chain(&node.outputs).flatten() {
            let Some(shape) = &inferred.shapes[value] else { continue };
            if element_count(&shape.iter().map(|dim| dim.range(ranges).0).collect::<Vec<_>>()).is_none() {
                return Err((
                    index,
                    format!("`{}` has shape {}, more than memory can hold", entry.values[value].name, Listed(shape)),
                ));
            }
        }
    }
    Ok(inferred)
}

impl Inferred {
    fn node(&mut self, entry: &Entry, node: &Node, absent: &[usize]) -> Result<Option<Frame<Expr>>, String> {
        let present = node
            .inputs
            .iter()
            .zip(&node.operator.inputs)
            .filter_map(|(value, input)| Some((value.filter(|value| !absent.contains(value))?, input.role)));
        let operand = |(value, role): (usize, Role)| {
            Some(Operand { name: &entry.values[value].name, role, shape: self.shapes[value].as_deref()? })
        };
        let Some(inputs) = present.map(operand).collect::<Option<Vec<_>>>() else { return Ok(None) };
        let Some((frame, outputs)) = node.infer(&inputs)? else { return Ok(None) };
        for (value, shape) in node.outputs.iter().zip(outputs).filter_map(|(value, shape)| Some(((*value)?, shape))) {
            let bounded = |(axis, dim): (usize, Expr)| dim.or_unknown(value * Dims::<Expr>::new().capacity() + axis);
            self.shapes[value] = shape.map(|shape| shape.into_iter().enumerate().map(bounded).collect());
        }
        Ok(frame)
    }
}
