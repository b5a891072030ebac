use gearsmith::DType::{BF16, F16, F32, I32};
use gearsmith::{DType, ErrorKind, Result, Session, Tensor, View, Weights};
use gearsmith_contraction_tests::{FILES, embedded, external, formats, written};
use gearsmith_core::weights_file::{self, Need};
use gearsmith_test_support::{Buffer, Layout, cpu, tensors};

use crate::call::{Call, Draw, relative_error};
use crate::reference::{Array, Slide, convolve};

const PANELS: &str = "panels of 16 groups[] columns[21:1] depth[40:21]";
const VERSIONS: [&[u8]; 3] = [
    include_bytes!("../../../formats/v1/stored.weights"),
    include_bytes!("../../../formats/v2/stored.weights"),
    include_bytes!("../../../formats/v3/stored.weights"),
];

/// What the build script wrote, as it is stored.
fn stored(dtype: DType, shape: &[usize]) -> Array {
    (&tensors::from_fn(dtype, shape, |index| (index as f64).sin() as f32)).into()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().ends_with(message), "{error:?}");
}

#[test]
fn embedded_weights_need_no_loading() {
    let mut draw = Draw::new(41);
    let call = draw.floats(&embedded::scaled::ENTRY, &[&[5, 40]]);
    draw.verify(&call, &call.array(0).matmul(&stored(F32, &[40, 21])).zip(&stored(F32, &[1, 21]), |a, b| a * b));
    let x = draw.tensor(F32, &[1, 2, 5, 5]);
    let expected = convolve(&(&x).into(), &stored(F32, &[6, 2, 3, 3]), Slide::plain(3, 1, 0));
    assert!(relative_error(&embedded::image(x.view()).unwrap(), &expected) < 1e-6);
}

#[test]
fn external_weights_come_from_a_path_or_from_bytes_and_only_the_packed_ones_are_narrowed() {
    let (x, file) = (Draw::new(42).tensor(F32, &[2, 40]), tempfile::NamedTempFile::new().unwrap());
    let run = |session: &Session| external::scaled::plan(session, x.spec())?.call(&x);
    refused(run(cpu::best()), ErrorKind::Weights, "is in `external.weights`, which the session has not loaded");

    std::fs::write(&file, FILES[1]).unwrap();
    let expected = Array::from(&x).matmul(&stored(F16, &[40, 21])).zip(&stored(F32, &[1, 21]), |a, b| a * b);
    let check = |weights: &Weights| {
        assert!(relative_error(&run(&cpu::best().with_weights(weights)).unwrap()[0], &expected) < 1e-6);
    };
    check(&Weights::from_bytes(external::ENTRIES, FILES[1]).unwrap());
    // SAFETY: these weights are dropped before the file is written again.
    check(&unsafe { Weights::map(external::ENTRIES, &file) }.unwrap());

    let opened = Weights::open(external::ENTRIES, &file).unwrap();
    for written_over in [&vec![0; FILES[1].len()], &Vec::new()] {
        std::fs::write(&file, written_over).unwrap();
        check(&opened);
    }
}

#[test]
fn a_truncated_damaged_or_foreign_file_is_refused() {
    let (whole, length) = (FILES[1], FILES[1].len());
    let changed =
        |at: usize| whole.iter().enumerate().map(|(index, byte)| byte ^ (u8::from(index == at) * 3)).collect();
    for (bytes, message) in [
        (Vec::new(), "it is truncated: it has only 0 bytes".into()),
        (whole[..length - 1].to_vec(), format!("it is truncated: it has {} of {length} bytes", length - 1)),
        ([whole, b" "].concat(), format!("it is damaged: it has {} bytes, not {length}", length + 1)),
        (changed(500), "it is damaged: the checksum of weight `b` of `up` is wrong".into()),
        (changed(length - 3), "it is damaged: its index is wrong".into()),
        (changed(25), "it is of version 770, but this library reads only versions 1 to 3".into()),
        (changed(0), "it is not a weights file of Gearsmith's".into()),
        (FILES[0].to_vec(), format!("as f32[40, 21], {PANELS}, but the library needs f16[40, 21], {PANELS}")),
        (VERSIONS[1].to_vec(), "it belongs to another library: it has no weight `b` of `up`".into()),
        (
            VERSIONS[0].to_vec(),
            "no tensor that is certain to be weight `b` of `up`; write it again with `build --weights-only`".into(),
        ),
    ] {
        refused(Weights::from_bytes(external::ENTRIES, &bytes), ErrorKind::Weights, &message);
    }
    refused(Weights::from_bytes(written::ENTRIES, whole), ErrorKind::Weights, "was built with no weights file");
    let missing = Weights::open(external::ENTRIES, "nowhere.weights").unwrap_err().to_string();
    assert!(missing.starts_with("cannot load the weights in `nowhere.weights`: "), "{missing}");
}

#[test]
fn damage_is_found_at_any_size() {
    const BYTES: usize = 20 << 20;
    let need = |name, dtype, shape, format, bytes| Need {
        entry: "block",
        name,
        dtype,
        shape,
        format,
        bytes,
        as_floats: None,
        first: None,
    };
    let panels = "panels of 16 groups[] columns[20:1] depth[24:20]";
    let needs = [
        (need("w", F32, &[24, 20], panels, 3072), 64),
        (need("narrow", BF16, &[24, 20], panels, 1536), 64),
        (need("bias", F32, &[20], "row-major", 80), 64),
        (need("large", DType::U8, &[BYTES], "row-major", BYTES), 4096),
    ];
    let (mut whole, file) = (vec![1; 4096 + BYTES], tempfile::NamedTempFile::new().unwrap());
    weights_file::seal(&mut whole, needs.into_iter());
    let ways = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        // SAFETY: no result is used after the file is written again.
        let mapped = unsafe { Weights::map(formats::ENTRIES, &file) }.map(drop);
        [
            mapped,
            Weights::open(formats::ENTRIES, &file).map(drop),
            Weights::from_bytes(formats::ENTRIES, bytes).map(drop),
        ]
    };
    assert_eq!(ways(&whole), [Ok(()), Ok(()), Ok(())]);
    whole[4096 + BYTES - 1] = 0;
    ways(&whole).into_iter().for_each(|it| refused(it, ErrorKind::Weights, "weight `large` of `block` is wrong"));
}

#[test]
fn the_stored_file_of_each_version_gives_the_right_result() {
    let floats = |npy: &[u8], dtype, shape: &[usize]| {
        Array::from(&tensors::from_fn(dtype, shape, |at| f32::from_le_bytes(npy[128..].as_chunks().0[at])))
    };
    let (w, bias) = (include_bytes!("../../../formats/v1/w.npy"), include_bytes!("../../../formats/v1/bias.npy"));
    let x = Draw::new(46).tensor(F32, &[1, 8, 24]);
    let [wide, narrow] = [F32, BF16].map(|dtype| Array::from(&x).matmul(&floats(w, dtype, &[24, 20])));
    let expected = wide.plus(Some(&floats(bias, F32, &[20]))).zip(&narrow, |a, b| a * b);
    for file in VERSIONS {
        let session = cpu::best().with_weights(&Weights::from_bytes(formats::ENTRIES, file).unwrap());
        let outputs = formats::block::plan(&session, x.spec()).unwrap().call(&x).unwrap();
        assert!(relative_error(&outputs[0], &expected) < 1e-6);

        let mut damaged = file.to_vec();
        damaged[100] ^= 1;
        refused(Weights::from_bytes(formats::ENTRIES, &damaged), ErrorKind::Weights, " wrong");
    }
}

#[test]
fn a_file_describes_its_tensors() {
    assert!(FILES[0].starts_with(b"@generated by Gearsmith\n\x02\0\0\0\0\0\0\0"));
    let index = str::from_utf8(&FILES[0][6464..]).unwrap().lines().map(|line| line.rsplit_once('\t').unwrap().0);
    let expected = [
        &format!("up\tb\tf32\t[40, 21]\t{PANELS}\t64\t5120"),
        "image\tw\tf32\t[6, 2, 3, 3]\tpanels of 16 groups[] columns[6:18] depth[3:3 3:1 2:9]\t5184\t1152",
        "scaled\tgamma\tf32\t[1, 21]\trow-major\t6336\t84",
        &format!("scaled\th.b\tf32\t[40, 21]\t{PANELS}\t64\t5120"),
    ];
    assert_eq!(index.collect::<Vec<_>>(), expected);
    let element = |start: usize, index: usize| f64::from(f32::from_le_bytes(FILES[0][start..].as_chunks().0[index]));
    let (b, w) = (stored(F32, &[40, 21]), stored(F32, &[6, 2, 3, 3]));
    assert_eq!(
        [element(64, 16 + 2), element(64, 40 * 16 + 4), element(64, 40 * 16 + 5)],
        [b.at(&[1, 2]), b.at(&[0, 20]), 0.0]
    );
    assert_eq!(element(5184, ((3 + 2) * 2 + 1) * 16 + 4), w.at(&[4, 1, 1, 2]));
}

#[test]
fn one_entry_serves_the_weights_of_many_layers() {
    let mut draw = Draw::new(43);
    let a = draw.tensor(F32, &[3, 24]);
    let layers: Vec<Tensor> = (0..4).map(|_| draw.tensor(F16, &[24, 40])).collect();
    let pack = |(b, layout): (&Tensor, &Layout)| written::layer::pack(Buffer::input(b, layout).view()).unwrap();
    let packed: Vec<Weights> = layers.iter().zip(&Layout::STRIDED).map(pack).collect();
    let mut session = cpu::best().clone();
    let plan = |weights| {
        session = session.with_weights(weights);
        written::layer::plan(&session, a.spec()).unwrap()
    };
    let plans: Vec<_> = packed.iter().map(plan).collect();
    for ((b, weights), plan) in layers.iter().zip(packed).zip(plans) {
        let expected = Array::from(&a).matmul(&b.into());
        assert!(relative_error(&written::layer(a.view(), &weights).unwrap(), &expected) < 1e-6);
        drop(weights);
        let mut binding = plan.bind([tensors::copy(&a)]).unwrap();
        binding.replay().unwrap();
        assert!(relative_error(&binding.outputs()[0], &expected) < 1e-6);
    }
}

#[test]
fn a_stored_weight_can_be_replaced() {
    let mut draw = Draw::new(44);
    let call: Call = draw.floats(&embedded::up::ENTRY, &[&[2, 40], &[40, 21]]);
    draw.verify(&call, &call.array(0).matmul(&call.array(1)));
}

#[test]
fn what_cannot_be_packed_is_refused() {
    let a = gearsmith::TensorSpec::new(F32, [3, 24]).unwrap();
    refused(written::layer::plan(cpu::best(), a), ErrorKind::Weights, "pack it, and add it with `with_weights`");
    let pack = |tensor: Tensor| written::layer::pack(tensor.view());
    let shape = "layer: weight `b`: it has shape [40, 24], but is declared as [24, 40]";
    refused(pack(tensors::random(F32, &[40, 24], 0)), ErrorKind::Shape, shape);
    refused(pack(Tensor::zeros(I32, [24, 40]).unwrap()), ErrorKind::DType, "it is i32, but must be a float");
    refused(
        pack(tensors::from_fn(F32, &[24, 40], |_| 7e4)),
        ErrorKind::DType,
        "it holds 7e4, which is too large for f16",
    );
    let other = [("w", View::new(&[0.0f32], [1]).unwrap())];
    refused(Weights::pack(&written::layer::ENTRY, &other), ErrorKind::Argument, "layer has no weight `w`; it has `b`");
}

#[test]
fn an_entry_that_is_two_nodes_has_weights_for_each() {
    let entry = &written::two_layers::ENTRY;
    assert!(entry.weights().eq(["first.w1", "first.w2", "first.w_gate", "second.w1", "second.w2", "second.w_gate"]));
    let (mut draw, wide, narrow): (_, &[usize], &[usize]) = (Draw::new(45), &[50, 99], &[99, 33]);
    let call = draw.floats(entry, &[&[3, 50], wide, narrow, wide, wide, narrow, wide]);
    let layer = |first: usize| {
        let [x, w1, w2, gate] = [0, first, first + 1, first + 2].map(|index| call.array(index));
        x.matmul(&gate).map(crate::reference::silu).zip(&x.matmul(&w1), |a, b| a * b).matmul(&w2)
    };
    draw.verify(&call, &layer(1).plus(Some(&layer(4))));
}
