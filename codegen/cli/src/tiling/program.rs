//! The program that runs users' tiling functions for the tiling export. It prints the answers as JSON.
//!
//! This file is compiled twice: into that program, and into the command, so that it is checked. It may depend on
//! `gearsmith` alone.

use std::process::ExitCode;

use gearsmith::__private::{AscendHardware, Step};
use gearsmith::Entry;

/// The program's `main`. Each argument is a request.
#[allow(dead_code, reason = "the command only passes this on as text")]
pub fn serve(entries: &[&'static Entry]) -> ExitCode {
    let Some(answers) = std::env::args().skip(1).map(|request| answer(entries, &request)).collect::<Option<Vec<_>>>()
    else {
        return ExitCode::FAILURE;
    };
    println!("[{}]", answers.join(", "));
    ExitCode::SUCCESS
}

fn answer(entries: &[&'static Entry], request: &str) -> Option<String> {
    let numbers =
        |text: &str| Vec::from_iter(text.split([' ', ',', ']']).filter_map(|word| word.parse::<usize>().ok()));
    let lists = Vec::from_iter(request.split('[').map(numbers));
    let [entry, variant, node, rows, ref hardware @ ..] = lists[0][..] else { return None };
    let [cores, local_bytes, block_bytes, buffers] = <[usize; 4]>::try_from(hardware).ok()?.map(|number| number as u32);
    let Step::Tile(kernel) = entries[entry].definition().variants[variant].steps[node] else { return None };
    let shapes = Vec::from_iter(lists[1..].iter().map(Vec::as_slice));
    let (blocks, bytes) =
        kernel.for_ascend(&shapes, rows, &AscendHardware { cores, local_bytes, block_bytes, buffers });
    Some(format!("[{blocks}, {bytes:?}]"))
}
