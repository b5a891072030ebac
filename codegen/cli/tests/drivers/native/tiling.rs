//! The Ascend tiling export, compiled against stand-ins for CANN's macros.

use gearsmith::TilingData;
use gearsmith_core::{AscendHardware, AscendOperand, AscendTiling, DType, Geometry, Profile};

use super::{WARNINGS, has_gcc};
use crate::{Folder, Outcome, checkout};

#[path = "fixtures/padded.rs"]
mod padded;

const MACROS: &str = "register/tilingdata_base.h";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The line that `tiling.cpp` prints for the `f32` GeGLU of `odd.toml`, with the bytes of the Rust struct.
fn gate(key: u64, rows: usize, hardware: AscendHardware) -> String {
    let profile = Profile {
        reduces: false,
        kept: 0,
        cost: 1,
        traffic: 1,
        inputs: 1,
        pack: 1,
        only_rows: false,
        scans: false,
        has_index: false,
        deterministic: false,
    };
    let operands = [AscendOperand { dtype: DType::F32, per_row: false }; 4];
    let tiling = AscendTiling::new(&Geometry::rows(rows, 2560), &profile, &operands, &hardware).unwrap();
    // SAFETY: it is integers without padding.
    let bytes: [u8; size_of::<AscendTiling>()] = unsafe { std::mem::transmute(tiling) };
    format!("key {key} blocks {} bytes {}\n", tiling.blocks, hex(&bytes))
}

#[test]
fn the_header_the_library_and_the_rust_struct_have_the_same_bytes() {
    if !has_gcc("the tiling export") {
        return;
    }
    let folder = Folder::with_libraries();
    folder.fixtures(&["tiling.cpp", "check.h", MACROS]);
    let small = AscendHardware { cores: 5, local_bytes: 16384, block_bytes: 64, buffers: 1 };
    for (flags, hardware, paths) in [
        ("", AscendHardware::DEFAULT, [3, 1, 1]),
        ("--cores 5 --local-bytes 16384 --block-bytes 64 --buffers 1", small, [3, 3, 3]),
        (
            "--soc-version Ascend910B3",
            AscendHardware { cores: 40, local_bytes: 192 << 10, ..AscendHardware::DEFAULT },
            [3, 1, 1],
        ),
    ] {
        folder.gearsmith(&format!("gen odd.toml --emit ascend-tiling --out lib {flags}")).prints("lib/odd_tiling.h");
        folder.execute(&format!("g++ -std=c++11 {WARNINGS} tiling.cpp -I. -Ilib -Llib -lodd -o tiling")).succeeds();

        let AscendHardware { cores, local_bytes, block_bytes, buffers } = hardware;
        let arguments =
            if flags.is_empty() { "".into() } else { format!(" {cores} {local_bytes} {block_bytes} {buffers}") };
        let gears = [gate(10300 + paths[0], 1, hardware), gate(20300 + paths[1], 4096, hardware)].concat();
        let expected = format!("header\n{gears}library\n{gears}{}all passed\n", gate(300 + paths[2], 640, hardware));
        assert_eq!(folder.execute(&format!("./tiling{arguments}")).succeeds().stdout, expected);
    }
}

#[test]
fn a_users_struct_keeps_its_padding_arrays_and_nesting() {
    if !has_gcc("the export of a user's tiling struct") {
        return;
    }
    let folder = Folder::with_fixtures(&["padded.rs", "padded.cpp", MACROS]);
    let runtime = format!("[dependencies]\ngearsmith = {{ path = {} }}", checkout("runtime"));
    folder.package("ops", "ops", &format!("{runtime}\n[package.metadata.gearsmith]\nkernels = [\"src/lib.rs\"]"));
    folder.package(".", "host", "[dependencies]\nops = { path = \"ops\" }");
    folder
        .write("ops/src/lib.rs", folder.read("padded.rs"))
        .write("demo.toml", "[op.copy]\nkind = \"copy_rows\"\ninputs.x = [6, 10]");

    let mut export = folder.gearsmith_command("gen demo.toml --emit ascend-tiling --out .");
    Outcome::of(export.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0")).succeeds();
    folder.execute(&format!("g++ -std=c++11 {WARNINGS} padded.cpp -I. -o padded")).succeeds();
    let expected = hex(&padded::tiling(&[&[6, 10]], &gearsmith::Hardware::CPU).to_bytes());
    assert_eq!(folder.execute("./padded").succeeds().stdout, format!("{expected} {expected}"));
}

#[test]
fn impossible_hardware_and_a_stale_header_are_refused() {
    let (folder, export) = (Folder::new(), "gen demo.toml --emit ascend-tiling --out host");
    folder.gearsmith(&format!("{export} --block-bytes 24")).fails("a block has 24 bytes");
    folder.gearsmith(&format!("{export} --local-bytes 64")).fails("cannot tile gear 1: the smallest tile takes");
    assert!(!folder.has("host"));
    assert_eq!(
        folder.gearsmith("gen demo.toml --out host --buffers 2").says("need `--emit ascend-tiling`").status,
        Some(2)
    );

    folder.gearsmith(&format!("{export} --soc-version Ascend1")).succeeds().says("no description of `Ascend1`");
    folder.gearsmith(&format!("{export} --check")).prints("up to date");
    folder.gearsmith(&format!("{export} --check --cores 1")).fails("demo_tiling.h` is stale");
}
