//! Has inputs of a model arrive as camera bytes.

use gearsmith_core::moves::ImageSettings;
use gearsmith_core::{DType, Dim, DimOp, Move};

use crate::diagnostics::Diagnostics;
use crate::frontend::image::{Dims, Fitted, Image};
use crate::frontend::shapes::{Input, Shapes};
use crate::ir::builder::{Built, GraphBuilder, Tensor};
use crate::ir::{Expr, Gear, Symbol};
use crate::options::Label;
use crate::source::{TensorData, Text};

/// An input of the model that is made from bytes.
pub(super) struct Preprocessed {
    /// Where the bytes are among the entry's inputs.
    pub position: usize,
    settings: Settings,
    is_nhwc: bool,
    /// The height, the width and the channels.
    sizes: [Expr; 3],
}

enum Settings {
    Fixed(ImageSettings),
    /// Each call brings them, in the input at this position.
    Input(usize),
}

/// Puts the bytes in place of each image's input, and adds any other inputs that it takes.
pub(super) fn take_bytes(
    shapes: &mut Shapes,
    images: &[Image],
    is_nhwc: bool,
    diagnostics: &mut Diagnostics,
) -> Vec<Preprocessed> {
    let (count, mut all) = (shapes.inputs.len(), Vec::new());
    for image in images {
        match replace(shapes, image, (count, &all), is_nhwc, diagnostics) {
            Ok(own) => all.push(own),
            Err(cause) => _ = diagnostics.error(&image.place, cause),
        }
    }
    if !all.is_empty() {
        keep_measured(shapes, &mut all);
    }
    all
}

fn replace(
    shapes: &mut Shapes,
    image: &Image,
    (count, earlier): (usize, &[Preprocessed]),
    is_nhwc: bool,
    diagnostics: &mut Diagnostics,
) -> Result<Preprocessed, String> {
    let position = image.find(shapes.inputs[..count].iter().map(|input| &*input.name.value))?;
    let Input { name, dims, dtype, .. } = &shapes.inputs[position];
    let (name, dtype) = (name.clone(), dtype.unwrap_or(DType::F32));
    let refusal = |cause: String| format!("the model's input `{}` {cause}", name.value);
    if earlier.iter().any(|other| other.position == position) {
        return Err(refusal("has its preprocessing already".into()));
    } else if !dtype.is_float() && dtype != DType::U8 {
        return Err(refusal(format!("is {dtype}, but an image is of floats or u8")));
    }
    let all = &mut Dims { symbols: &mut shapes.symbols, geared: &shapes.geared, is_nhwc };
    let Fitted { is_nhwc, result: [_, mut height, width, channels], mut inputs, mut settings } =
        image.fit(&name.value, dims.as_deref().unwrap_or_default(), all).map_err(refusal)?;
    if let Some(own) =
        settings.as_mut().filter(|own| dtype == DType::U8 && (own.mean, own.scale) != ([0.0; 3], [1.0; 3]))
    {
        diagnostics.warning(&image.place, refusal("is u8, so it is not normalised".into()));
        (own.mean, own.scale) = ([0.0; 3], [1.0; 3]);
    }

    // A declared dim is a number or a symbol, so the lines of NV12 get one of their own.
    let (lines, number) = (inputs[0].1[1].clone(), Expr::constant);
    if let (None, None, Some(&old)) = (lines.known(), lines.as_symbol(), lines.symbols().first()) {
        let (new, own) = (shapes.symbols.len(), format!("{}_lines", name.value));
        let grown = |side: usize| side.checked_mul(3).map_or(usize::MAX, |thrice| thrice / 2);
        let grown = |(least, most)| (grown(least), grown(most));
        if let Some(column) = shapes.geared.iter().position(|&symbol| symbol == old) {
            if let Some((odd, _)) =
                shapes.gears.iter().map(|gear| gear.ranges[column]).find(|it| it.0 == it.1 && it.0 % 2 == 1)
            {
                return Err(refusal(format!("has a gear with a height of {odd}, but that of NV12 is even")));
            }
            shapes.geared.insert(column, new);
            shapes.gears.iter_mut().for_each(|gear| gear.ranges.insert(column, grown(gear.ranges[column])));
        }
        inputs[0].1[1] = Expr::symbol(new, &own);
        if height.as_symbol() == Some(old) {
            height = inputs[0].1[1].apply(DimOp::Mul, &number(2)).apply(DimOp::Div, &number(3));
        }
        shapes.symbols.push(Symbol { name: own, bounds: grown(shapes.symbols[old].bounds) });
    }

    let settings = settings.map_or(Settings::Input(shapes.inputs.len()), Settings::Fixed);
    for (ending, dims) in inputs {
        let input =
            Input::new(Text { value: format!("{}{ending}", name.value), ..name.clone() }, Some(dims), Some(DType::U8));
        if ending.is_empty() {
            shapes.inputs[position] = input;
        } else if shapes.inputs.iter().any(|other| other.name.value == input.name.value) {
            return Err(refusal(format!("needs an input `{}` beside it, but the model has one", input.name.value)));
        } else {
            shapes.inputs.push(input);
        }
    }
    Ok(Preprocessed { position, settings, is_nhwc, sizes: [height, width, channels] })
}

/// Drops the symbols that no input has any more.
fn keep_measured(shapes: &mut Shapes, images: &mut [Preprocessed]) {
    let dims = || shapes.inputs.iter().flat_map(|input| input.dims.iter().flatten());
    let kept = Vec::from_iter((0..shapes.symbols.len()).filter(|&old| dims().any(|dim| dim.as_symbol() == Some(old))));
    let new = |old: usize| kept.binary_search(&old).ok();
    let declared = shapes.inputs.iter_mut().flat_map(|input| input.dims.iter_mut().flatten());
    declared
        .chain(images.iter_mut().flat_map(|image| &mut image.sizes))
        .for_each(|dim| *dim = dim.renumbered(&|old| new(old).unwrap_or(old)));
    shapes.symbols = kept.iter().map(|&old| shapes.symbols[old].clone()).collect();
    for gear in &mut shapes.gears {
        gear.ranges =
            shapes.geared.iter().zip(&gear.ranges).filter_map(|(&old, &range)| new(old).and(Some(range))).collect();
    }
    shapes.geared = shapes.geared.iter().filter_map(|&old| new(old)).collect();
    if shapes.geared.is_empty() {
        let place = shapes.inputs[0].name.place.clone();
        shapes.gears = Vec::from_iter(kept.is_empty().then(|| Gear { ranges: Vec::new(), place }));
    }
}

impl Preprocessed {
    /// The image as the model takes it, from the entry's inputs.
    pub fn tensor<'g>(
        &self,
        graph: &'g GraphBuilder<'g>,
        inputs: &[Tensor<'g>],
        name: &str,
        dtype: DType,
    ) -> Built<'g> {
        graph.labels.replace([Label { name: name.into(), kind: "Pixels".into() }].into());
        let settings = match self.settings {
            Settings::Fixed(own) => {
                graph.constant(TensorData::new(DType::U8, vec![1, ImageSettings::BYTES], own.to_bytes().into()))
            }
            Settings::Input(position) => inputs[position],
        };
        let (rounds, mut operands) = (dtype == DType::U8, vec![inputs[self.position], settings]);
        operands.extend([1.0, 0.0].into_iter().filter(|_| rounds).map(|number| graph.float(number)));
        let image = graph.add(crate::ir::Op::Move(Move::Pixels { rounds }, self.sizes.to_vec()), &operands, dtype)?;
        if self.is_nhwc { Ok(image) } else { image.permute(&[0, 3, 1, 2]) }
    }
}
