//! NumPy's file format.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use gearsmith::{DType, Tensor, TensorSpec};
use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

/// Reads an array of either order and either endianness.
pub fn read(mut bytes: &[u8]) -> anyhow::Result<Tensor> {
    ensure!(bytes.starts_with(b"\x93NUMPY"), "it is not an .npy file, and its name does not end in .safetensors");
    let header = NpyHeader::from_reader(&mut bytes).context("its header is damaged")?;
    let npyz::DType::Plain(element) = header.dtype() else { bail!("it holds records, not numbers") };
    let dtype = dtype_of(&element)?;
    let shape: Vec<usize> = header.shape().iter().map(|&dim| dim.try_into().unwrap_or(usize::MAX)).collect();
    let spec = TensorSpec::new(dtype, &shape)?;
    let size = spec.len() * dtype.size();
    ensure!(bytes.len() >= size, "it is cut short: {spec} takes {size} bytes, but there are {}", bytes.len());

    let mut tensor = Tensor::zeros(dtype, &shape)?;
    match header.order() {
        Order::C => tensor.as_bytes_mut()?.copy_from_slice(&bytes[..size]),
        Order::Fortran => {
            for (index, element) in tensor.as_bytes_mut()?.chunks_exact_mut(dtype.size()).enumerate() {
                element.copy_from_slice(&bytes[column_major(index, &shape) * dtype.size()..][..dtype.size()]);
            }
        }
    }
    if element.endianness() != Endianness::of_machine() {
        tensor.as_bytes_mut()?.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    Ok(tensor)
}

/// Whether the format has a name for this dtype.
pub fn holds(dtype: DType) -> bool {
    dtype != DType::BF16
}

pub fn write(tensor: &Tensor, out: impl Write) -> anyhow::Result<()> {
    let kind = if tensor.dtype().is_float() { 'f' } else { 'i' };
    let element = format!("{}{kind}{}", Endianness::of_machine().to_str(), tensor.dtype().size()).parse()?;
    let shape: Vec<u64> = tensor.shape().iter().map(|&dim| dim as u64).collect();
    let header = WriteOptions::new_header_only().dtype(npyz::DType::Plain(element)).shape(&shape);
    Ok(header.writer(out).write_header_only()?.write_all(tensor.as_bytes()?)?)
}

fn dtype_of(element: &TypeStr) -> anyhow::Result<DType> {
    Ok(match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 2) => DType::F16,
        (TypeChar::Float, 4) => DType::F32,
        (TypeChar::Int, 4) => DType::I32,
        (TypeChar::Int, 8) => DType::I64,
        (TypeChar::Float, 8) => {
            bail!("it holds float64, which kernels do not take; save it with `.astype(\"float32\")`")
        }
        (TypeChar::RawData, 2) => bail!("it holds `{element}`; if that is bf16, save it as .safetensors"),
        _ => bail!("it holds `{element}`, but kernels take float16, float32, int32 and int64"),
    })
}

/// Where the element with this row-major index lies in column-major order.
fn column_major(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |position, &dim| {
        let coordinate = index % dim;
        index /= dim;
        position * dim + coordinate
    })
}
