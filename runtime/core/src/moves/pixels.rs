//! How the bytes of a camera's image become a model's input.

use crate::dim::concat;
use crate::{Dim, Few, Listed, Operand};

/// The order of an image's bytes. Lines have no gaps between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// One byte a pixel, which every channel takes.
    Grey,
    /// Three bytes a pixel.
    Rgb,
    /// The same, with the first channel last.
    Bgr,
    /// Four bytes a pixel, of which the last is skipped.
    Rgbx,
    /// The same, with the channels reversed.
    Bgrx,
    /// Four bytes a pixel, of which the first is skipped.
    Xrgb,
    /// The same, with the channels reversed.
    Xbgr,
    /// A plane of Y, then a pair of U and V for each 2×2 pixels. The channels are Y, U and V.
    Nv12,
    /// The same, with V before U in each pair.
    Nv21,
}

/// The steps from the bytes of one image to a model's input: crop, convert the colours, resize, normalise and pad.
///
/// What is cropped is resized to the model's height and width, less the padding. Pairs are a height and a width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageSettings {
    /// The order of its bytes.
    pub format: PixelFormat,
    /// In pixels.
    pub size: [u32; 2],
    /// Top, left, height and width. A height or a width of 0 reaches to the edge.
    pub crop: [u32; 4],
    /// Top, left, bottom and right.
    pub padding: [u32; 4],
    /// A channel becomes `(channel − mean) · scale`.
    pub mean: [f32; 3],
    /// See `mean`.
    pub scale: [f32; 3],
    /// What the padding holds. It is not normalised.
    pub padding_value: f32,
    /// In 256ths. Channel `i` is `Σ matrix[i][j] · (channel j − input_bias[j])`, rounded half up, plus `output_bias[i]`,
    /// within 0 to 255.
    pub matrix: [[i16; 3]; 3],
    /// See `matrix`.
    pub input_bias: [u8; 3],
    /// See `matrix`.
    pub output_bias: [u8; 3],
}

impl PixelFormat {
    /// In the order of their numbers in C and Python, each with its name.
    #[doc(hidden)]
    pub const ALL: [(Self, &str); 9] = [
        (Self::Grey, "grey"),
        (Self::Rgb, "rgb"),
        (Self::Bgr, "bgr"),
        (Self::Rgbx, "rgbx"),
        (Self::Bgrx, "bgrx"),
        (Self::Xrgb, "xrgb"),
        (Self::Xbgr, "xbgr"),
        (Self::Nv12, "nv12"),
        (Self::Nv21, "nv21"),
    ];

    #[doc(hidden)]
    pub fn is_yuv(self) -> bool {
        matches!(self, Self::Nv12 | Self::Nv21)
    }

    /// The bytes of a pixel, and which of them each channel takes; for U and V, which of their pair.
    #[doc(hidden)]
    pub fn layout(self) -> (usize, [usize; 3]) {
        match self {
            Self::Grey => (1, [0, 0, 0]),
            Self::Rgb => (3, [0, 1, 2]),
            Self::Bgr => (3, [2, 1, 0]),
            Self::Rgbx => (4, [0, 1, 2]),
            Self::Bgrx => (4, [2, 1, 0]),
            Self::Xrgb => (4, [1, 2, 3]),
            Self::Xbgr => (4, [3, 2, 1]),
            Self::Nv12 => (1, [0, 0, 1]),
            Self::Nv21 => (1, [0, 1, 0]),
        }
    }
}

impl ImageSettings {
    /// The length of [`ImageSettings::to_bytes`].
    pub const BYTES: usize = 96;

    /// The most pixels along a side.
    pub const MOST_PIXELS: usize = 1 << 15;

    /// The whole image as RGB from 0 to 255. YUV is taken to be BT.601, with Y from 16 to 235.
    pub fn new(format: PixelFormat, height: u32, width: u32) -> Self {
        let (matrix, input_bias) = match format.is_yuv() {
            true => ([[298, 0, 409], [298, -100, -208], [298, 516, 0]], [16, 128, 128]),
            false => ([[256, 0, 0], [0, 256, 0], [0, 0, 256]], [0; 3]),
        };
        let (crop, padding, mean, padding_value, output_bias) = Default::default();
        let (size, scale) = ([height, width], [1.0; 3]);
        Self { format, size, crop, padding, mean, scale, padding_value, matrix, input_bias, output_bias }
    }

    /// Its row in the input that has the settings of a call.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let floats = self.mean.iter().chain(&self.scale).chain([&self.padding_value]).map(|float| float.to_bits());
        let words =
            [self.format as u32].into_iter().chain(self.size).chain(self.crop).chain(self.padding).chain(floats);
        let halves = self.matrix.as_flattened().iter().flat_map(|half| half.to_ne_bytes());
        let mut bytes = words.flat_map(u32::to_ne_bytes).chain(halves).chain(self.input_bias).chain(self.output_bias);
        std::array::from_fn(|_| bytes.next().unwrap_or_default())
    }

    #[doc(hidden)]
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Result<Self, String> {
        use std::array::from_fn;
        let word = |index: usize| u32::from_ne_bytes(bytes.as_chunks().0[index]);
        let float = |index: usize| f32::from_bits(word(index));
        let format = PixelFormat::ALL.get(word(0) as usize).ok_or_else(|| format!("{} is no pixel format", word(0)))?;
        Ok(Self {
            format: format.0,
            size: from_fn(|at| word(1 + at)),
            crop: from_fn(|at| word(3 + at)),
            padding: from_fn(|at| word(7 + at)),
            mean: from_fn(|at| float(11 + at)),
            scale: from_fn(|at| float(14 + at)),
            padding_value: float(17),
            matrix: from_fn(|row| from_fn(|at| i16::from_ne_bytes(bytes.as_chunks().0[36 + 3 * row + at]))),
            input_bias: from_fn(|at| bytes[90 + at]),
            output_bias: from_fn(|at| bytes[93 + at]),
        })
    }

    /// Checks it against the shape of an image's bytes, and the model's height and width. Returns it with its size and
    /// its crop filled in.
    ///
    /// The shape is a count of bytes; or else lines, pixels and the bytes of each, which then give the size.
    #[doc(hidden)]
    pub fn fitted(mut self, bytes: &[usize], result: [usize; 2]) -> Result<Self, String> {
        let (is_yuv, name) = (self.format.is_yuv(), PixelFormat::ALL[self.format as usize].1);
        let size @ [height, width] = match *bytes {
            [lines, pixels, _] => [if is_yuv { lines - lines / 3 } else { lines }, pixels],
            _ => self.size.map(|side| side as usize),
        };
        if let Some(side) = size.iter().chain(&result).find(|side| !(1..=Self::MOST_PIXELS).contains(side)) {
            return Err(format!("a side has {side} pixels, but must have 1 to {}", Self::MOST_PIXELS));
        }
        let needed = if is_yuv { height * 3 / 2 } else { height } * width * self.format.layout().0;
        if is_yuv && (height % 2 == 1 || width % 2 == 1 || matches!(*bytes, [lines, _, _] if lines % 3 > 0)) {
            return Err(format!("it has {height}×{width} pixels, but {name} has an even height and width"));
        } else if needed > Dim::product(bytes) {
            return Err(format!("{height}×{width} pixels of {name} take {needed} bytes, but it has {}", bytes[0]));
        }
        for (axis, word) in ["height", "width"].into_iter().enumerate() {
            let [first, count, before, after] =
                [self.crop[axis], self.crop[2 + axis], self.padding[axis], self.padding[2 + axis]].map(u64::from);
            if first + count.max(1) > size[axis] as u64 {
                return Err(format!("the crop reaches to {}, but the {word} is {}", first + count.max(1), size[axis]));
            } else if before + after >= result[axis] as u64 {
                return Err(format!("the padding leaves nothing of the model's {word} of {}", result[axis]));
            }
            self.size[axis] = size[axis] as u32;
            self.crop[2 + axis] = if count == 0 { self.size[axis] - self.crop[axis] } else { count as u32 };
        }
        Ok(self)
    }
}

/// The shape in NHWC, from the bytes and the settings, and the height, the width and the channels.
pub(super) fn infer<D: Dim>(inputs: &[Operand<'_, D>], sizes: &[D]) -> Result<Few<D>, String> {
    let (bytes, settings, one) = (&inputs[0], &inputs[1], D::constant(1));
    match (bytes.shape, settings.shape) {
        ([images, _] | [images, _, _, _], [rows, length])
            if (!rows.differs(images) || !rows.differs(&one))
                && !length.differs(&D::constant(ImageSettings::BYTES)) =>
        {
            Ok(concat(&[std::slice::from_ref(images), sizes]))
        }
        (own, other) => {
            Err(format!("`{}` {} does not describe `{}` {}", settings.name, Listed(other), bytes.name, Listed(own)))
        }
    }
}
