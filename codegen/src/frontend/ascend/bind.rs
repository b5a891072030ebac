//! Gives the values of the gears to the dims that are `-1`.

use gearsmith_core::Dim;

use super::brackets;
use super::field::Format;
use super::gear_list::{GearList, Kind};
use super::inputs::{Input, Size};
use super::number::LARGEST;
use super::report::{Report, counted};
use super::shapes::{ShapedInput, Shapes};
use crate::ir::{Expr, Range, Symbol};

const NCHW_IMAGE: [usize; 2] = [2, 3];
const NHWC_IMAGE: [usize; 2] = [1, 2];

/// Shapes with bounds only; or, if nothing varies, with one gear.
pub(super) fn without_gears(inputs: &[Input], report: &mut Report) -> Shapes {
    let mut shapes = with_own_symbols(inputs);
    if shapes.symbols.is_empty() {
        shapes.gears.push(Vec::new());
    }
    let least: Vec<usize> = shapes.symbols.iter().map(|symbol| symbol.bounds.0).collect();
    check_elements(&shapes.inputs, &[least], report);
    shapes
}

pub(super) fn with_gears(inputs: &[Input], list: GearList, format: Format, report: &mut Report) -> Option<Shapes> {
    let dynamic = dynamic_inputs(inputs, &list, report)?;
    let mut shapes = match list.kind {
        Kind::Dims => with_own_symbols(inputs),
        Kind::Batch => with_shared_symbols(inputs, batch(inputs, report)),
        Kind::Image => with_shared_symbols(inputs, image(&dynamic, format, report)),
        Kind::Brackets => with_shared_symbols(inputs, bracketed(&dynamic, inputs.len(), &list, report)),
    };
    check_lengths(&list, &shapes.symbols, report);
    if report.has_errors() {
        return None;
    }
    shapes.gears = list.gears.into_iter().map(|gear| gear.values).collect();
    check_elements(&shapes.inputs, &shapes.gears, report);
    Some(shapes)
}

/// The inputs that have a `-1`: at least one.
fn dynamic_inputs<'a>(inputs: &'a [Input], list: &GearList, report: &mut Report) -> Option<Vec<&'a Input<'a>>> {
    let key = list.field.key;
    let mut ranges = inputs.iter().flat_map(|input| &input.dims).filter(|dim| matches!(dim.size, Size::Range(..)));
    if let Some(range) = ranges.next() {
        let message = format!("the range `{}` does not mix with `{key}`", range.span);
        report.error(&range.span.place(), message).help(format!("write -1 for each such dim, or remove `{key}`"));
        return None;
    }
    let dynamic: Vec<&Input> = inputs.iter().filter(|input| !input.open_axes().is_empty()).collect();
    if dynamic.is_empty() {
        let message = format!("`{key}` gives gears, but no dim of `input_shape` is -1");
        report.error(&list.field.value.place(), message).help("write -1 for each dim that the gears set");
        return None;
    }
    Some(dynamic)
}

fn batch(inputs: &[Input], report: &mut Report) -> Vec<String> {
    for input in inputs {
        if let Some(axis) = input.open_axes().into_iter().find(|axis| *axis > 0) {
            let message = "with `dynamic_batch_size` only the first dim may be -1";
            let help = format!("give {} a size, or use `dynamic_dims`", input.dim_name(axis));
            report.error(&input.dims[axis].span.place(), message).help(help);
        }
        if input.dims.is_empty() {
            report.quirk(&input.span.place(), "a scalar beside `dynamic_batch_size`").help("use `dynamic_dims`");
        }
    }
    vec!["batch".into()]
}

fn image(dynamic: &[&Input], format: Format, report: &mut Report) -> Vec<String> {
    for input in dynamic {
        let (name, place) = (&input.name.value, input.span.place());
        if input.dims.len() != 4 {
            let message = format!("`dynamic_image_size` needs 4 dims, but `{name}` has {}", input.dims.len());
            report.error(&place, message).help("use `dynamic_dims`, which takes any rank");
            continue;
        }
        let message = format!("with `dynamic_image_size` exactly H and W must be -1, and the format is {format}");
        match (image_format(input), format) {
            (None, _) => report.error(&place, message).help("use `dynamic_dims` to vary other dims"),
            (Some(fitting), _) if fitting == format => continue,
            (Some(fitting), Format::Nd) => report
                .quirk(&place, "`dynamic_image_size` with the format ND")
                .help(format!("set `input_format` to {fitting}")),
            (Some(fitting), _) => report.error(&place, message).help(format!("set `input_format` to {fitting}")),
        };
    }
    vec!["height".into(), "width".into()]
}

/// The format in which the `-1`s of `input` are an image's height and width.
fn image_format(input: &Input) -> Option<Format> {
    let formats = [(Format::Nchw, NCHW_IMAGE), (Format::Nhwc, NHWC_IMAGE)];
    formats.into_iter().find(|(_, axes)| input.dims.len() == 4 && input.open_axes() == axes).map(|(format, _)| format)
}

fn bracketed(dynamic: &[&Input], input_count: usize, list: &GearList, report: &mut Report) -> Vec<String> {
    let groups = brackets::groups(list.field.value).count();
    if groups != dynamic.len() && groups != input_count {
        let (place, help) = (list.field.value.place(), "repeat the gears for each input: `[1],[2];[1],[2]`");
        let what = format!("{} of gears for {}", counted(groups, "group"), counted(dynamic.len(), "dynamic input"));
        match groups {
            1 => report.quirk(&place, what).help(help),
            _ => report.error(&place, format!("there are {what}")).help(help),
        };
    }
    let (first, axes) = (dynamic[0], dynamic[0].open_axes());
    for input in dynamic {
        let (name, count) = (&input.name.value, input.open_axes().len());
        if count != axes.len() {
            let (here, other) = (counted(count, "dynamic dim"), &first.name.value);
            let message = format!("`{name}` has {here}, but `{other}` has {}", axes.len());
            let help = "inputs share the values in brackets; the flat notation gives each -1 its own: `1,64;2,96`";
            report.error(&input.span.place(), message).help(help);
        }
        if input.dims.len() != 4 {
            let what = format!("gears in brackets for an input of rank {}", input.dims.len());
            report
                .quirk(&input.span.place(), what)
                .help("only rank 4 works; use `ge.dynamicDims` in `[acl_build_options]`");
        }
    }
    if axes == [0] {
        vec!["batch".into()]
    } else if image_format(first).is_some() {
        vec!["height".into(), "width".into()]
    } else {
        axes.into_iter().map(|axis| first.dim_name(axis)).collect()
    }
}

/// Every dim that varies is a symbol of its own.
fn with_own_symbols(inputs: &[Input]) -> Shapes {
    let mut symbols = Vec::new();
    let inputs = inputs.iter().map(|input| {
        shaped(input, |axis, bounds| {
            symbols.push(Symbol { name: input.dim_name(axis), bounds });
            Expr::symbol(symbols.len() - 1, &input.dim_name(axis))
        })
    });
    Shapes { inputs: inputs.collect(), symbols, gears: Vec::new() }
}

/// The first `-1` of every input is the first of `names`, and so on.
fn with_shared_symbols(inputs: &[Input], names: Vec<String>) -> Shapes {
    let symbol = |index: usize| Expr::symbol(index, names.get(index).map_or("", String::as_str));
    let share = |input| shaped(input, |axis, _| symbol(input.open_axes().partition_point(|open| *open < axis)));
    let symbols = names.iter().map(|name| Symbol { name: name.clone(), bounds: (0, usize::MAX) }).collect();
    Shapes { inputs: inputs.iter().map(share).collect(), symbols, gears: Vec::new() }
}

/// `symbol` picks the symbol of a dim that varies, given its axis and bounds.
fn shaped(input: &Input, mut symbol: impl FnMut(usize, Range) -> Expr) -> ShapedInput {
    let dims = input.dims.iter().enumerate().map(|(axis, dim)| match dim.size {
        Size::Fixed(size) => Expr::constant(size),
        Size::Open => symbol(axis, (0, usize::MAX)),
        Size::Range(min, max) => symbol(axis, (min, max.unwrap_or(usize::MAX))),
    });
    ShapedInput { name: input.name.clone(), positional: input.positional, dims: dims.collect() }
}

fn check_lengths(list: &GearList, symbols: &[Symbol], report: &mut Report) {
    const MOST_NAMED: usize = 32;
    let names = symbols.iter().take(MOST_NAMED).map(|symbol| symbol.name.as_str());
    let names = names.chain((symbols.len() > MOST_NAMED).then_some("…")).collect::<Vec<_>>().join(", ");
    let expected = match list.kind {
        Kind::Image => "an image size has 2".into(),
        Kind::Brackets => format!("an input has {}", counted(symbols.len(), "dynamic dim")),
        Kind::Dims | Kind::Batch => format!("`input_shape` has {}", counted(symbols.len(), "dynamic dim")),
    };
    for gear in list.gears.iter().filter(|gear| gear.values.len() != symbols.len()) {
        let message = format!("gear {} has {}, but {expected}", gear.number, counted(gear.values.len(), "value"));
        let error = report.error(&gear.span.place(), message);
        error.help(format!("give one value for each -1, in order: {names}"));
        if list.gears.len() == 1 && list.kind != Kind::Brackets && gear.values.len() > symbols.len() {
            error.help("separate gears with `;`");
        }
    }
}

/// Refuses an input whose elements, or strides, could not be counted in one of `gears`.
fn check_elements(inputs: &[ShapedInput], gears: &[Vec<usize>], report: &mut Report) {
    for input in inputs {
        let elements = |gear: &[usize]| {
            input.sizes(gear, &[]).iter().fold(1, |count: usize, &size| count.saturating_mul(size.max(1)))
        };
        if gears.iter().any(|gear| elements(gear) > LARGEST) {
            let message = format!("`{}` has too many elements: the product of its dims overflows", input.name.value);
            report.error(&input.name.place, message).help("check its sizes, and those of the gears");
        }
    }
}
