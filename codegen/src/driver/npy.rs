//! Reads NumPy's file format.
//!
//! The header is a Python dict of three keys. The crates for this format give it to a parser of any Python literal,
//! whose time is exponential in nested brackets, and then multiply its dims unchecked.

use gearsmith_core::{DType, Listed};

use crate::source::TensorData;

/// Reads an array of either order and either endianness.
pub(super) fn read(file: &[u8]) -> Result<TensorData, String> {
    let (header, rest) = split(file)?;
    let header: String = String::from_utf8_lossy(header).replace('"', "'").split_whitespace().collect();
    if header.contains("'descr':[") {
        return Err("it holds records, not numbers".into());
    }
    let value = |key: &str, opening: &str, ends: &[char]| {
        let value = header.split_once(&format!("'{key}':{opening}")).and_then(|(_, rest)| rest.split_once(ends));
        value.map(|(value, _)| value).ok_or_else(|| format!("its header is damaged: `{key}` cannot be read"))
    };
    let descr = value("descr", "'", &['\''])?;
    let (dtype, shape) = (dtype_of(descr)?, shape_of(value("shape", "(", &[')'])?)?);

    let (size, length) = (dtype.size(), TensorData::checked_count(&shape)? * dtype.size());
    let Some(data) = rest.get(..length) else {
        let (shape, there) = (Listed(&shape), rest.len());
        return Err(format!("it is cut short: {dtype}{shape} takes {length} bytes, but there are {there}"));
    };
    let mut bytes = match value("fortran_order", "", &[',', '}'])? {
        "False" => data.to_vec(),
        "True" => {
            (0..length / size).flat_map(|index| &data[column_major(index, &shape) * size..][..size]).copied().collect()
        }
        other => return Err(format!("its header is damaged: {other:?} is neither `True` nor `False`")),
    };
    if descr.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' }) {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    Ok(TensorData::new(dtype, shape, bytes))
}

/// The header, and what follows it.
fn split(file: &[u8]) -> Result<(&[u8], &[u8]), String> {
    let parts = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        Some([version @ (0 | 4..), ..]) => return Err(format!("it is of version {version}, but only 1 to 3 exist")),
        Some(_) => None,
        None => return Err("it is not an .npy file, and its name does not end in .safetensors".into()),
    };
    parts.ok_or_else(|| "its header is cut short".into())
}

fn shape_of(dims: &str) -> Result<Vec<usize>, String> {
    let size = |dim: &str| dim.parse().map_err(|_| format!("its header is damaged: {dim:?} is not a size"));
    dims.split_terminator(',').map(size).collect()
}

fn dtype_of(descr: &str) -> Result<DType, String> {
    match descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr) {
        "f2" => Ok(DType::F16),
        "f4" => Ok(DType::F32),
        "i4" => Ok(DType::I32),
        "i8" => Ok(DType::I64),
        "b1" => Ok(DType::Bool),
        "u1" => Ok(DType::U8),
        "i1" => Ok(DType::I8),
        "f8" => Ok(DType::F64),
        "i2" => Ok(DType::I16),
        "u2" => Ok(DType::U16),
        "u4" => Ok(DType::U32),
        "u8" => Ok(DType::U64),
        "V2" => Err(format!("it holds `{descr}`; if that is bf16, save it as .safetensors")),
        _ => Err(format!("it holds `{descr}`, but a tensor holds floats of 16 to 64 bits, integers or booleans")),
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
