//! A weights file. None with a flipped bit may open.

#![no_main]

use gearsmith_core::DType;
use gearsmith_core::weights_file::{self, HEADER, Need, checksum, compressed};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let need =
        Need { entry: "e", name: "w", dtype: DType::U8, shape: &[36], format: "row-major", bytes: 36, as_floats: None, first: Some(0) };
    let mut own: Vec<u8> = (0..128).collect();
    weights_file::seal(&mut own, [(need, HEADER)].into_iter());
    // The input says which bits are flipped, and how long the file is.
    let flipped = |own: &[u8]| Vec::from_iter(bytes.iter().enumerate().map(|(at, flips)| own.get(at).unwrap_or(&0) ^ flips));
    let small = compressed::compress(&own, &[(HEADER..128, 4)], |planes| planes[..9].into());
    assert_eq!(matches!(compressed::blocks(&flipped(&small)), Ok(Some(_))), flipped(&small) == small);
    let file = flipped(&own);
    let opened = weights_file::open(&file, &[need], &|blocks| blocks.iter().copied().map(checksum).collect());
    assert_eq!(opened.is_ok(), file == own);
});
