//! The flags of `gearsmith gen --emit ascend-tiling`.

use clap::{Args, CommandFactory, ValueEnum};
use gearsmith_codegen::HardwareChoice;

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
#[command(next_help_heading = "Hardware, for --emit ascend-tiling")]
struct Hardware {
    /// Start from this chip's description, such as Ascend910B3
    #[arg(long, value_name = "CHIP", alias = "soc_version")]
    soc_version: Option<String>,

    /// [default: 32]
    #[arg(long, value_name = "N", aliases = ["aicore_num", "aicore-num"])]
    cores: Option<u32>,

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
    /// The hardware, if the tiling export is asked for.
    pub fn ascend_tiling(self) -> Option<HardwareChoice> {
        match (self.emit, self.hardware) {
            (Kind::Rust, None) => None,
            (Kind::Rust, Some(_)) => {
                let message = "flags that describe hardware need `--emit ascend-tiling`";
                crate::Command::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit()
            }
            (Kind::AscendTiling, hardware) => {
                let Hardware { soc_version, cores, local_bytes, block_bytes, buffers } = hardware.unwrap_or_default();
                Some(HardwareChoice { chip: soc_version, cores, local_bytes, block_bytes, buffers })
            }
        }
    }
}
