//! A weights file. Only the one that a library was built with may pass its check.

#![no_main]

use gearsmith_core::weights_file::Header;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut own: Vec<u8> = (0..100).map(|at| if at < 64 { 0 } else { at }).collect();
    let header = Header::seal(&mut own);
    // The input says which bits are flipped, and how long the file is.
    let file: Vec<u8> = bytes.iter().enumerate().map(|(at, flips)| own.get(at).unwrap_or(&0) ^ flips).collect();
    // The header's last 16 bytes mean nothing.
    let is_same = file.len() == own.len() && file[..48] == own[..48] && file[64..] == own[64..];
    assert_eq!(header.check(&file).is_ok(), is_same);
});
