//! The tile form: a signature of slices, and shapes that the attribute declares.

use gearsmith_core::{DType, DimOp, Role, Term};
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{BinOp, Expr, Ident, Lit, Token, Type, parenthesized};

use super::parameters::{Parameters, named_parameters, type_parts};
use crate::diagnostics::Diagnostics;
use crate::ir::operator::{Argument, Attribute, AttributeKind, Body, Input, Output, Shape, TileForm};
use crate::places::Places;
use crate::source::Text;

/// The arguments of `#[kernel]` that are Rust, not values.
#[derive(Default)]
pub(super) struct TileArguments {
    tiling: Option<syn::Path>,
    shapes: Vec<Expr>,
    requires: Vec<Expr>,
}

impl TileArguments {
    /// Returns whether `key` is one of them.
    pub fn parse(&mut self, key: &Ident, input: ParseStream<'_>) -> syn::Result<bool> {
        let list = match &*key.to_string() {
            "tiling" => {
                input.parse::<Token![=]>()?;
                self.tiling = Some(input.parse()?);
                return Ok(true);
            }
            "shapes" => &mut self.shapes,
            "requires" => &mut self.requires,
            _ => return Ok(false),
        };
        let content;
        parenthesized!(content in input);
        list.extend(Punctuated::<Expr, Token![,]>::parse_terminated(&content)?);
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.tiling.is_none() && self.shapes.is_empty() && self.requires.is_empty()
    }
}

pub(super) fn takes_a_tile(function: &syn::ItemFn) -> bool {
    matches!(function.sig.inputs.first(), Some(syn::FnArg::Typed(first)) if type_parts(&first.ty).is_some_and(|(name, _)| name == "Tile"))
}

pub(super) fn read(
    body: Body,
    declared: TileArguments,
    diagnostics: &mut Diagnostics,
) -> Option<(Parameters, TileForm)> {
    let (places, signature) = (&*body.places, &body.function.sig);
    let named = named_parameters(&body, diagnostics);
    let data = named
        .first()
        .and_then(|(_, ty)| type_parts(ty))
        .filter(|(name, _)| name == "Tile")
        .and_then(|(_, data)| data.cloned());
    let (Some(data), Some(tiling)) = (data, declared.tiling.clone()) else {
        diagnostics
            .error(&places.of(&signature.ident), "a tile-form kernel needs a tile and a tiling function")
            .help("make the first parameter `Tile<YourTiling>`, and add `tiling = your_const_fn` to the attribute");
        return None;
    };
    if signature.generics.params.len() > 1
        || signature.generics.type_params().count() != signature.generics.params.len()
    {
        diagnostics.error(
            &places.of(&signature.generics),
            "a tile function has at most one generic parameter, for the entry's dtype",
        );
    }

    let errors = diagnostics.errors().count();
    let (parameters, arguments) = parameters(&body, &named[1..], diagnostics);
    if diagnostics.errors().count() > errors {
        return None;
    }
    let sizes = parameters.attributes.iter().filter(|attribute| attribute.kind == AttributeKind::Size);
    let names = sizes.enumerate().map(|(index, size)| (size.name.value.clone(), Term::Size(index))).collect();
    let mut reader = ShapeReader { places, names, diagnostics };
    let (inputs, outputs) = reader.shapes(&declared.shapes, &parameters)?;
    let requires =
        declared.requires.iter().map(|requirement| reader.requirement(requirement)).collect::<Option<_>>()?;

    let mut form = TileForm { body, tiling, data, arguments, inputs, outputs, requires, module: None };
    let divides = |form: &TileForm, operand| form.with_patterns(|patterns| patterns.divides(operand));
    for index in 0..form.arguments.len() {
        form.arguments[index] = match form.arguments[index] {
            Argument::Rows(input) if !divides(&form, input) => Argument::Whole(input),
            Argument::Output(output) => Argument::Output(form.inputs.len() + output),
            other => other,
        };
    }
    for (operand, Output { name, .. }) in (form.inputs.len()..).zip(&parameters.outputs) {
        if !divides(&form, operand) {
            let message =
                format!("tiles divide the outputs by rows, but `{}` does not begin as the others do", name.value);
            diagnostics.error(&name.place, message).help("begin every output with `..`, or with the same dim");
        }
    }
    Some((parameters, form))
}

fn parameters(body: &Body, named: &[(Text, &Type)], diagnostics: &mut Diagnostics) -> (Parameters, Vec<Argument>) {
    let signature = &body.function.sig;
    let generic = signature.generics.type_params().next().map(|parameter| parameter.ident.to_string());
    let slice = |ty: &Type| {
        let Type::Reference(reference) = ty else { return None };
        let Type::Slice(slice) = &*reference.elem else { return None };
        let (element, _) = type_parts(&slice.elem)?;
        let dtype = DType::ALL.iter().copied().find(|dtype| dtype.name() == element && dtype.size() > 1);
        (dtype.is_some() || generic == Some(element)).then_some((reference.mutability.is_some(), dtype))
    };

    let (mut parameters, mut arguments) = (Parameters::default(), Vec::new());
    for (name, ty) in named.iter().cloned() {
        let kind = match (slice(ty), type_parts(ty).as_ref().map(|(name, _)| &**name)) {
            (Some((false, dtype)), _) => {
                arguments.push(Argument::Rows(parameters.inputs.len()));
                parameters.inputs.push(Input { name, role: Role::Row, dtype, optional: false });
                continue;
            }
            (Some((true, dtype)), _) => {
                arguments.push(Argument::Output(parameters.outputs.len()));
                parameters.outputs.push(Output { name, role: Role::Row, dtype });
                continue;
            }
            (_, Some("f32")) => AttributeKind::Scalar,
            (_, Some("usize")) => AttributeKind::Size,
            _ => {
                diagnostics
                    .error(&body.places.of(ty), "a tile function cannot take this type")
                    .help("inputs are `&[T]` and outputs `&mut [T]`, of the type parameter or of f32, f16, bf16, i32 or i64; attributes are `f32` or `usize`");
                continue;
            }
        };
        let index = parameters.attributes.iter().filter(|attribute| attribute.kind == kind).count();
        arguments.push(if kind == AttributeKind::Size { Argument::Size(index) } else { Argument::Scalar(index) });
        parameters.attributes.push(Attribute { name, kind, default: None });
    }
    if parameters.inputs.is_empty()
        || parameters.outputs.is_empty()
        || !matches!(signature.output, syn::ReturnType::Default)
    {
        diagnostics.error(
            &body.places.of(&signature.ident),
            "a tile function reads at least one `&[T]`, writes at least one `&mut [T]`, and returns nothing",
        );
    }
    (parameters, arguments)
}

struct ShapeReader<'a> {
    places: &'a Places,
    /// The size attributes, and each dim of an input that a name stands for.
    names: Vec<(String, Term)>,
    diagnostics: &'a mut Diagnostics,
}

impl ShapeReader<'_> {
    fn shapes(&mut self, written: &[Expr], parameters: &Parameters) -> Option<(Vec<Shape>, Vec<Shape>)> {
        let operands: Vec<&Text> = parameters
            .inputs
            .iter()
            .map(|input| &input.name)
            .chain(parameters.outputs.iter().map(|output| &output.name))
            .collect();
        let mut arrays = vec![None; operands.len()];
        for expression in written {
            let assigned = if let Expr::Assign(assign) = expression {
                Some((name_of(&assign.left), &*assign.right))
            } else {
                None
            };
            let Some((Some(name), Expr::Array(array))) = assigned else {
                self.diagnostics
                    .error(&self.places.of(expression), "expected an operand and its dims, such as `x = [.., n]`");
                return None;
            };
            match operands.iter().position(|operand| operand.value == name) {
                Some(index) => arrays[index] = Some(array),
                None => {
                    let error = self
                        .diagnostics
                        .error(&self.places.of(expression), format!("the function has no operand `{name}`"));
                    error.suggest(&name, operands.iter().map(|operand| &*operand.value));
                    return None;
                }
            }
        }
        if let Some(missing) = arrays.iter().position(Option::is_none).map(|index| operands[index]) {
            let help = format!("add it to the attribute, as in `shapes({} = [.., n])`", missing.value);
            self.diagnostics.error(&missing.place, format!("`{}` has no declared shape", missing.value)).help(help);
            return None;
        }

        let arrays: Vec<&syn::ExprArray> = arrays.into_iter().flatten().collect();
        for (input, array) in arrays[..parameters.inputs.len()].iter().enumerate() {
            for (index, name) in array.elems.iter().enumerate().filter_map(|(index, dim)| Some((index, name_of(dim)?)))
            {
                self.names.push((name, Term::Dim { input, from_end: array.elems.len() - index }));
            }
        }
        let mut inputs =
            operands.iter().zip(arrays).map(|(name, array)| self.shape(name, array)).collect::<Option<Vec<_>>>()?;
        let outputs = inputs.split_off(parameters.inputs.len());
        Some((inputs, outputs))
    }

    fn shape(&mut self, name: &Text, array: &syn::ExprArray) -> Option<Shape> {
        let leading = matches!(array.elems.first(), Some(Expr::Range(syn::ExprRange { start: None, end: None, .. })));
        let dims = array.elems.iter().skip(leading.into()).map(|dim| self.terms(dim)).collect::<Option<_>>()?;
        let text = array.elems.iter().map(|dim| dim.to_token_stream().to_string()).collect::<Vec<_>>().join(", ");
        Some(Shape { name: name.value.clone(), text: format!("[{text}]"), leading, dims })
    }

    fn requirement(&mut self, expression: &Expr) -> Option<(String, Vec<Term>, Vec<Term>)> {
        let (less, more, strict) = match expression {
            Expr::Binary(syn::ExprBinary { left, op: op @ (BinOp::Le(_) | BinOp::Lt(_)), right, .. }) => {
                (left, right, matches!(op, BinOp::Lt(_)))
            }
            Expr::Binary(syn::ExprBinary { left, op: op @ (BinOp::Ge(_) | BinOp::Gt(_)), right, .. }) => {
                (right, left, matches!(op, BinOp::Gt(_)))
            }
            _ => {
                self.diagnostics.error(&self.places.of(expression), "expected a comparison of dims, such as `k <= n`");
                return None;
            }
        };
        let mut less = self.terms(less)?;
        less.extend([Term::Constant(1), Term::Apply(DimOp::Add)].into_iter().filter(|_| strict));
        Some((expression.to_token_stream().to_string(), less, self.terms(more)?))
    }

    fn terms(&mut self, expression: &Expr) -> Option<Vec<Term>> {
        let applied = match expression {
            Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => {
                return self.terms(expr);
            }
            Expr::Lit(syn::ExprLit { lit: Lit::Int(size), .. }) => {
                return self
                    .places
                    .parsed(size.base10_parse(), self.diagnostics)
                    .map(|size| vec![Term::Constant(size)]);
            }
            Expr::Binary(binary) => match binary.op {
                BinOp::Add(_) => Some(DimOp::Add),
                BinOp::Sub(_) => Some(DimOp::Sub),
                BinOp::Mul(_) => Some(DimOp::Mul),
                BinOp::Div(_) => Some(DimOp::Div),
                _ => None,
            }
            .map(|op| (op, &*binary.left, &*binary.right)),
            Expr::Call(call) if call.args.len() == 2 => match name_of(&call.func).as_deref() {
                Some("min") => Some(DimOp::Min),
                Some("max") => Some(DimOp::Max),
                _ => None,
            }
            .map(|op| (op, &call.args[0], &call.args[1])),
            _ => None,
        };
        if let Some((op, left, right)) = applied {
            return Some([self.terms(left)?, self.terms(right)?, vec![Term::Apply(op)]].concat());
        }
        let term = self
            .names
            .iter()
            .find(|(known, _)| Some(known) == name_of(expression).as_ref())
            .map(|&(_, term)| vec![term]);
        if term.is_none() {
            self.diagnostics
                .error(&self.places.of(expression), "cannot tell the size of this dim")
                .help("a dim is a number, a `usize` parameter, a name in an input's shape, or `+ - * /`, `min` and `max` of those");
        }
        term
    }
}

fn name_of(expression: &Expr) -> Option<String> {
    let Expr::Path(path) = expression else { return None };
    path.path.get_ident().map(|ident| syn::ext::IdentExt::unraw(ident).to_string())
}
