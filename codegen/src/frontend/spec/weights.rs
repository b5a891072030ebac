//! `weights`: the inputs of an entry that do not change from call to call.

use gearsmith_core::{DType, Listed, element_count, limits};

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::attributes;
use crate::frontend::shapes::{Input, Shapes};
use crate::ir::{Expr, Weight};
use crate::source::{Files, Text};

/// Takes the key, and adds each weight to the inputs. `None` comes with an error.
pub(super) fn take(
    table: &mut Table,
    shapes: Option<Shapes>,
    files: &mut dyn Files,
    diagnostics: &mut Diagnostics,
) -> Option<Shapes> {
    let Some(written) = table.take("weights") else { return shapes };
    let errors = diagnostics.errors().count();
    let entries = &written.table("`weights`", diagnostics)?.entries;
    let weights: Vec<Input> =
        entries.iter().filter_map(|(name, value)| weight(name, value, files, diagnostics)).collect();
    let mut shapes = shapes?;
    for Input { name, .. } in
        weights.iter().filter(|it| shapes.inputs.iter().any(|input| input.name.value == it.name.value))
    {
        diagnostics
            .error(&name.place, format!("`{}` is both an input and a weight", name.value))
            .help("a weight has its shape from its file or its `shape`, so leave it out of the inputs");
    }
    shapes.inputs.extend(weights);
    (diagnostics.errors().count() == errors).then_some(shapes)
}

fn weight(name: &Text, value: &Value, files: &mut dyn Files, diagnostics: &mut Diagnostics) -> Option<Input> {
    const KEYS: [&str; 3] = ["file", "shape", "dtype"];
    let (what, place) = (format!("weight `{}`", name.value), value.place.clone());
    let [file, shape, dtype] = match &value.kind {
        Kind::Text(_) => [Some(value.clone()), None, None],
        Kind::Table(table) if KEYS[..2].iter().any(|key| table.get(key).is_some()) => {
            let mut table = table.clone();
            let taken = KEYS.map(|key| table.take(key));
            table.refuse_rest("a weight", KEYS.into_iter(), diagnostics);
            taken
        }
        _ => return value.expected(&what, "a file, or a table with `file` or `shape`", diagnostics),
    };
    let dtype = dtype.and_then(|dtype| attributes::dtype(&dtype, &attributes::FLOATS, diagnostics));
    let declared = match shape {
        Some(shape) => Some(dims(&shape, &what, diagnostics)?),
        None => None,
    };
    let data = match file {
        Some(file) => {
            let Text { value: file, place } = file.text("`file`", diagnostics)?;
            let fault = match files.tensor(&file, &name.value) {
                Ok(data) if !data.dtype.is_float() => Err(format!("it holds {}, but a weight is a float", data.dtype)),
                Ok(data) if !data.dtype.has_kernels() => {
                    Err("it holds float64, which kernels do not take; save it with `.astype(\"float32\")`".into())
                }
                Ok(data) if declared.as_ref().is_some_and(|shape| *shape != data.shape) => {
                    Err(format!("it has shape {}, which is not the `shape` here", Listed(&data.shape)))
                }
                data => data,
            };
            Some(
                fault
                    .map_err(|cause| {
                        _ = diagnostics.error(&place, format!("cannot read {what} from `{file}`: {cause}"))
                    })
                    .ok()?,
            )
        }
        None => None,
    };
    let shape = declared.or(data.as_ref().map(|data| data.shape.clone()))?;
    let input = Input::new(name.clone(), Some(Expr::constants(&shape)), dtype.or(data.as_ref().map(|data| data.dtype)));
    Some(Input { weight: Some(Weight::new(data, dtype.is_some(), place)), ..input })
}

fn dims(shape: &Value, what: &str, diagnostics: &mut Diagnostics) -> Option<Vec<usize>> {
    let mut size = |dim: &Value| {
        let size = if let Kind::Int(size) = dim.kind { usize::try_from(size).ok() } else { None };
        size.or_else(|| dim.expected(&format!("a dim of {what}"), "a whole number from 0", diagnostics))
    };
    let dims: Vec<usize> = shape.items().iter().map(&mut size).collect::<Option<_>>()?;
    let fault = match element_count(&dims) {
        _ if dims.len() > limits::RANK => format!("has rank {}, over the limit of {}", dims.len(), limits::RANK),
        None => "has more elements than memory can hold".into(),
        Some(_) => return Some(dims),
    };
    diagnostics.error(&shape.place, format!("{what} {fault}"));
    None
}

/// What a weight is stored as if nothing else says.
pub(super) fn default_dtype(dtypes: &[DType]) -> DType {
    match *dtypes {
        [only] if only.is_float() => only,
        _ => DType::F32,
    }
}
