//! An input of a model that arrives as camera bytes, and the inputs that then stand in its place.

use gearsmith_core::moves::ImageSettings;
use gearsmith_core::{Dim, DimOp, Listed};

use crate::ir::{Expr, Symbol};
use crate::source::Place;

#[derive(Clone)]
pub(crate) struct Image {
    pub input: Target,
    pub place: Place,
    pub mode: Mode,
}

/// Which input of the model is the image.
#[derive(Clone)]
pub(crate) enum Target {
    Name(String),
    Position(usize),
}

#[derive(Clone)]
pub(crate) enum Mode {
    Fixed(Fixed),
    /// Each call brings the settings, and at most so many bytes an image.
    PerCall(usize),
}

/// Pairs are a height and a width.
#[derive(Clone)]
pub(crate) struct Fixed {
    /// A side of 0 is what the padding leaves of the model's.
    pub settings: ImageSettings,
    /// Whether such a side of the source is open instead.
    pub takes_any_size: bool,
    pub crops: bool,
    pub resize: Option<[u32; 2]>,
    /// The first row of the matrix for a model of one channel.
    pub to_grey: Option<[i16; 3]>,
}

/// An image, for the dims of the model's input.
pub(crate) struct Fitted {
    pub is_nhwc: bool,
    /// What the model gets, in the order NHWC.
    pub result: [Expr; 4],
    /// The bytes, and any inputs beside them. Each has the suffix of its name, and its dims.
    pub inputs: Vec<(&'static str, Vec<Expr>)>,
    /// `None` if each call brings them, in the second input.
    pub settings: Option<ImageSettings>,
}

/// The symbols of an entry, to which an image may add.
pub(crate) struct Dims<'a> {
    pub symbols: &'a mut Vec<Symbol>,
    pub geared: &'a [usize],
    /// Whether `input_format` is NHWC.
    pub is_nhwc: bool,
}

impl Dims<'_> {
    fn open(&mut self, name: String, most: usize) -> Expr {
        self.symbols.push(Symbol { name: name.clone(), bounds: (0, most) });
        Expr::symbol(self.symbols.len() - 1, &name)
    }
}

const SIDES: [&str; 2] = ["height", "width"];

impl Image {
    /// The position of its input among some.
    pub fn find<'a>(&self, mut names: impl ExactSizeIterator<Item = &'a str>) -> Result<usize, String> {
        match self.input {
            Target::Name(ref name) => {
                names.position(|own| own == name).ok_or_else(|| format!("there is no input `{name}`"))
            }
            Target::Position(position) if position < names.len() => Ok(position),
            Target::Position(position) => Err(format!("there is no input {position}; they count from 0")),
        }
    }

    /// Fits it to the model's input of this name and shape. An error is worded to follow that name.
    pub fn fit(&self, name: &str, shape: &[Expr], dims: &mut Dims<'_>) -> Result<Fitted, String> {
        let may_be_channels = |dim: usize| shape.len() == 4 && shape[dim].known().is_none_or(|it| it == 1 || it == 3);
        let is_nhwc = match [1, 3].map(may_be_channels) {
            [false, false] => {
                return Err(format!("has shape {}, but an image has 4 dims and 1 or 3 channels", Listed(shape)));
            }
            [true, true] if shape[1].known().is_some() == shape[3].known().is_some() => dims.is_nhwc,
            [first, last] => !first || (last && shape[3].known().is_some()),
        };
        let mut result = if is_nhwc { [0, 1, 2, 3] } else { [0, 2, 3, 1] }.map(|dim| shape[dim].clone());
        result[3] = Expr::constant(result[3].known().unwrap_or(3));
        let (images, number) = (result[0].clone(), Expr::constant);
        let fixed = match &self.mode {
            Mode::Fixed(fixed) => fixed,
            &Mode::PerCall(most) => {
                let bytes = dims.open(format!("{name}_bytes"), most);
                let mut inputs =
                    vec![("", vec![images.clone(), bytes]), ("_settings", vec![images, number(ImageSettings::BYTES)])];
                if result[1..3].iter().any(|side| side.known().is_none()) {
                    inputs.push(("_size", vec![number(0), result[1].clone(), result[2].clone()]));
                }
                return Ok(Fitted { is_nhwc, result, inputs, settings: None });
            }
        };

        let mut settings = fixed.settings;
        let [height, width] = [0, 1].map(|axis| fixed.side(axis, name, (&mut result[1 + axis], &mut settings), dims));
        let (height, width) = (height?, width?);
        if let Some(row) = fixed.to_grey.filter(|_| result[3].known() == Some(1)) {
            settings.matrix[0] = row;
        }
        let is_yuv = settings.format.is_yuv();
        if let Some(odd) = [&height, &width].into_iter().filter_map(Expr::known).find(|side| is_yuv && side % 2 == 1) {
            return Err(format!("would arrive with a side of {odd}, but NV12 has an even height and width"));
        }
        let lines = if is_yuv { height.apply(DimOp::Mul, &number(3)).apply(DimOp::Div, &number(2)) } else { height };
        let bytes = vec![images, lines, width, number(settings.format.layout().0)];
        if let Some((own, sides)) = Expr::all_known::<Vec<_>>(&bytes[1..]).zip(result[1].known().zip(result[2].known()))
        {
            settings.fitted(&own, sides.into()).map_err(|cause| format!("cannot be made so: {cause}"))?;
        }
        Ok(Fitted { is_nhwc, result, inputs: vec![("", bytes)], settings: Some(settings) })
    }
}

impl Fixed {
    /// A side of the source. That of the model becomes a number if the settings decide it.
    fn side(
        &self,
        axis: usize,
        name: &str,
        (own, settings): (&mut Expr, &mut ImageSettings),
        dims: &mut Dims<'_>,
    ) -> Result<Expr, String> {
        let (word, given) = (SIDES[axis], |side: u32| Some(side as usize).filter(|&side| side > 0));
        let padding = settings.padding[axis] as usize + settings.padding[2 + axis] as usize;
        let (size, crop) = (given(settings.size[axis]), given(settings.crop[2 + axis]));
        let inside = self.resize.map_or(if self.crops { crop } else { size }, |resize| given(resize[axis]));
        match (inside.map(|inside| inside + padding), own.known()) {
            (Some(made), Some(own)) if made != own => {
                return Err(format!("has a {word} of {own}, but its preprocessing gives {made}"));
            }
            (Some(made), None) if own.mentions(|symbol| dims.geared.contains(&symbol)) => {
                return Err(format!("has gears for its {word}, but its preprocessing always gives {made}"));
            }
            (Some(made), _) => *own = Expr::constant(made),
            (None, None) if padding > 0 || self.crops || self.resize.is_some() => {
                return Err(format!("has an open {word}, so its preprocessing must give one, or `input_shape` must"));
            }
            (None, _) => {}
        }
        let inside = own.apply(DimOp::Sub, &Expr::constant(padding));
        if self.crops && crop.is_none() {
            settings.crop[2 + axis] = inside.known().and_then(|side| side.try_into().ok()).unwrap_or(u32::MAX);
        }
        Ok(match size {
            Some(size) => Expr::constant(size),
            None if self.takes_any_size => dims.open(format!("{name}_{word}"), usize::MAX),
            None => inside,
        })
    }
}
