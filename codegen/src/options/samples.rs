//! Samples for calibration, as a converter's settings describe them. They are of the model's own inputs.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Samples {
    /// Each input's name, and its file or its folder.
    pub inputs: Vec<(String, PathBuf)>,
    pub form: SampleForm,
    /// The most that are used.
    pub count: usize,
}

#[derive(Clone, Debug)]
pub enum SampleForm {
    /// A raw file for each input, with one or more tensors of these shapes.
    Stacked(Vec<Vec<usize>>),
    /// A folder of raw files, a sample each. An image is in NHWC, unless this says that it lies as the model has it.
    Raw { lies_as_is: bool },
    /// A folder of image files.
    Pictures(Pictures),
}

/// From an image file to a tensor. Pairs are a height and a width.
#[derive(Clone, Debug)]
pub struct Pictures {
    /// Which of red, green and blue each channel is. There is none for grey.
    pub channels: Option<[usize; 3]>,
    pub resize: Option<[usize; 2]>,
    /// `LINEAR`, `NEAREST` or `CUBIC`.
    pub filter: String,
    pub crop: Option<[usize; 2]>,
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}
