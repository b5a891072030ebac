use gearsmith_codegen::Backend;

use crate::with_spec;

const PATHS: &str = include_str!("../../specs/paths.toml");

#[test]
fn each_path_and_each_kind_of_operand() {
    insta::assert_snapshot!(with_spec(PATHS, "", |builder| builder.snapshot()).unwrap());
}

#[test]
fn each_schedule_on_a_gpu() {
    let spec = "[op.scores]\nkind = 'softmax'\ndtypes = ['bf16']\nattrs.dim = 1\ninputs.x = [64, 'n', 'inner']\n\
        gears = [{ n = 77, inner = 1 }, { n = 1000, inner = 1 }, { n = 4096, inner = 1 }, { n = 32768, inner = 1 }, \
        { n = 50257, inner = 1 }, { n = 7, inner = 40 }]\non_miss = 'error'\n\
        [op.add]\nkind = 'add'\ninputs = { a = ['rows', 64], b = [64] }\ngears.rows = [1]";
    insta::assert_snapshot!(with_spec(spec, "", |builder| builder.backends([Backend::Cuda]).snapshot()).unwrap());
}

#[test]
fn contractions_with_their_epilogues_and_weights() {
    let spec = include_str!("../../specs/contractions.toml");
    insta::assert_snapshot!(with_spec(spec, "", |builder| builder.explain(None)).unwrap());
}

#[test]
fn a_kernel_of_an_operator_package() {
    let builder = gearsmith_codegen::Builder::new(concat!(env!("CARGO_MANIFEST_DIR"), "/specs/packaged.toml"));
    insta::assert_snapshot!(
        builder.explain(Some("likeliest")).unwrap() + "\n" + &builder.kernel_source("top_k_f32_gear1_aligned").unwrap()
    );
}

#[test]
fn kernels_with_integers_and_parts_fuse_in_graphs() {
    let builder = gearsmith_codegen::Builder::new(concat!(env!("CARGO_MANIFEST_DIR"), "/specs/graphs.toml"));
    insta::assert_snapshot!(
        ["bytes", "epilogue", "picked", "parts", "moved"].map(|it| builder.explain(Some(it)).unwrap()).join("\n")
    );
}

#[test]
fn a_spec_reads_the_same_however_it_was_saved() {
    let clean = with_spec(PATHS, "", |builder| builder.snapshot());
    let utf16: Vec<u8> = format!("\u{feff}{PATHS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let retyped = PATHS
        .replace('"', "'")
        .replace(" = ", "\t=\t")
        .replace("kind", "Kind")
        .replace("softmax", "Softmax")
        .replace("f32", "FP32");
    for saved in [format!("\u{feff}{}", PATHS.replace('\n', "\r\n")).into_bytes(), utf16, retyped.into_bytes()] {
        assert_eq!(with_spec(saved, "", |builder| builder.snapshot()), clean);
    }
}

#[test]
fn gears_of_different_widths_share_kernels() {
    let widths: Vec<String> = (1..=100).map(|index| (index * index * 2 + 1).to_string()).collect();
    let spec = format!(
        "[op.s]\nkind = 'softmax'\ndtypes = ['f32', 'f16', 'bf16']\ninputs.x = [64, 'n']\ngears.n = [{}]",
        widths.join(", ")
    );
    for (specialize, kernels) in [("never", 33), ("auto", 54)] {
        let summary = crate::summary(&format!("{spec}\nspecialize = '{specialize}'"), "").unwrap();
        assert!(summary.ends_with(&format!("100 gears, 606 variants, {kernels} kernels")), "{summary}");
    }
}
