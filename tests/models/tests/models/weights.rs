//! Replacing and retraining the weights of models, whatever the build has folded them into.

use std::fs;

use gearsmith::DType::F32;
use gearsmith::{Entry, ErrorKind, Session, Tensor, Weights};
use gearsmith_model_tests::folded::{ENTRIES, around, folded};
use gearsmith_model_tests::models::{decoder, encoder, unet};
use gearsmith_test_onnx::{Array, Model};
use gearsmith_test_support::{cpu, tensors};

use crate::numbers::{bits, call, error};
use crate::{DECODER, ENCODER, Folder, UNET, array, assert_has, text};

const FOLDED: &str = include_str!("../../specs/folded.txt");

/// Gives a weight of the model other values, and returns those.
fn retrain(model: &mut Model, name: &str, seed: u64) -> Tensor {
    let (own, mut random) =
        (model.constants.iter_mut().find(|it| it.0 == name).unwrap(), fastrand::Rng::with_seed(seed));
    let values: Vec<f32> = own.1.values.iter().map(|_| random.f32() - 0.5).collect();
    let new = Tensor::from_slice(&values, &own.1.shape[..]).unwrap();
    own.1 = array(&new);
    new
}

fn with(session: &Session, entry: &'static Entry, name: &str, tensor: &Tensor) -> Session {
    session.with_weights(&Weights::pack(entry, &[(name, tensor.view())]).unwrap())
}

#[track_caller]
fn assert_computes(entry: &'static Entry, session: &Session, model: &Model, inputs: &[Tensor], what: &str) {
    let reference = model.evaluate(&inputs.iter().map(array).collect::<Vec<_>>());
    for (name, output) in entry.outputs().zip(call(entry, session, inputs)) {
        let error = error(&output, &reference[name]);
        assert!(error < 1e-5, "with {what}, `{name}` of {} is off by {error:e}", entry.name());
    }
}

fn row() -> [Tensor; 1] {
    [tensors::random(F32, &[2, 4], 1)]
}

/// Each replacement is a session on top of the last, so it must meet all earlier ones in what they are folded into.
#[test]
fn every_weight_is_replaced_wherever_it_was_folded_to() {
    let past = [&[2, 3, 32][..], &[2, 2, 5, 8], &[2, 2, 5, 8]].map(|shape| tensors::random(F32, shape, 5));
    for (entry, written, inputs) in [
        (&folded::ENTRY, FOLDED, &row()[..]),
        (&unet::ENTRY, UNET, &[tensors::random(F32, &[1, 3, 8, 12], 2)]),
        (&encoder::ENTRY, ENCODER, &text(1, 16)),
        (&decoder::ENTRY, DECODER, &past),
    ] {
        let (mut model, mut session) = (Model::parse(written), cpu::best().clone());
        let names =
            written.split([';', '\n']).filter_map(|line| line.trim().strip_prefix("weight ")?.split(' ').next());
        for (name, seed) in names.filter(|name| *name != "gain").zip(10..) {
            assert!(entry.info().weights.iter().any(|weight| weight.name == name), "`{name}` is not listed");
            session = with(&session, entry, name, &retrain(&mut model, name, seed));
            assert_computes(entry, &session, &model, inputs, &format!("a new `{name}`"));
        }
    }
}

#[test]
fn folding_the_original_again_gives_the_bits_of_the_build() {
    for (entry, written, inputs) in
        [(&folded::ENTRY, FOLDED, row()), (&unet::ENTRY, UNET, [tensors::random(F32, &[1, 3, 8, 12], 2)])]
    {
        let tensor = |own: &Array| tensors::from_fn(F32, &own.shape, |at| own.values[at] as f32);
        let (model, expected) = (Model::parse(written), bits(&call(entry, cpu::best(), &inputs)));
        let named = model.constants.iter().filter(|it| it.0.starts_with(char::is_alphabetic));
        let tensors: Vec<_> = named.map(|(name, own, _)| (name, tensor(own))).collect();
        let views: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.view())).collect();
        let session = cpu::best().with_weights(&Weights::pack(entry, &views).unwrap());
        assert_eq!(bits(&call(entry, &session, &inputs)), expected);
    }
}

#[test]
fn of_a_folded_weight_and_its_source_the_later_wins() {
    let (entry, mut model) = (&folded::ENTRY, Model::parse(FOLDED));
    let (c, zeros) = (retrain(&mut model, "c", 1), Tensor::zeros(F32, [4, 6]).unwrap());
    let direct = with(&with(cpu::best(), entry, "c", &c), entry, "times", &zeros);
    assert_eq!(tensors::values(&call(entry, &direct, &row())[1]), [0.0; 12]);
    assert_computes(entry, &with(&direct, entry, "c", &c), &model, &row(), "`c` after `times`");
}

#[test]
fn a_graph_folds_the_weights_of_a_model_that_is_its_node() {
    let mut model = Model::parse(FOLDED);
    let session = with(cpu::best(), &around::ENTRY, "sum.w", &retrain(&mut model, "w", 1));
    let reference = model.evaluate(&[array(&row()[0])]);
    assert!(error(&call(&around::ENTRY, &session, &row())[0], &reference["sum"]) < 1e-5);
}

#[test]
fn the_importers_own_constants_are_in_the_library_and_not_in_its_file() {
    assert_has(
        &Folder::new(UNET).explain(""),
        &["i64[], row-major, in the library", "w2: f32[8, 8, 3, 3], in panels, at byte"],
    );
}

#[test]
fn what_cannot_follow_is_refused() {
    let (entry, mut model) = (&folded::ENTRY, Model::parse(FOLDED));
    let refusal = Weights::pack(entry, &[("gain", retrain(&mut model, "gain", 1).view())]).unwrap_err();
    let expected = "folded: weight `gain`: it is part of the library's code, so another value takes another build";
    assert_eq!((refusal.kind(), &*refusal.to_string()), (ErrorKind::Weights, expected));
    assert!(entry.info().weights.iter().all(|weight| weight.name != "gain"));

    let plan = |name, tensor| folded::plan(&with(cpu::best(), entry, name, &tensor), row()[0].spec()).unwrap_err();
    let refusal = plan("columns", retrain(&mut model, "columns", 1)).to_string();
    assert_has(&refusal, &["cannot fold the new `columns` into `", "give `large` too"]);
    let [large, columns] = [&[4, 4200][..], &[4200]].map(|shape| tensors::from_fn(F32, shape, |_| 1e30));
    let both = Weights::pack(entry, &[("large", large.view()), ("columns", columns.view())]).unwrap();
    let refusal = folded::plan(&cpu::best().with_weights(&both), row()[0].spec()).unwrap_err().to_string();
    assert_has(
        &refusal,
        &["into `large.scaled`: it would hold inf, but the library's code was built for finite values"],
    );
}

/// The code of the library `folded` for another model, and its weights file.
fn generated(model: &Model) -> ([String; 4], Vec<u8>) {
    let folder = Folder::new("");
    folder.write("folded.onnx", model.encode()).write("folded.toml", include_str!("../../specs/folded.toml"));
    let path = |name: &str| folder.0.path().join(name);
    gearsmith_codegen::Builder::new(path("folded.toml")).write_crate(path("out")).unwrap();
    let code = |name| fs::read_to_string(path(&format!("out/src/{name}.rs"))).unwrap();
    (["tables", "formulas", "kernels", "weights_file"].map(code), fs::read(path("out/src/folded.weights")).unwrap())
}

#[test]
fn retraining_changes_no_code_unless_a_weight_became_code() {
    let (mut model, (code, file)) = (Model::parse(FOLDED), generated(&Model::parse(FOLDED)));
    // Weights that are equal, or equal to the numbers of a formula, must not be taken for one another.
    for value in [0.0, 1.0] {
        model.constants.iter_mut().filter(|it| !it.2 && it.0 != "gain").for_each(|it| it.1.values.fill(value));
        let (new_code, new_file) = generated(&model);
        assert!(new_code == code && new_file != file, "with weights of {value}");
    }
    retrain(&mut model, "gain", 1);
    assert!(generated(&model).0 != code);
}

#[test]
fn a_file_tells_of_each_small_integer_that_became_code() {
    for nodes in [
        "typed k u8 VALUE; q = QuantizeLinear x 0.03 k; real = DequantizeLinear q 0.03 k",
        "typed k i32 VALUE; scale = Cast k to=1; real = Mul x scale",
        "typed k i32 VALUE 4; twice = Add k k; scale = Cast twice to=1; real = Mul x scale",
    ] {
        let [first, second] = ["30", "128"].map(|value| {
            let model = format!("input x f32 2 4; weight w 4 4; {nodes}; y = MatMul real w; output y f32");
            let folder = Folder::new(&model.replace("VALUE", value));
            let out = folder.0.path().join("out");
            folder.builder("").write_crate(&out).unwrap();
            fs::read(out.join("src/spec.weights")).unwrap()
        });
        assert!(first != second, "{nodes}");
    }
}

#[test]
fn a_library_takes_the_file_of_a_retrained_model_unless_that_needs_other_code() {
    let mut model = Model::parse(FOLDED);
    ["w", "c", "offset", "columns"].into_iter().zip(1..).for_each(|(name, seed)| _ = retrain(&mut model, name, seed));
    let entry = &folded::ENTRY;
    let file = |model: &Model| Weights::from_bytes(ENTRIES, &generated(model).1);
    let session = cpu::best().with_weights(&file(&model).unwrap());
    assert_computes(entry, &session, &model, &row(), "a retrained file");
    // A replacement is folded with the sources of that file.
    let session = with(&session, entry, "c", &retrain(&mut model, "c", 9));
    assert_computes(entry, &session, &model, &row(), "a retrained file and a new `c`");

    retrain(&mut model, "gain", 1);
    assert_has(&file(&model).unwrap_err().to_string(), &["another value for weight `gain` of `folded`"]);
}
