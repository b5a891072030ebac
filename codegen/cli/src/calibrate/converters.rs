//! The samples that the converters' settings name: raw tensors, and image files.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use gearsmith::{Tensor, TensorSpec};
use gearsmith_codegen::bank::{Pictures, SampleForm, SampledInput, Samples};
use gearsmith_core::{Dim, Listed};
use image::ImageReader;
use image::imageops::FilterType;

use super::samples::{Sample, ends_in, files};

/// Reads one input of one sample.
type Part<'a> = (PathBuf, Box<dyn Fn() -> anyhow::Result<Tensor> + 'a>);

pub fn list<'a>(samples: &'a Samples, inputs: &'a [SampledInput]) -> anyhow::Result<Vec<Sample<'a>>> {
    let mut columns = Vec::new();
    for (position, (name, path)) in samples.inputs.iter().enumerate() {
        let input = inputs.iter().find(|input| input.name == *name).with_context(|| {
            let names = Vec::from_iter(inputs.iter().map(|input| &*input.name)).join("`, `");
            format!("there are samples for `{name}`, but the model's inputs are `{names}`")
        })?;
        let mut parts = parts(&samples.form, position, path, input)?;
        ensure!(!parts.is_empty(), "`{}` has no samples", path.display());
        parts.truncate(samples.count);
        columns.push((name, parts.into_iter()));
    }
    let counts = Vec::from_iter(columns.iter().map(|column| column.1.len()));
    ensure!(
        !counts.is_empty() && counts.iter().all(|&it| it == counts[0]),
        "the inputs have {} samples",
        Listed(&counts)
    );
    let sample = |_| {
        let row = Vec::from_iter(columns.iter_mut().filter_map(|(name, parts)| Some((*name, parts.next()?))));
        let path = row[0].1.0.clone();
        Sample {
            path,
            read: Box::new(move || row.iter().map(|(name, part)| Ok(((*name).clone(), part.1()?))).collect()),
        }
    };
    Ok((0..counts[0]).map(sample).collect())
}

fn parts<'a>(
    form: &'a SampleForm,
    position: usize,
    path: &'a Path,
    input: &'a SampledInput,
) -> anyhow::Result<Vec<Part<'a>>> {
    let each = |endings: &[&str]| {
        let paths = files(path)?.into_iter().filter(|path| endings.iter().any(|ending| ends_in(path, ending)));
        Ok(paths.map(|path| (path.clone(), Box::new(move || one_file(&path, form, input)) as _)).collect())
    };
    match form {
        SampleForm::Stacked(shapes) => stacked(path, shapes[position].clone(), input),
        SampleForm::Raw { .. } => each(&["bin"]),
        SampleForm::Pictures(_) => each(&["jpg", "jpeg", "png", "bmp"]),
    }
}

/// The file is cut into the model's batches.
fn stacked<'a>(path: &'a Path, mut shape: Vec<usize>, input: &SampledInput) -> anyhow::Result<Vec<Part<'a>>> {
    let length = fs::metadata(path).with_context(|| format!("cannot read `{}`", path.display()))?.len() as usize;
    let given = TensorSpec::new(input.dtype, &shape)?;
    let bytes = given.len() * input.dtype.size();
    let is_whole = path.is_file() && bytes > 0 && length.is_multiple_of(bytes);
    ensure!(is_whole, "`{}` has {length} bytes, but {given} takes {bytes}", path.display());
    if let Some((own, &Some(batch @ 1..))) = shape.first_mut().zip(input.shapes.last().and_then(|open| open.first())) {
        *own = batch;
    }
    let spec = TensorSpec::new(input.dtype, shape)?;
    let bytes = spec.len() * input.dtype.size();
    let read = move |index: usize| {
        let (mut tensor, mut file) = (Tensor::zeros(spec.dtype(), spec.shape())?, File::open(path)?);
        file.seek(SeekFrom::Start((index * bytes) as u64))?;
        file.read_exact(tensor.as_bytes_mut()?)?;
        Ok(tensor)
    };
    Ok((0..length / bytes).map(|index| (path.into(), Box::new(move || read(index)) as _)).collect())
}

fn one_file(path: &Path, form: &SampleForm, input: &SampledInput) -> anyhow::Result<Tensor> {
    // ONNX's images are NCHW, unless only the last dim can be the channels.
    let may_be_channels = |size: Option<usize>| size.is_none_or(|size| size <= 4);
    let is_nchw =
        matches!(input.shapes[0][..], [_, first, _, last] if may_be_channels(first) || !may_be_channels(last));
    let (tensor, is_turned) = match form {
        SampleForm::Pictures(recipe) => (picture(path, recipe)?, is_nchw),
        _ => {
            let (bytes, is_turned) =
                (fs::read(path)?, is_nchw && matches!(form, SampleForm::Raw { lies_as_is: false }));
            let shape = shape_of(bytes.len(), input)?;
            let shape = if is_turned { [0, 2, 3, 1].map(|dim| shape[dim]).into() } else { shape };
            let mut tensor = Tensor::zeros(input.dtype, shape)?;
            tensor.as_bytes_mut()?.copy_from_slice(&bytes);
            (tensor, is_turned)
        }
    };
    if !is_turned {
        return Ok(tensor);
    }
    let shape = [0, 3, 1, 2].map(|dim| tensor.shape()[dim]);
    let (mut turned, size) = (Tensor::zeros(tensor.dtype(), shape)?, tensor.dtype().size());
    let (bytes, channels, pixels) = (tensor.as_bytes()?, shape[1], shape[2] * shape[3]);
    for (at, element) in turned.as_bytes_mut()?.chunks_exact_mut(size).enumerate() {
        let (image, channel, pixel) = (at / pixels / channels, at / pixels % channels, at % pixels);
        element.copy_from_slice(&bytes[((image * pixels + pixel) * channels + channel) * size..][..size]);
    }
    Ok(turned)
}

/// That of the first gear with so many bytes. The last open dim takes what is left, and the others are 1.
fn shape_of(bytes: usize, input: &SampledInput) -> anyhow::Result<Vec<usize>> {
    for dims in &input.shapes {
        let mut shape = Vec::from_iter(dims.iter().map(|dim| dim.unwrap_or(1)));
        let known = Dim::product(&shape).saturating_mul(input.dtype.size()).max(1);
        if let Some(open) =
            dims.iter().rposition(Option::is_none).filter(|&open| !dims[1.min(open)..open].contains(&None))
        {
            shape[open] = bytes / known;
        }
        if Dim::product(&shape).saturating_mul(input.dtype.size()) == bytes {
            return Ok(shape);
        }
    }
    bail!("its {bytes} bytes are no shape of `{}` in {}; give that in `input_shape`", input.name, input.dtype)
}

/// In NHWC.
fn picture(
    path: &Path,
    Pictures { channels, resize, filter, crop, mean, deviation }: &Pictures,
) -> anyhow::Result<Tensor> {
    let mut image = ImageReader::open(path)?.with_guessed_format()?.decode()?;
    if let Some([height, width]) = resize.map(|sides| sides.map(|side| side as u32)) {
        let filter = match &**filter {
            "NEAREST" => FilterType::Nearest,
            "CUBIC" => FilterType::CatmullRom,
            _ => FilterType::Triangle,
        };
        image = image.resize_exact(width, height, filter);
    }
    let (image, own) = (image.to_rgb8(), [image.height(), image.width()].map(|side| side as usize));
    let [height, width] = crop.unwrap_or(own);
    ensure!(height <= own[0] && width <= own[1], "it has {}×{} pixels, but the crop {height}×{width}", own[0], own[1]);
    let mut floats = Vec::new();
    for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
        let colour =
            image.get_pixel((x + (own[1] - width) / 2) as u32, (y + (own[0] - height) / 2) as u32).0.map(f32::from);
        let grey = [(0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]).round()];
        let picked = channels.map(|order| order.map(|channel| colour[channel]));
        let values = picked.as_ref().map_or(&grey[..], |picked| picked).iter().enumerate();
        floats.extend(values.map(|(channel, value)| (value - mean[channel]) / deviation[channel]));
    }
    Ok(Tensor::from_slice(&floats, [1, height, width, if channels.is_some() { 3 } else { 1 }])?)
}
