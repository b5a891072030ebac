//! Lists of inputs: `data:1,-1;mask:1~64`, with or without names and brackets.

use std::collections::{HashMap, HashSet};

use gearsmith_core::limits;

use super::field::{Dialect, Field};
use super::report::{Report, counted, every};
use super::{brackets, number};
use crate::source::Text;
use crate::span::Span;

pub(super) struct Input<'a> {
    pub name: Text,
    pub positional: bool,
    pub span: Span<'a>,
    pub dims: Vec<Dim<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Dim<'a> {
    pub span: Span<'a>,
    pub size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Size {
    Fixed(usize),
    Open,
    Range(usize, Option<usize>),
}

impl Input<'_> {
    /// The axes that are `-1`.
    pub fn open_axes(&self) -> Vec<usize> {
        (0..self.dims.len()).filter(|axis| self.dims[*axis].size == Size::Open).collect()
    }

    pub fn dim_name(&self, axis: usize) -> String {
        format!("{}[{axis}]", self.name.value)
    }
}

pub(super) fn parse<'a>(field: Field<'a>, report: &mut Report) -> Option<Vec<Input<'a>>> {
    check_punctuation(field, report);
    let mut inputs = Vec::new();
    for item in field.value.split(';').filter(|item| !item.is_empty()) {
        match item.rsplit_once(':') {
            Some((name, _)) if name.is_empty() => {
                report.error(&item.place(), "an input's name is missing").help("write it before the colon: `x:1,3`");
                inputs.push(None);
            }
            Some((name, shape)) => {
                let dims = dims(shape.inside('[', ']').unwrap_or(shape), report);
                inputs.push(dims.map(|dims| Input { name: name.to_text(), positional: false, span: item, dims }));
            }
            None if item.strip_prefix('[').is_none() => inputs.push(nameless(inputs.len(), item, report)),
            None => match brackets::contents(item, report) {
                Some(shapes) => shapes.into_iter().for_each(|each| inputs.push(nameless(inputs.len(), each, report))),
                None => inputs.push(None),
            },
        }
    }
    if inputs.is_empty() {
        report.error(&field.value.place(), format!("`{}` lists no inputs", field.key)).help("write `x:1,3;y:1,-1`");
        return None;
    }
    check_names(inputs.iter().flatten(), report);
    every(inputs)
}

/// Puts the bounds from `input_shape_range` in the place of the `-1`s of `input_shape`.
pub(super) fn narrow<'a>(mut inputs: Vec<Input<'a>>, ranges: Vec<Input<'a>>, report: &mut Report) -> Vec<Input<'a>> {
    const HELP: &str = "make the two agree, or write the ranges in `input_shape` alone: `x:1~8,3`";
    let by_name: HashMap<String, usize> = inputs.iter().map(|input| input.name.value.clone()).zip(0..).collect();
    let all_named = inputs.iter().all(|input| !input.positional);
    for (position, range) in ranges.into_iter().enumerate() {
        let named = all_named && !range.positional;
        let index = if named { by_name.get(&range.name.value).copied() } else { Some(position) };
        let Some(input) = index.and_then(|index| inputs.get_mut(index)) else {
            inputs.push(range);
            continue;
        };
        if input.dims.len() != range.dims.len() {
            let (name, here, there) = (&input.name.value, counted(range.dims.len(), "dim"), input.dims.len());
            report
                .error(&range.span.place(), format!("`{name}` has {here} here, but {there} in `input_shape`"))
                .help(HELP);
            continue;
        }
        for (dim, bound) in input.dims.iter_mut().zip(range.dims) {
            if dim.size == Size::Open {
                *dim = bound;
            } else if dim.size != bound.size {
                let message = format!("this dim is `{}` here, but `{}` in `input_shape`", bound.span, dim.span);
                report.error(&bound.span.place(), message).help(HELP);
            }
        }
    }
    inputs
}

fn nameless<'a>(position: usize, span: Span<'a>, report: &mut Report) -> Option<Input<'a>> {
    let name = Text { value: position.to_string(), place: span.place() };
    Some(Input { name, positional: true, span, dims: dims(span, report)? })
}

fn dims<'a>(shape: Span<'a>, report: &mut Report) -> Option<Vec<Dim<'a>>> {
    if shape.is_empty() {
        return Some(Vec::new());
    }
    let rank = shape.split(',').count();
    if rank > limits::RANK {
        let message = format!("this shape has {rank} dims, but the limit is {}", limits::RANK);
        report.error(&shape.place(), message).help("merge neighbouring dims; if these are two inputs, put `;` between");
        return None;
    }
    every(shape.split(',').map(|span| dim(span, report)))
}

fn dim<'a>(span: Span<'a>, report: &mut Report) -> Option<Dim<'a>> {
    let size = if number::is_open(span) {
        Ok(Size::Open)
    } else if span.contains('~') {
        number::range(span).map(|(min, max)| Size::Range(min, max))
    } else {
        number::size(span).map(Size::Fixed)
    };
    let help = "an input reads like `x:8,-1,1~64`: each dim is a size, -1 or a range";
    size.map(|size| Dim { span, size }).map_err(|message| report.error(&span.place(), message).help(help)).ok()
}

fn check_names<'a>(inputs: impl Iterator<Item = &'a Input<'a>> + Clone, report: &mut Report) {
    let mut seen = HashSet::new();
    for Input { name, .. } in inputs.clone().filter(|input| !input.positional) {
        if !seen.insert(&name.value) {
            report.error(&name.place, format!("the input `{}` is listed twice", name.value)).help("keep one of them");
        }
    }
    for input in inputs.filter(|input| input.positional && !seen.is_empty()) {
        let message = "this input has no name, but others have";
        report.error(&input.span.place(), message).help("name every input or none; dims are separated by `,`");
    }
}

fn check_punctuation(field: Field, report: &mut Report) {
    if field.key != "input_shape" {
        return;
    }
    let items = field.value.split(';').filter(|item| !item.is_empty());
    let mut shapes = items.map(|item| item.rsplit_once(':').map_or(item, |(_, shape)| shape));
    if field.dialect == Dialect::Context {
        if let Some(shape) = shapes.find(|shape| !shape.contains('[')) {
            report.quirk(&shape.place(), "a shape without brackets in `[ascend_context]`").help("write `x:[1,3]`");
        }
        return;
    }
    if let Some(shape) = shapes.find(|shape| shape.contains('[')) {
        report.quirk(&shape.place(), "brackets in `input_shape`").help("remove them: `x:1~8,3`");
    }
    if let Some(gap) = field.value.split(';').find(|item| item.is_empty()) {
        report.quirk(&gap.place(), "a trailing or doubled `;` in `input_shape`").help("remove it");
    }
}
