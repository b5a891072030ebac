use gearsmith::{Entry, ErrorKind};
use gearsmith_contraction_tests::written;
use gearsmith_test_support::cpu;

use crate::call::Draw;

#[track_caller]
fn refused(entry: &'static Entry, shapes: &[&[usize]], message: &str) {
    let error = Draw::new(0).floats(entry, shapes).plan(cpu::best()).unwrap_err();
    assert_eq!((error.kind(), error.to_string()), (ErrorKind::Shape, format!("{}: {message}", entry.name())));
}

#[test]
fn of_products() {
    let matmul = &written::matmul::ENTRY;
    refused(matmul, &[&[2, 3], &[4, 5]], "the inner dims of `a` [2, 3] and `b` [4, 5] differ: 3 and 4");
    refused(matmul, &[&[2, 1, 3], &[3, 3, 5]], "the batch dims of `a` [2, 1, 3] and `b` [3, 3, 5] do not broadcast");
    refused(matmul, &[&[], &[3, 5]], "`a` is a scalar, but needs at least one dim");
    refused(matmul, &[&[1, 3], &[3, 5], &[2, 5]], "`bias` has shape [2, 5], which does not broadcast to [1, 5]");
    refused(
        &written::ffn_geglu::ENTRY,
        &[&[2, 3], &[5, 3], &[4, 2], &[5]],
        "node 1 (geglu): `x·w1` is split in halves along dim 1, but that dim is odd: 5",
    );
}

#[test]
fn of_convolutions() {
    let conv = &written::conv_in_groups::ENTRY;
    refused(conv, &[&[1, 3, 9, 9], &[4, 1, 3, 3]], "`groups` is 2, which does not divide the 3 channels of `x`");
    refused(conv, &[&[1, 4, 9, 9], &[3, 2, 3, 3]], "`groups` is 2, which does not divide the 3 filters of `w`");
    refused(
        conv,
        &[&[1, 4, 9, 9], &[4, 4, 3, 3]],
        "`x` has 2 channels in each of 2 groups, but `w` [4, 4, 3, 3] takes 4",
    );
    refused(
        conv,
        &[&[1, 4, 9, 4], &[4, 2, 3, 3]],
        "the window is larger than `x`: its width is 5, but 4 with the padding",
    );
    refused(conv, &[&[1, 4, 9, 9], &[4, 2, 0, 3]], "the window has a height of 0");
    refused(conv, &[&[4, 9, 9], &[4, 2, 3, 3]], "`x` has shape [4, 9, 9], but needs the 4 dims [N, C, H, W]");
}

#[test]
fn of_attention() {
    let (bnsd, q): (_, &[usize]) = (&written::bnsd::ENTRY, &[1, 4, 5, 8]);
    refused(bnsd, &[q, &[1, 3, 6, 8], &[1, 3, 6, 8]], "the 3 heads of `k` do not divide the 4 of `q`");
    refused(bnsd, &[q, &[1, 0, 6, 8], &[1, 0, 6, 8]], "the 0 heads of `k` do not divide the 4 of `q`");
    refused(bnsd, &[q, &[1, 4, 6, 9], q], "`k` has shape [1, 4, 6, 9], but `q` [1, 4, 5, 8] needs [1, 4, 6, 8]");
    refused(bnsd, &[q, &[1, 4, 6, 8], q], "`v` has shape [1, 4, 5, 8], but `k` [1, 4, 6, 8] needs [1, 4, 6, 8]");
    refused(bnsd, &[q, q, q, &[5, 4]], "`mask` has shape [5, 4], which does not broadcast to [1, 4, 5, 5]");
    let bsh = &written::bsh::ENTRY;
    refused(bsh, &[&[1, 5, 16], &[1, 5, 16], &[1, 5, 16]], "`num_heads` is 6, which does not fit `q` [1, 5, 16]");
    refused(
        bsh,
        &[&[1, 5, 24], &[1, 5, 10], &[1, 5, 10]],
        "`k` has shape [1, 5, 10], but `q` [1, 5, 24] needs [1, 5, 8]",
    );
}
