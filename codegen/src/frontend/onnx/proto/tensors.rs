//! The dtypes and the elements of the tensors in a file.

use bytes::Bytes;
use gearsmith_core::{DType, Listed, element_count, limits};

use super::{Dimension, Tensor, ValueInfo};
use crate::ir::builder::Span;
use crate::source::TensorData;

/// Gives the whole of a file beside the model, or says why not.
pub(crate) type ReadBeside<'a> = dyn FnMut(&str) -> Result<Bytes, String> + 'a;

impl Tensor {
    pub fn external_bytes(&self, read: &mut ReadBeside<'_>) -> Result<Bytes, String> {
        let field = |key: &str| self.external.iter().find(|pair| pair.key == key).map(|pair| &*pair.value);
        let number =
            |key| field(key).map(|text| text.parse().map_err(|_| format!("its {key} is `{text}`"))).transpose();
        let location = field("location").ok_or("it names no file")?;
        let (file, offset): (_, usize) = (read(location)?, number("offset")?.unwrap_or(0));
        let end = number("length")?.map_or(file.len().max(offset), |length| offset.saturating_add(length));
        if end > file.len() {
            return Err(format!("it ends at byte {end}, but `{location}` has {}", file.len()));
        }
        Ok(file.slice(offset..end))
    }

    pub fn data(&self) -> Result<TensorData, String> {
        let (dtype, shape) =
            (widened(self.dtype)?, self.dims.iter().map(|&dim| usize::try_from(dim).ok()).collect::<Option<Vec<_>>>());
        let counted =
            shape.filter(|shape| shape.len() <= limits::RANK).and_then(|shape| Some((element_count(&shape)?, shape)));
        let (count, shape) =
            counted.ok_or_else(|| format!("has shape {}, which is past the limits", Listed(&self.dims)))?;
        let mut bytes = Vec::new();
        bytes.extend(self.floats.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.longs.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.doubles.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(self.unsigned.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())));
        let span = narrow(self.dtype.into()).map(|(_, span)| span);
        let bits = if span.is_some() { 4 } else { 8 * dtype.size() };
        bytes.extend(self.ints.iter().flat_map(|value| value.to_le_bytes().into_iter().take(bits.div_ceil(8))));
        let bytes = if bytes.is_empty() {
            self.raw.clone()
        } else {
            bytes.splice(..0, self.raw.iter().copied());
            bytes.into()
        };
        let size = if bits < 8 { count.div_ceil(2) } else { count * (bits / 8) };
        if bytes.len() != size {
            return Err(format!("has {} bytes, but {dtype}{} takes {size}", bytes.len(), Listed(&shape)));
        }
        if let Some([_, most]) = span {
            let raw = |at: usize| i32::from(bytes[at / 2] >> (at % 2 * 4) & 15);
            let integers = (0..count).map(raw).map(|raw| if raw > most { raw - (1 << bits) } else { raw }.into());
            return Ok(TensorData::of_ints(dtype, shape, integers));
        }
        if cfg!(target_endian = "big") {
            let swapped = bytes.chunks_exact(dtype.size()).flat_map(|element| element.iter().rev().copied());
            return Ok(TensorData::new(dtype, shape, swapped.collect()));
        }
        Ok(TensorData { dtype, shape, bytes, grid: None })
    }
}

impl ValueInfo {
    pub fn tensor(&self) -> Result<(DType, Option<&[Dimension]>), String> {
        let tensor = self.kind.as_ref().and_then(|kind| kind.tensor.as_ref()).ok_or("is not a tensor")?;
        Ok((widened(tensor.dtype)?, tensor.shape.as_ref().map(|shape| &shape.dims[..])))
    }
}

/// For integers of 4 bits, the dtype that holds them and their span.
pub(crate) fn narrow(code: i64) -> Option<(DType, Span)> {
    match code {
        21 => Some((DType::U8, [0, 15])),
        22 => Some((DType::I8, [-8, 7])),
        _ => None,
    }
}

fn widened(code: i32) -> Result<DType, String> {
    narrow(code.into()).map_or_else(|| dtype(code), |(dtype, _)| Ok(dtype))
}

/// The dtype with this number in ONNX. An error is worded to follow the tensor's name.
pub(crate) fn dtype(code: i32) -> Result<DType, String> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        16 => DType::BF16,
        _ => {
            let name = if code == 8 { "string".into() } else { format!("of ONNX's type {code}") };
            return Err(format!("is {name}, but the supported dtypes are {}", Listed(DType::ALL)));
        }
    })
}
