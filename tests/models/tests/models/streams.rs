//! Streams, nodes on the host, and what is recorded.

use gearsmith::DType::F32;
use gearsmith::{Entry, ErrorKind, InPlace, Session, Stream, Tensor};
use gearsmith_codegen::{Backend, Builder};
use gearsmith_model_tests::models::shard;
use gearsmith_model_tests::schedules::*;
use gearsmith_test_cuda::count;
use gearsmith_test_onnx::Model;
use gearsmith_test_support::{cpu, tensors};

use crate::numbers::{bind, bits, call, error, plan};
use crate::{ENCODER, Folder, array, assert_has, gpu, sessions};

fn squares(count: u64) -> Vec<Tensor> {
    (0..count).map(|seed| tensors::random(F32, &[24, 24], seed)).collect()
}

/// Each drawn graph on one stream, and on several.
fn drawn() -> impl Iterator<Item = [&'static Entry; 2]> {
    let find = |name: String| *ENTRIES.iter().find(|entry| entry.name() == name).unwrap();
    (0..8).map(move |index| [find(format!("one{index}")), find(format!("several{index}"))])
}

#[test]
fn seeded_graphs_give_the_same_bits_on_one_stream_and_on_several() {
    let (inputs, on_cpu) = (squares(2), &cpu::instruction_sets()[0]);
    for [one, several] in drawn() {
        for session in [&on_cpu.single, &on_cpu.threaded].into_iter().chain(gpu()) {
            let (expected, stream) = (bits(&call(one, session, &inputs)), Stream::new(session).unwrap());
            let mut binding = bind(several, session, &inputs);
            for _ in 0..4 {
                assert_eq!(bits(&call(several, session, &inputs)), expected, "{several:?} on {session:?}");
                binding.replay_on(&stream).unwrap();
                binding.replay_on(&stream).unwrap();
                assert_eq!(bits(binding.outputs()), expected, "{several:?} replayed on {session:?}");
                binding.replay().unwrap();
                assert_eq!(bits(binding.outputs()), expected, "{several:?} replayed on {session:?}");
            }
            let [alone, overlapping] = [one, several].map(|entry| plan(entry, session, &inputs).workspace_size());
            assert!(alone < overlapping, "{several:?} has no room for overlap");
        }
    }
}

#[test]
fn labels_become_streams_of_the_gpu() {
    let (Some(gpu), inputs) = (gpu(), squares(2)) else { return };
    for entries in drawn() {
        let waits = entries.map(|entry| count(|| drop(call(entry, gpu, &inputs))).map(|counts| counts.waits));
        assert!(matches!(waits, [None, None] | [Some(0), Some(1..)]), "{waits:?}");
    }
}

#[test]
fn the_thresholds_decide_which_parts_are_recorded() {
    let (Some(gpu), inputs) = (gpu(), squares(1)) else { return };
    // The graphs and the single launches of a replay.
    let cases = [
        (&around_the_host::ENTRY, (1, 2)),
        (&beside_the_host::ENTRY, (1, 3)),
        (&small_parts_recorded::ENTRY, (2, 0)),
        (&nothing_recorded::ENTRY, (0, 7)),
        (&too_small::ENTRY, (0, 2)),
    ];
    for (entry, expected) in cases {
        let (mut binding, mut on_cpu) = (bind(entry, gpu, &inputs), bind(entry, cpu::best(), &inputs));
        let counts = count(|| _ = binding.replay().unwrap());
        assert!(counts.is_none_or(|counts| (counts.graphs, counts.kernels) == expected), "{entry:?}: {counts:?}");
        on_cpu.replay().unwrap();
        assert_eq!(bits(on_cpu.outputs()), bits(&call(entry, cpu::best(), &inputs)));
        for (ours, theirs) in binding.outputs().iter().zip(on_cpu.outputs()) {
            assert!(error(&ours.to(theirs.device()).unwrap(), &array(theirs)) < 1e-5, "{entry:?}");
        }
    }
}

#[test]
fn a_graph_with_streams_does_not_run_in_place() {
    let (session, mut inputs) = (Session::new().unwrap(), squares(2));
    let plan = plan(&several0::ENTRY, &session, &inputs);
    let mut rest: Vec<Tensor> = plan.outputs().skip(1).map(|spec| Tensor::zeros(F32, spec.shape()).unwrap()).collect();
    let mut outputs: Vec<_> =
        [InPlace(0).into()].into_iter().chain(rest.iter_mut().map(|it| it.view_mut().into())).collect();
    let (first, second) = inputs.split_at_mut(1);
    let error = plan.run((first[0].view_mut(), &second[0]), &mut outputs[..], &mut plan.workspace()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overlap);
    assert_has(&error.to_string(), &["in a graph with one stream"]);
}

#[test]
fn explain_shows_the_parts_the_copies_and_the_waits() {
    let builder = Builder::new("specs/schedules.toml").backends([Backend::Cuda]);
    assert_has(
        &builder.explain(Some("beside_the_host")).unwrap(),
        &[
            "part 1: node 0, node by node\n",
            "part 2: nodes 1-4, recorded as one unit\n",
            "part 3: node 5, `top_k` on the host, beside nodes 1-4; copies a[24, 24] there and f[24, 24], indices[24, 24] back\n",
            "stream 1, the host's: node 5\n      node 5 waits for node 0\n",
        ],
    );
    assert_has(&builder.check().unwrap().warnings().to_string(), &["note: `top_k` is in the tile form"]);

    let folder = Folder::new(ENCODER);
    folder.write("labels", include_str!("../../specs/encoder.labels"));
    assert_has(
        &folder.explain("stream_label_file = 'labels'"),
        &["schedule on cpu", "stream 3, `mask`: node", "waits for"],
    );
    assert!(!folder.explain("stream_label_file = 'labels'\nenable_single_stream = true").contains("stream 1"));
}

#[test]
fn a_faulty_label_file_is_refused_at_its_place() {
    let many: String = (0..40).map(|label| format!("s{label}:n{label}\n")).collect();
    let cases = [
        ("a:q0_node,k0_nod\n", ["there is no node `k0_nod`", "labels:1:11", "did you mean `k0_node`?"]),
        ("a:q0_node\nb:k0_node,q0_node", ["`q0_node` already has the label `a`", "labels:2:11", "^"]),
        ("q0_node\n", ["this line is not `label:node1,node2`", "labels:1:1", "^"]),
        (&many, ["over the limit of 30", "labels:31:1", "^"]),
    ];
    for (labels, expected) in cases {
        assert_has(&Folder::new(ENCODER).write("labels", labels).error("stream_label_file = 'labels'"), &expected);
    }
}

#[test]
fn a_sum_over_the_ranks_joins_its_product_and_alone_changes_nothing() {
    let text = include_str!("../../specs/shard.txt");
    let inputs = [tensors::random(F32, &[5, 32], 1)];
    let alone = Model::parse(&text.replace("com.microsoft::AllReduce", "Identity")).evaluate(&[array(&inputs[0])]);
    for session in sessions() {
        for (name, ours) in shard::ENTRY.outputs().zip(call(&shard::ENTRY, session, &inputs)) {
            assert!(error(&ours, &alone[name]) < 1e-5, "`{name}` on {session:?}");
        }
    }
    let folder = Folder::new(text);
    assert_eq!(folder.kinds(""), "matmul +relu matmul_all_reduce add all_reduce");
    assert_eq!(
        folder.kinds("custom_fusion_pattern = 'MatMulAllReduce::disable'"),
        "matmul +relu matmul all_reduce add all_reduce"
    );
}
