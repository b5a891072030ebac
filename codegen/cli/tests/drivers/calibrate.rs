//! `calibrate`, and the builds that follow it.

use std::io::{Cursor, Write};

use gearsmith_test_onnx::Model;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::Folder;
use crate::run::npy;

const MODEL: &str = "input x f32 rows 256; weight w 256 256; weight v 256 64
    h = MatMul x w; r = Relu h; y = MatMul r v; output y f32";
const CALIBRATE: &str = "calibrate --model layers.onnx --samples samples --max-error";

fn rows(seed: u64, [count, length]: [usize; 2], factor: f32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let values = (0..count * length).flat_map(|_| ((random.f32() - 0.5) * factor).to_le_bytes());
    npy("<f4", "False", &format!("({count}, {length})"), Vec::from_iter(values))
}

fn npz(name: &str, array: &[u8]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
    archive.write_all(array).unwrap();
    archive.finish().unwrap().into_inner()
}

fn with_samples() -> Folder {
    let folder = Folder::new();
    folder.write("layers.onnx", Model::parse(MODEL).encode()).write("fresh.npy", rows(99, [20, 256], 1.0));
    for seed in 0..6 {
        folder.write(&format!("samples/{seed}.npz"), npz("x", &rows(seed, [16 + seed as usize, 256], 1.0)));
    }
    folder.write("samples/._0.npz", "what macOS leaves").write("samples/notes.txt", "");
    folder
}

/// Of the output on a sample that calibration has not seen, against floats.
fn fresh_error(folder: &Folder, options: &str) -> f64 {
    let outcome =
        folder.gearsmith(&format!("compare --model layers.onnx --input x=fresh.npy --base quantize=none {options}"));
    let change = outcome.succeeds().stdout.split("changes by ").nth(1);
    change.map_or(0.0, |rest| rest.split(' ').next().unwrap().parse().unwrap())
}

#[test]
fn a_mix_keeps_to_its_budget_and_builds_follow_the_bank_until_the_model_changes() {
    let folder = with_samples();
    let outcome = folder.gearsmith(&format!("{CALIBRATE} 0.002"));
    outcome
        .says("measuring weight 2 of 2")
        .prints("\nh_node  ")
        .prints("on the 2 others")
        .prints("Written to `layers.bank`");
    let bank = folder.read("layers.bank");
    assert!(!bank.contains("int8") && bank.matches("shape = ").count() == 2, "{bank}");

    // Which precision is faster depends on the machine, so the test decides.
    let with = |precision: &str| {
        folder.write("layers.bank", bank.replace("\"f32\"", precision).replace("\"int16\"", precision))
    };
    with("\"int16\"").gearsmith("explain --model layers.onnx").prints("weight v: f32[256, 64], in panels of int16");
    assert!((1e-6..0.002).contains(&fresh_error(&folder, "--with tuned_for=none")));
    with("\"int3\"").gearsmith("check --model layers.onnx").succeeds().says("a weight cannot take `int3`");
    with("\"int8\"").write("layers.onnx", Model::parse(&format!("weight other 1; {MODEL}")).encode());
    folder.gearsmith("check --model layers.onnx").succeeds().says("`model` has changed since it was calibrated");
    assert!(!folder.gearsmith("explain --model layers.onnx").succeeds().stdout.contains("int8"));
}

#[test]
fn static_scales_come_from_the_samples() {
    let (folder, model) = (with_samples(), "--model layers.onnx --quantize int8 --calibration samples");
    folder
        .gearsmith(&format!("check {model}"))
        .fails("`gearsmith calibrate` with the same options finds them, from the samples in `samples`");
    for _ in 0..2 {
        folder.gearsmith(&format!("calibrate {model}")).prints("\ny_node    0.000e0");
        assert_eq!(folder.read("layers.bank").matches("tuning = \"from ").count(), 2);
    }
    folder.gearsmith(&format!("explain {model}")).prints("+ epilogue relu_mul_quantize(");
    assert!((1e-3..0.03).contains(&fresh_error(&folder, "--with quantize=int8 --with calibration=samples")));
}

#[test]
fn bad_samples_are_named_and_nothing_is_written() {
    let (folder, calibrate) = (with_samples(), format!("{CALIBRATE} 0.02"));
    for (bytes, cause) in [
        (npz("x", &rows(0, [4, 256], f32::NAN)), "`x` holds NaN"),
        (npz("x", b"text"), "`x`: it is not"),
        (b"PK".to_vec(), "invalid Zip archive"),
        (npz("arr_0", &rows(0, [4, 256], 1.0)), "no input `arr_0`"),
        (npz("x", &rows(0, [4, 255], 1.0)), "255"),
        (npz("x", &rows(0, [4, 256], f32::INFINITY)), "it gives NaN in `y` even in floats"),
    ] {
        folder
            .write("samples/3.npz", bytes)
            .gearsmith(&calibrate)
            .fails("cannot use the sample `samples/3.npz`: ")
            .says(cause);
    }
    folder.write("few/0.npz", npz("x", &rows(0, [4, 256], 1.0))).write("none/x.npy", "");
    for (from, to, message) in [
        ("samples --", "few --", "a mix needs 6 samples or more, but `few` has 1"),
        ("samples --", "none --", "`none` has no samples"),
        ("samples --", "nowhere --", "cannot read the samples in `nowhere`"),
        ("--max-error 0.02", "", "give `--max-error` for a mix"),
        ("0.02", "0.02 --quantize int8", "`quantize` would outrank the mix"),
        ("--model layers.onnx", "demo.toml", "`scores` stores no weight that could be rounded"),
    ] {
        folder.gearsmith(&calibrate.replace(&format!(" {from}"), &format!(" {to}"))).fails(message);
    }
    assert_eq!(folder.gearsmith(&format!("{CALIBRATE} 2%")).says("expected a share above 0").status, Some(2));
    assert!(!folder.has("layers.bank"));
}

const STEM: &str =
    "input x f32 1 3 6 8; weight w 32 3 3 3; weight v 32 32 1 1; h = Conv x w; y = Conv h v; output y f32";

#[test]
fn atcs_compression_config_names_samples_and_layers_to_skip() {
    let (folder, model) = (Folder::new(), "--model stem.onnx --compression_optimize_conf conf/compress.cfg");
    let floats = (0..4 * 144).flat_map(|at| (at as f32 / 4.0 - 20.0).to_le_bytes());
    folder.write("stem.onnx", Model::parse(STEM).encode()).write("conf/x.bin", Vec::from_iter(floats));
    let config = "enable_first_layer_quantization:true\ncalibration:\n{\n  input_data_dir: ./x.bin\n  config_file: simple.cfg\n  \
                  input_shape: x:4,3,6,8\n  infer_soc: Ascend310\n}\n";
    folder.write("conf/compress.cfg", config).write("conf/simple.cfg", "skip_layers: \"y_node\"\njoint_quant: true");
    folder
        .gearsmith(&format!("calibrate {model}"))
        .prints("-2.000e1")
        .prints("1.238e2")
        .says("`joint_quant` has no counterpart");
    let explained = folder.gearsmith(&format!("explain {model}"));
    assert_eq!(explained.prints("weight w: f32[32, 3, 3, 3], in panels of int8").stdout.matches("int8").count(), 1);
    folder
        .write("conf/x.bin", [0; 10])
        .gearsmith(&format!("calibrate {model}"))
        .fails("has 10 bytes, but f32[4, 3, 6, 8] takes 2304");
}

#[test]
fn lites_sections_name_pictures_and_their_preprocessing() {
    let (folder, model) =
        (Folder::new(), "--model stem.onnx --configFile quant.ini --enable_first_layer_quantization true");
    let config = "[common_quant_param]\nquant_type=FULL_QUANT\nbit_num=8\n[full_quant_param]\nactivation_quant_method=KL\n\
                  [data_preprocess_param]\ncalibrate_path=x:pictures\ncalibrate_size=1\ninput_type=IMAGE\nimage_to_format=RGB\n\
                  normalize_mean=[100, 0, 0]\nnormalize_std=[2, 1, 1]\nresize_width=10\nresize_height=10\n\
                  center_crop_width=8\ncenter_crop_height=6\n";
    folder.write("stem.onnx", Model::parse(STEM).encode()).write("quant.ini", config).write("pictures/b.png", "unused");
    image::RgbImage::from_pixel(5, 7, image::Rgb([20, 30, 90])).save(folder.path("pictures/a.png")).unwrap();
    let outcome = folder.gearsmith(&format!("calibrate {model}"));
    outcome.prints("-4.000e1").prints("9.000e1").says("A static scale spans the least and the most");
    folder
        .write("quant.ini", config.replace("size=1", "size=2"))
        .gearsmith(&format!("calibrate {model}"))
        .fails("`pictures/b.png`");

    let weights = "[common_quant_param]\nquant_type=WEIGHT_QUANT\nbit_num=6\nskip_quant_node=h_node\n";
    let explained = folder.write("quant.ini", weights).gearsmith(&format!("explain {model}"));
    folder.gearsmith(&format!("check {model}")).succeeds().says("weights take 8 bits");
    explained.prints("weight v: f32[32, 32, 1, 1], in panels of int8");
    assert_eq!(explained.stdout.matches("int8").count(), 1);
}
