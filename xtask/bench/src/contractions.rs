//! The cases of matmul, convolution and attention, and the targets for them.

use bench_kernels::contractions::*;
use gearsmith::{DType, Entry};
use serde_json::json;

use crate::Options;
use crate::call::Call;
use crate::cases::{Case, Group};
use crate::markdown::{self, number, ratio};
use crate::peer::Library;
use crate::timing::median;

pub fn groups() -> [Group; 3] {
    let group = |name, cases, mean, each| Group {
        name,
        cases,
        peers: &[Library::OnnxRuntime, Library::OpenVino, Library::TorchEager],
        judged: &[DType::F32],
        mean: Some(mean),
        each,
        copies: &[],
        of_peak: &[],
    };
    let products = vec![
        matmul(&one_row::ENTRY, [1, 768, 3072]),
        matmul(&up::ENTRY, [16, 384, 1536]),
        matmul(&up::ENTRY, [128, 384, 1536]),
        matmul(&square::ENTRY, [1024, 1024, 1024]),
        matmul(&prompt::ENTRY, [77, 768, 768]),
        matmul(&ragged::ENTRY, [7, 100, 35]),
        Case {
            name: "matmul 96×(64×32×64)".into(),
            shapes: vec![vec![96, 64, 32], vec![96, 32, 64]],
            products: 96 * 64 * 32 * 64,
            ..matmul(&batched::ENTRY, [64, 32, 64])
        },
    ];
    let convolutions = vec![
        conv(&stem::ENTRY, [3, 224], [64, 3, 7], 2),
        conv(&stage1::ENTRY, [64, 56], [64, 64, 3], 1),
        conv(&into2::ENTRY, [64, 56], [128, 64, 3], 2),
        conv(&skip2::ENTRY, [64, 56], [128, 64, 1], 2),
        conv(&stage2::ENTRY, [128, 28], [128, 128, 3], 1),
        conv(&into3::ENTRY, [128, 28], [256, 128, 3], 2),
        conv(&skip3::ENTRY, [128, 28], [256, 128, 1], 2),
        conv(&stage3::ENTRY, [256, 14], [256, 256, 3], 1),
        conv(&into4::ENTRY, [256, 14], [512, 256, 3], 2),
        conv(&skip4::ENTRY, [256, 14], [512, 256, 1], 2),
        conv(&stage4::ENTRY, [512, 7], [512, 512, 3], 1),
        conv(&depthwise1::ENTRY, [144, 56], [144, 1, 3], 1),
        conv(&depthwise2::ENTRY, [576, 14], [576, 1, 3], 2),
    ];
    let heads = [32, 64].into_iter().flat_map(|size| [128, 512, 2048].map(|tokens| attention(tokens, size))).collect();
    let of_peak = &[("matmul 128×384×1536", 0.8), ("matmul 1024×1024×1024", 0.8)];
    [
        Group { of_peak, ..group("matmul", products, 1.2, Some(0.97)) },
        group("conv", convolutions, 1.2, None),
        group("attention", heads, 1.25, None),
    ]
}

fn case(entry: &'static Entry, operator: &'static str, name: String, shapes: Vec<Vec<usize>>, products: usize) -> Case {
    Case { entry, operator, name, shapes, products, attributes: Vec::new(), parameters: json!({}) }
}

fn matmul(entry: &'static Entry, [m, k, n]: [usize; 3]) -> Case {
    case(entry, "matmul", format!("matmul {m}×{k}×{n}"), vec![vec![m, k], vec![k, n]], m * k * n)
}

fn conv(entry: &'static Entry, [channels, side]: [usize; 2], [filters, each, taps]: [usize; 3], stride: usize) -> Case {
    let kind = if each < channels { "depthwise" } else { "conv" };
    let name = format!("{kind} {taps}×{taps}/{stride}, {channels}→{filters} at {side}²");
    let shapes = vec![vec![1, channels, side, side], vec![filters, each, taps, taps]];
    let products = filters * each * (taps * side / stride).pow(2);
    let parameters = json!({ "stride": stride, "padding": taps / 2, "groups": channels / each });
    Case { parameters, ..case(entry, "conv2d", name, shapes, products) }
}

fn attention(tokens: usize, size: usize) -> Case {
    let (name, shapes) = (format!("attention 12×{tokens}×{size}"), vec![vec![1, 12, tokens, size]; 3]);
    case(&attention::ENTRY, "attention", name, shapes, 2 * 12 * tokens * tokens * size)
}

/// Times a product that waits on memory, with its weights in each dtype.
pub fn precision(options: &Options) -> anyhow::Result<()> {
    println!("\n## matmul 1×768×3072 by the dtype of its weights, µs");
    let mut rows = Vec::new();
    for &threads in &options.threads {
        let (session, entries) =
            (options.session(threads)?, [&one_row::ENTRY, &one_row_f16::ENTRY, &one_row_bf16::ENTRY]);
        let call = |entry| Call::new(&session, &matmul(entry, [1, 768, 3072]), DType::F32);
        let mut calls = entries.into_iter().map(call).collect::<anyhow::Result<Vec<_>>>()?;
        let mut turns = vec![Vec::new(); calls.len()];
        for _ in 0..options.turns {
            calls.iter_mut().zip(&mut turns).for_each(|(call, turns)| turns.push(call.turn()));
        }
        let cell = |own: &Vec<f64>| format!("{} ({})", number(median(own)), ratio(median(own) / median(&turns[0])));
        rows.push([threads.to_string()].into_iter().chain(turns.iter().map(cell)).collect());
    }
    markdown::table(&["Threads", "f32", "f16", "bf16"], &rows);
    Ok(())
}
