//! Writes NumPy's file format.

use std::io::Write;

use gearsmith::{DType, Tensor};
use npyz::{Endianness, WriteOptions, WriterBuilder};

/// Whether the format has a name for this dtype.
pub fn holds(dtype: DType) -> bool {
    dtype != DType::BF16
}

pub fn write(tensor: &Tensor, out: impl Write) -> anyhow::Result<()> {
    let kind = match tensor.dtype() {
        DType::Bool => 'b',
        DType::U8 => 'u',
        dtype if dtype.is_float() => 'f',
        _ => 'i',
    };
    let element = format!("{}{kind}{}", Endianness::of_machine().to_str(), tensor.dtype().size()).parse()?;
    let shape: Vec<u64> = tensor.shape().iter().map(|&dim| dim as u64).collect();
    let header = WriteOptions::new_header_only().dtype(npyz::DType::Plain(element)).shape(&shape);
    Ok(header.writer(out).write_header_only()?.write_all(tensor.as_bytes()?)?)
}
