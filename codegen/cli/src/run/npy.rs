//! Writes NumPy's file format.

use std::io::Write;

use gearsmith::{DType, Tensor};

/// Whether the format has a name for this dtype.
pub fn holds(dtype: DType) -> bool {
    dtype != DType::BF16
}

pub fn write(tensor: &Tensor, mut out: impl Write) -> anyhow::Result<()> {
    let kind = match tensor.dtype() {
        DType::Bool => 'b',
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 'u',
        dtype if dtype.is_float() => 'f',
        _ => 'i',
    };
    let (order, size) = (if cfg!(target_endian = "little") { '<' } else { '>' }, tensor.dtype().size());
    let dims: String = tensor.shape().iter().map(|dim| format!("{dim},")).collect();
    let header = format!("{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({dims})}}");
    // The data starts on a multiple of 64 bytes, after the 10 of the prefix and the header with its newline.
    let width = (10 + header.len() + 1).next_multiple_of(64) - 11;
    out.write_all(b"\x93NUMPY\x01\x00")?;
    out.write_all(&u16::try_from(width + 1)?.to_le_bytes())?;
    writeln!(out, "{header:width$}")?;
    Ok(out.write_all(tensor.as_bytes()?)?)
}
