//! A model on the command line.

use gearsmith_test_onnx::Model;

use crate::Folder;
use crate::run::npy;

const MODEL: &str = "input x f32 rows 2; weight w 2 2; weight v 2 2; h = MatMul x w; y = MatMul h v; output y f32";

impl Folder {
    fn with_model(&self) -> &Self {
        self.write("tiny.onnx", Model::parse(MODEL).encode());
        self.write("config.ini", "[ascend_context]\ninput_shape=x:[-1,2]\ndynamic_dims=[1],[4]\n")
    }

    fn with_rows(&self, rows: usize, value: f32) -> &Self {
        self.write("x.npy", npy("<f4", "False", &format!("({rows}, 2)"), value.to_le_bytes().repeat(2 * rows)))
    }
}

#[test]
fn a_converters_command_line_can_be_pasted() {
    let folder = Folder::new();
    folder
        .with_model()
        .gearsmith("check --modelFile=tiny.onnx --fmk=ONNX --configFile=config.ini --optimize=ascend_oriented")
        .prints("tiny: 1 entry, 2 gears");
    folder
        .gearsmith("explain --model tiny.onnx --framework=5 --input-shape x:-1,2 --dynamic_batch_size=2,8")
        .prints("gear 2: batch=8");
    folder
        .gearsmith("check --model tiny.onnx --input_shape x:-1,2 --dynamic_batch_size=2 --strict")
        .fails("--dynamic_batch_size=2");
    folder.gearsmith("check --model config.ini").fails("cannot read `config.ini`: it is not an ONNX model");
    folder.gearsmith("check demo.toml --input_shape x:1,4").fails("a spec has its own shapes");
    assert_eq!(folder.gearsmith("check demo.toml --model tiny.onnx").status, Some(2));
}

#[test]
fn check_and_gears_take_all_that_build_takes() {
    let folder = Folder::new();
    let atc = "--model=tiny.onnx --framework=5 --output=tiny --input_shape=x:1,2 --soc_version=Ascend310 \
               --precision_mode_v2=origin --mode=0 --sparsity=0 --oo_level=O3 --is_input_adjust_hw_layout=false";
    let lite = "--modelFile=tiny.onnx --fmk=ONNX --outputFile=tiny --inputShape=x:1,2 --saveType=MINDIR --device=Ascend \
                --trainModel=false --inputDataType=FLOAT --name tiny";
    for (command, result) in
        [("check", "1 entry, 1 gear"), ("gears", "x [1, 2]"), ("build --weights-only", "tiny.weights")]
    {
        [atc, lite]
            .iter()
            .for_each(|line| _ = folder.with_model().gearsmith(&format!("{command} {line}")).prints(result));
    }
    folder.gearsmith("check --model tiny.onnx --trainModel=true").fails("Gearsmith does not train");
}

#[test]
fn gears_shows_the_input_that_aipp_makes() {
    let folder = Folder::new();
    folder.write("aipp.cfg", "aipp_op { aipp_mode: static input_format: YUV420SP_U8 }");
    let flags = "--input_shape x:1,3,-1,-1 --dynamic_image_size 4,6;8,2 --insert_op_conf aipp.cfg";
    folder.gearsmith(&format!("gears {flags}")).prints("gear 1: x [1, 6, 6, 1]").prints("gear 2: x [1, 12, 2, 1]");
}

#[test]
fn with_a_config_a_miss_is_an_error_unless_the_fallback_is_asked_for() {
    let (folder, run) = (Folder::new(), "run --model tiny.onnx --config config.ini --input x=x.npy --out out");
    folder.with_model().with_rows(4, 1.0).gearsmith(run).prints("model: gear 2 (batch=4)");
    folder.with_rows(3, 1.0).gearsmith(run).fails("no gear matches batch=3; the nearest are batch=4; batch=1");
    folder.gearsmith(&format!("{run} --on-miss fallback")).prints("model: fallback");
}

#[test]
fn compare_shows_the_time_the_change_and_the_first_overflow() {
    let (folder, compare) = (Folder::new(), "compare --model tiny.onnx --config config.ini --input x=x.npy");
    let outcome =
        folder.with_model().with_rows(4, 1.0).gearsmith(&format!("{compare} --with precision_mode=force_fp16"));
    outcome
        .prints(" ms, then ")
        .prints("output  `y` changes by ")
        .prints("e-4 of its norm")
        .prints("in the second, no node overflows");
    let outcome = folder.with_rows(4, 1e8).gearsmith(&format!("{compare} --with output_type=FP16"));
    outcome
        .prints("in the first, no node overflows")
        .prints("in the second, the first node that overflows is `y_node`");
    assert_eq!(
        folder.gearsmith(&format!("{compare} --with precison=1")).says("`precison` is no option").status,
        Some(2)
    );
}
