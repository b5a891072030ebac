//! Reads tensors from `.npy` and `.safetensors` files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gearsmith_core::{DType, Listed, element_count, limits};
use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr};
use safetensors::{Dtype, SafeTensors};

use crate::source::TensorData;

const SAFETENSORS: &str = ".safetensors";
const RECORDS: &str = "it holds records, not numbers";
/// The longest header that NumPy itself reads.
const HEADER_BYTES: usize = 10_000;

/// Reads each tensor once, and a run of them from one file with one read.
#[derive(Default)]
pub struct TensorFiles {
    last: (PathBuf, Vec<u8>),
    tensors: HashMap<(PathBuf, String), Rc<TensorData>>,
}

impl TensorFiles {
    /// Splits `FILE.safetensors:TENSOR`. Either part may hold more colons.
    pub fn locate(reference: &str) -> (&Path, Option<&str>) {
        match reference.find(&format!("{SAFETENSORS}:")).map(|start| start + SAFETENSORS.len()) {
            Some(colon) => (Path::new(&reference[..colon]), Some(&reference[colon + 1..])),
            None => (Path::new(reference), None),
        }
    }

    /// The tensor that `reference` names from `folder`. Where it leaves a choice, the one called `name` is taken.
    pub fn read(&mut self, folder: &Path, reference: &str, name: &str) -> Result<Rc<TensorData>, String> {
        let (file, chosen) = Self::locate(reference);
        let (path, is_npy) = (folder.join(file), !file.to_string_lossy().ends_with(SAFETENSORS));
        let key = (path.clone(), if is_npy { "" } else { chosen.unwrap_or(name) }.to_owned());
        if let Some(tensor) = self.tensors.get(&key) {
            return Ok(tensor.clone());
        }
        if self.last.0 != path || self.last.1.is_empty() {
            self.last = (path.clone(), fs::read(&path).map_err(|error| error.to_string())?);
        }
        let tensor = if is_npy { npy(&self.last.1) } else { safetensor(&self.last.1, chosen, name) }?;
        Ok(self.tensors.entry(key).or_insert(tensor.into()).clone())
    }
}

fn safetensor(bytes: &[u8], chosen: Option<&str>, name: &str) -> Result<TensorData, String> {
    let file =
        SafeTensors::deserialize(bytes).map_err(|cause| format!("it is not a valid safetensors file: {cause}"))?;
    let mut names = file.names();
    names.sort_unstable();
    let wanted = chosen.unwrap_or(if let [only] = names[..] { only } else { name });
    let view = file.tensor(wanted).map_err(|_| {
        let (shown, more) =
            (names[..names.len().min(12)].join("`, `"), if names.len() > 12 { " and more" } else { "" });
        format!("it has no tensor `{wanted}`; add `:TENSOR` to choose among `{shown}`{more}")
    })?;
    let dtype = match view.dtype() {
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::U8,
        other => return Err(format!("`{wanted}` is {other}, but kernels take F16, BF16, F32, I32, I64, U8 and BOOL")),
    };
    count(view.shape()).map(|_| TensorData { dtype, shape: view.shape().into(), bytes: view.data().into() })
}

/// Reads an array of either order and either endianness.
fn npy(mut bytes: &[u8]) -> Result<TensorData, String> {
    if !bytes.starts_with(b"\x93NUMPY") {
        return Err("it is not an .npy file, and its name does not end in .safetensors".into());
    }
    screen_header(bytes)?;
    let header = NpyHeader::from_reader(&mut bytes).map_err(|cause| format!("its header is damaged: {cause}"))?;
    let npyz::DType::Plain(element) = header.dtype() else { return Err(RECORDS.into()) };
    let dtype = dtype_of(&element)?;
    let shape: Vec<usize> = header.shape().iter().map(|&dim| dim.try_into().unwrap_or(usize::MAX)).collect();
    let (size, length) = (dtype.size(), count(&shape)? * dtype.size());
    let Some(data) = bytes.get(..length) else {
        let (shape, there) = (Listed(&shape), bytes.len());
        return Err(format!("it is cut short: {dtype}{shape} takes {length} bytes, but there are {there}"));
    };
    let mut bytes = match header.order() {
        Order::C => data.to_vec(),
        Order::Fortran => {
            (0..length / size).flat_map(|index| &data[column_major(index, &shape) * size..][..size]).copied().collect()
        }
    };
    if element.endianness() != Endianness::of_machine() {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(TensorData { dtype, shape, bytes })
}

/// Refuses what the parser must not meet: its time is exponential in nested brackets, and it multiplies dims unchecked.
fn screen_header(file: &[u8]) -> Result<(), String> {
    let (length, rest) = match file.get(6..).unwrap_or_default() {
        [1, _, a, b, rest @ ..] => (u16::from_le_bytes([*a, *b]) as usize, rest),
        [_, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Err("its header is cut short".into()),
    };
    let header = String::from_utf8_lossy(&rest[..length.min(rest.len())]);
    if header.contains("[(") {
        return Err(RECORDS.into());
    }
    if length > HEADER_BYTES {
        return Err(format!("its header has {length} bytes, over the limit of {HEADER_BYTES}"));
    }
    if header.matches(['{', '[', '(']).count() > 4 {
        return Err("its header is damaged: it has too many brackets".into());
    }
    header.split(['[', '(']).skip(1).try_for_each(|rest| {
        let items = rest.split([']', ')']).next().unwrap_or_default().split(',').map(str::trim);
        let dim = |item: &str| item.parse().map_err(|_| format!("its header is damaged: {item:?} is not a size"));
        let dims = items.filter(|item| item.contains(|c: char| c.is_ascii_digit())).map(dim);
        count(&dims.collect::<Result<Vec<_>, _>>()?).map(drop)
    })
}

fn count(shape: &[usize]) -> Result<usize, String> {
    if shape.len() > limits::RANK {
        return Err(format!("shape {} has rank {}, over the limit of {}", Listed(shape), shape.len(), limits::RANK));
    }
    element_count(shape).ok_or_else(|| format!("shape {} has more elements than memory can hold", Listed(shape)))
}

fn dtype_of(element: &TypeStr) -> Result<DType, String> {
    match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 2) => Ok(DType::F16),
        (TypeChar::Float, 4) => Ok(DType::F32),
        (TypeChar::Int, 4) => Ok(DType::I32),
        (TypeChar::Int, 8) => Ok(DType::I64),
        (TypeChar::Bool, 1) => Ok(DType::Bool),
        (TypeChar::Uint, 1) => Ok(DType::U8),
        (TypeChar::Float, 8) => {
            Err("it holds float64, which kernels do not take; save it with `.astype(\"float32\")`".into())
        }
        (TypeChar::RawData, 2) => Err(format!("it holds `{element}`; if that is bf16, save it as .safetensors")),
        _ => Err(format!("it holds `{element}`, but kernels take float16, float32, int32, int64, uint8 and bool")),
    }
}

/// Where the element with this row-major index lies in column-major order.
fn column_major(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |position, &dim| {
        let coordinate = index % dim;
        index /= dim;
        position * dim + coordinate
    })
}
