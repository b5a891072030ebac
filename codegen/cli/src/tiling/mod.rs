//! `gearsmith gen --emit ascend-tiling`: its flags, and the program that runs users' tiling functions.

mod program;

use std::process::Command;

use anyhow::{Context, ensure};
use clap::{Args, CommandFactory, ValueEnum};
use gearsmith_codegen::{HardwareChoice, Prepared};

use crate::cache::Cache;
use crate::flags::AscendFlags;

#[derive(Args)]
pub struct Emit {
    /// What to write
    #[arg(long, default_value = "rust")]
    emit: Kind,

    #[command(flatten)]
    hardware: Option<Hardware>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A crate
    Rust,
    /// A header of tiling structs, for the host side of Ascend C operators
    AscendTiling,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Hardware, for --emit ascend-tiling, beside --soc_version CHIP and --cores N")]
struct Hardware {
    /// The local buffer of a core [default: 262144]
    #[arg(long, value_name = "N", alias = "local_bytes")]
    local_bytes: Option<u32>,

    /// The unit in which memory moves [default: 32]
    #[arg(long, value_name = "N", alias = "block_bytes")]
    block_bytes: Option<u32>,

    /// Tiles of each operand in flight [default: 2]
    #[arg(long, value_name = "N")]
    buffers: Option<u32>,
}

impl Emit {
    /// The hardware, if the tiling export is asked for. The options for the chip and the cores then describe it.
    pub fn ascend_tiling(self, flags: &mut AscendFlags) -> anyhow::Result<Option<HardwareChoice>> {
        Ok(match (self.emit, self.hardware) {
            (Kind::Rust, None) => None,
            (Kind::Rust, Some(_)) => {
                let message = "flags that describe hardware need `--emit ascend-tiling`";
                crate::Command::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
            }
            (Kind::AscendTiling, hardware) => {
                let Hardware { local_bytes, block_bytes, buffers } = hardware.unwrap_or_default();
                let cores = flags
                    .take("cores")
                    .map(|text| text.parse().with_context(|| format!("`--cores` cannot be `{text}`")));
                Some(HardwareChoice {
                    chip: flags.take("ge.socVersion"),
                    cores: cores.transpose()?,
                    local_bytes,
                    block_bytes,
                    buffers,
                })
            }
        })
    }
}

/// The blocks and the bytes for each request.
pub fn evaluate(prepared: &Prepared<'_>, requests: &[String]) -> Result<Vec<(u32, Vec<u8>)>, String> {
    let answers = || {
        let cache = Cache::open(prepared.cache())?;
        let package = prepared.write_program(cache.dir(), None, include_str!("program.rs"), &[])?;
        let program = cache.build_program(&package)?;
        let output = Command::new(&program)
            .args(requests)
            .output()
            .with_context(|| format!("cannot start `{}`", program.display()))?;
        ensure!(
            output.status.success(),
            "a tiling function failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    answers().map_err(|error| format!("{error:#}"))
}
