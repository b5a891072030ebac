//! States: what they give against `f64`, and what they hold after each thing that can be done to them.

use std::ops::Range;
use std::thread;

use gearsmith::{DType, ErrorKind, Result, Session, State, Tensor, View};
use gearsmith_model_tests::states::*;
use gearsmith_test_onnx::{Array, Model};
use gearsmith_test_support::{Counting, cpu, tensors};

use crate::{Folder, array, assert_has, sessions};

const TALK: &str = include_str!("../../specs/talk.txt");

/// For some tokens of a text. The second sequence begins with padding.
fn inputs(batch: usize, tokens: Range<usize>, pick: i64) -> [Tensor; 3] {
    let ids =
        Vec::from_iter((0..batch).flat_map(|row| tokens.clone().map(move |at| ((at * at + 7 * row) % 47) as i64)));
    let mask = tensors::from_fn(DType::F32, &[batch, tokens.end], |at| if at == tokens.end { -1e9 } else { 0.0 });
    [Tensor::from_slice(&ids, [batch, tokens.len()]).unwrap(), mask, Tensor::from_slice(&[pick], [1]).unwrap()]
}

fn feed(state: &mut State, batch: usize, count: usize) -> Result<Vec<f64>> {
    let [ids, mask, pick] = inputs(batch, state.len()..state.len() + count, 0);
    Ok(array(&state.run((&ids, &mask, &pick))?[0]).values)
}

fn filled(session: &Session, count: usize) -> State {
    let mut state = talk::state(session, 12).unwrap();
    feed(&mut state, 1, count).unwrap();
    state
}

/// Of all tokens at once, with no cache.
fn reference(batch: usize, count: usize) -> Vec<f64> {
    let empty = Array { shape: vec![batch, 2, 0, 16], values: Vec::new() };
    let given = inputs(batch, 0..count, 0).iter().map(array).chain([empty.clone(), empty]).collect::<Vec<_>>();
    Model::parse(TALK).evaluate(&given).remove("logits").unwrap().values
}

fn error(ours: &[f64], theirs: &[f64]) -> f64 {
    assert_eq!(ours.len(), theirs.len());
    let squares = ours.iter().zip(theirs).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
    (squares / theirs.iter().map(|it| it * it).sum::<f64>()).sqrt()
}

#[test]
fn steps_of_any_length_give_what_all_tokens_at_once_do() {
    // These pass the ends of a block of keys, and of the first room on a GPU.
    let (steps, total) = ([3, 1, 1, 0, 2, 247, 1, 1, 1, 9, 1], 267);
    let expected = reference(2, total);
    let dtypes = [(None, 1e-5), (Some(DType::F16), 2e-3), (Some(DType::BF16), 1.6e-2), (Some(DType::I8), 2e-2)];
    for session in sessions() {
        for (dtype, bound) in dtypes.into_iter().take(if session.device() == gearsmith::Device::Cpu { 4 } else { 1 }) {
            let state = talk::state(session, total).unwrap();
            let mut state = if let Some(dtype) = dtype { state.with_dtype(dtype).unwrap() } else { state };
            for count in steps {
                let (first, logits) = (state.len(), feed(&mut state, 2, count).unwrap());
                // A padded query sees only padding.
                let skipped = if first == 0 { 24 } else { 0 };
                for (row, own) in logits.chunks((24 * count).max(1)).enumerate() {
                    let error = error(&own[skipped..], &expected[(row * total + first) * 24..][skipped..own.len()]);
                    assert!(error < bound, "{error} at {first} in {dtype:?} on {session:?}");
                }
            }
            let row = dtype.map_or(64, |dtype| if dtype == DType::I8 { 20 } else { 32 });
            assert_eq!((state.len(), state.bytes()), (total, 2 * 2 * 2 * total * row));
        }
    }
}

#[test]
fn a_state_can_go_back_begin_again_and_be_cloned() {
    for session in sessions() {
        let (mut state, after_three) = (filled(session, 3), feed(&mut filled(session, 3), 1, 1).unwrap());
        let mut clone = state.try_clone().unwrap();
        feed(&mut state, 1, 5).unwrap();
        assert_eq!(feed(&mut clone, 1, 1).unwrap(), after_three);
        state.truncate(3).unwrap();
        assert_eq!(feed(&mut state, 1, 1).unwrap(), after_three);
        assert_has(&state.truncate(5).unwrap_err().to_string(), &["holds 4 tokens, so it cannot be truncated to 5"]);

        assert_has(&feed(&mut state, 2, 1).unwrap_err().to_string(), &["`batch` is 2 in dim 0 of `ids`, but 1"]);
        state.reset();
        assert_eq!((state.len(), state.bytes()), (0, 0));
        assert!(error(&feed(&mut state, 2, 2).unwrap()[..48], &reference(1, 2)) < 1e-5);
    }
}

#[test]
fn a_call_that_fails_leaves_it_as_it_was() {
    for session in sessions() {
        let (mut state, expected) = (filled(session, 11), feed(&mut filled(session, 11), 1, 1).unwrap());
        let full = feed(&mut state, 1, 2).unwrap_err();
        assert_eq!(full.kind(), ErrorKind::Bounds);
        assert_has(&full.to_string(), &["holds 11 tokens, and this call would make that 13, over its capacity of 12"]);
        let [ids, mask, pick] = inputs(1, 11..12, 24);
        assert_eq!(state.run((&ids, &mask, &pick)).unwrap_err().kind(), ErrorKind::Index);
        assert_eq!(state.run((&ids, &inputs(1, 0..5, 0)[1], &pick)).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(feed(&mut state, 1, 1).unwrap(), expected);

        // Nor does a first call that fails set the batch.
        let (mut state, [ids, mask, pick]) = (talk::state(session, 4).unwrap(), inputs(2, 0..1, 24));
        assert_eq!(state.run((&ids, &mask, &pick)).unwrap_err().kind(), ErrorKind::Index);
        feed(&mut state, 1, 1).unwrap();
    }
}

#[test]
fn one_more_token_allocates_nothing() {
    for dtype in [DType::F32, DType::I8] {
        let mut state = talk::state(&Session::new().unwrap(), usize::MAX).unwrap().with_dtype(dtype).unwrap();
        [5, 1].into_iter().for_each(|count| drop(feed(&mut state, 1, count).unwrap()));
        for held in 6..600 {
            let [ids, mask, pick] = inputs(1, held..held + 1, 0);
            assert_eq!(Counting::allocations(|| state.run((&ids, &mask, &pick)).map(drop).unwrap()), 0, "after {held}");
        }
    }
}

#[test]
fn conversations_on_many_threads_have_the_bits_of_each_alone() {
    let converse = |session: &Session, number: usize| {
        let mut state = talk::state(session, 700).unwrap();
        [100 + 60 * number, 1, 1, 1].map(|count| feed(&mut state, 1, count).unwrap())
    };
    let together = thread::scope(|scope| {
        let all = [0, 1, 2, 3, 4, 5, 6, 7].map(|number| scope.spawn(move || converse(cpu::best(), number)));
        all.map(|thread| thread.join().unwrap())
    });
    let alone = Session::builder().threads(1).build().unwrap();
    together.iter().enumerate().for_each(|(number, own)| assert!(*own == converse(&alone, number)));
}

#[test]
fn another_entry_can_take_the_prompt_and_give_its_last_token_alone() {
    let (mut state, [ids, mask, pick], expected) =
        (talk::state(cpu::best(), 9).unwrap(), inputs(1, 0..6, 0), reference(1, 7));
    let last = talk_last(ids.view(), mask.view(), pick.view(), &mut state).unwrap();
    assert_eq!(last.shape(), [1, 1, 24]);
    assert!(error(&[array(&last).values, feed(&mut state, 1, 1).unwrap()].concat(), &expected[5 * 24..]) < 1e-5);
    let explained =
        Folder::new(TALK).explain("state = 'past_*=present_*'\nout_nodes = 'logits'\nlast_token = 'logits'");
    assert_has(&explained, &["-> projected: f32[batch, min(1, tokens), 24]", "appended to in place along dim 2"]);

    let other = running(ids.view(), &mut state).unwrap_err().to_string();
    assert_has(&other, &["the state was made for `talk`, whose state has other tensors"]);
    let without = talk::ENTRY.call(&[&ids, &mask, &pick].map(|input| Some(input.view())), &[]).unwrap_err();
    assert_has(&without.to_string(), &["it has a state, so a call needs one"]);
}

#[test]
fn a_cache_that_was_written_once_stays() {
    for session in sessions() {
        let mut state = merged::state(session, 3).unwrap();
        let step = |state: &mut State, x: f32, source: f32| {
            let (x, source, has_cache) = ([x; 4], [source; 20], [!state.is_empty()]);
            let inputs = (View::new(&x, [1, 1, 4])?, View::new(&source, [1, 5, 4])?, View::new(&has_cache, [1])?);
            Ok::<_, gearsmith::Error>(state.run(inputs)?[0].as_slice::<f32>()?[0])
        };
        assert_eq!(
            [(1.0, 10.0), (3.0, 0.0), (8.0, 0.0)].map(|it| step(&mut state, it.0, it.1).unwrap()),
            [21.0, 22.0, 24.0]
        );
        assert_eq!(step(&mut state, 0.0, 0.0).unwrap_err().kind(), ErrorKind::Bounds);
        state.truncate(1).unwrap();
        assert_eq!(step(&mut state, 5.0, 0.0), Ok(23.0));
        state.truncate(0).unwrap();
        assert_eq!([step(&mut state, 2.0, 1.0), step(&mut state, 4.0, 9.0)], [Ok(4.0), Ok(5.0)]);
    }
}

#[test]
fn a_recurrent_state_starts_as_zeros_and_cannot_go_back() {
    for session in sessions() {
        let (mut state, x) = (running::state(session, 0).unwrap(), tensors::from_fn(DType::F32, &[4, 3], |_| 8.0));
        let step = |state: &mut State| array(&running(x.view(), state).unwrap()).values;
        assert_eq!([step(&mut state), step(&mut state)], [vec![8.0; 12], vec![12.0; 12]]);
        assert_eq!([step(&mut state.try_clone().unwrap()), step(&mut state)], [vec![14.0; 12], vec![14.0; 12]]);
        assert_has(&state.truncate(0).unwrap_err().to_string(), &["each call replaces `state`"]);
    }
    let narrow = running::state(cpu::best(), 0).unwrap().with_dtype(DType::F16).unwrap_err();
    assert_has(&narrow.to_string(), &["no tensor of its state is read by fused attention alone"]);
}

#[test]
fn the_mapping_is_suggested_and_checked() {
    let folder = Folder::new(TALK);
    assert_has(&folder.warnings(""), &["`--state \"past_*=present_*\"` or `state = { \"past_*\" = \"present_*\" }`"]);
    assert_eq!(folder.warnings("state = 'none'"), "");
    assert_has(&folder.warnings("state = 'pst_*=present_*'"), &["the model has no input `pst_*`"]);
    for (keys, message) in [
        ("state = 'past_*=presnt_*'", "the model has no output `presnt_*`"),
        ("state = 'past_x=present_k'", "the model has no input `past_x`"),
        ("state = 'past_*=present_k'", "need one `*` each, or none"),
        ("state = 'past_k'", "`past_k` names no output"),
        ("state = { past.k = 'present_k' }", "TOML reads a name with a dot as a table"),
        ("state = 'past_k=present_k;past_v=present_k'", "`present_k` is in the state already"),
        ("state = 'past_k=logits'", "cannot continue `past_k: f32[batch, 2, past, 16]`"),
        ("last_token = 'logit'", "did you mean `logits`?"),
        ("last_token = 'present_k'", "`present_k` has 4 dims"),
    ] {
        assert_has(&folder.error(keys), &[message]);
    }
}

#[test]
fn filling_heeds_the_capacity_and_uneven_caches_cannot_be_cut() {
    let (mut state, x) =
        (uneven::state(cpu::best(), 4).unwrap(), |tokens| tensors::random(DType::F32, &[1, tokens, 2], 1));
    assert_has(&uneven_first(x(5).view(), &mut state).unwrap_err().to_string(), &["over its capacity of 4"]);
    uneven_first(x(3).view(), &mut state).unwrap();
    uneven(x(1).view(), &mut state).unwrap();
    assert_has(&state.truncate(2).unwrap_err().to_string(), &["has fewer than 4 tokens"]);
    assert_eq!(state.len(), 4);
}
