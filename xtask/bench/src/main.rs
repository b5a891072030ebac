//! Times Gearsmith beside other libraries, and prints Markdown: a table per group, and each target as met or missed.

mod call;
mod cases;
mod contractions;
mod dispatch;
mod fallback;
mod gpu;
mod markdown;
mod peer;
mod race;
mod scale;
mod standings;
mod timing;

use std::path::Path;

use anyhow::{Result, ensure};
use clap::Parser;
use gearsmith::{DType, Device, Isa, Session};

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", about)]
#[command(after_help = "The peers run in the Python that GEARSMITH_PYTHON names, or else in python3.")]
struct Options {
    /// A group (rows, norms, fused, matmul, conv, attention, precision, fallback, gears, dispatch, scale), or
    /// part of a case's name such as "softmax 4096x10"
    filter: Vec<String>,
    /// `cuda:0` and so on time the group gpu, in bf16, in place of the others
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Time only Gearsmith and the copy
    #[arg(long)]
    no_peers: bool,
    /// Use nothing newer than this instruction set. `avx2` caps the peers too
    #[arg(long, value_parser = |name: &str| Isa::from_name(name).ok_or("expected avx512, avx2, neon or portable"))]
    isa: Option<Isa>,
    /// The thread counts to time
    #[arg(long, value_delimiter = ',', default_value = "1,2")]
    threads: Vec<usize>,
    /// The dtypes to time
    #[arg(long, value_delimiter = ',', default_value = "f32,bf16")]
    #[arg(value_parser = |name: &str| DType::from_name(name).ok_or("expected f32 or bf16"))]
    dtype: Vec<DType>,
    /// How many turns each contestant gets at a case
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    turns: u16,
}

type Run = fn(&Options) -> Result<()>;

const WITHOUT_PEERS: [(&str, Run); 5] = [
    ("precision", contractions::precision),
    ("fallback", fallback::run),
    ("gears", fallback::short_rows),
    ("dispatch", dispatch::run),
    ("scale", scale::run),
];

fn main() -> Result<()> {
    let options = Options::parse();
    if let Device::Cuda(id) = options.device {
        return gpu::run(&options, id);
    }
    let groups = cases::selected(&options);
    let alone: Vec<_> = WITHOUT_PEERS.iter().filter(|(name, _)| options.selects(name, "")).collect();
    ensure!(!groups.is_empty() || !alone.is_empty(), "no group or case matches {:?}", options.filter);

    println!("# Benchmarks\n\nInstruction set: {}. Medians of {} turns.", options.session(1)?.isa(), options.turns);
    race::run(&options, &groups)?;
    alone.iter().try_for_each(|(_, run)| run(&options))
}

impl Options {
    fn selects(&self, group: &str, case: &str) -> bool {
        let matches = |filter: &String| filter == group || case.replace('×', "x").contains(&filter.replace('×', "x"));
        self.filter.is_empty() || self.filter.iter().any(matches)
    }

    fn session(&self, threads: usize) -> Result<Session> {
        Ok(Session::builder().threads(threads).max_isa(self.isa.unwrap_or(Isa::Avx512)).build()?)
    }
}

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in xtask/bench")
}
