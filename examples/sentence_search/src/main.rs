//! `sentence-search QUERY FILE…` prints the five lines that mean most nearly what the query does.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use gearsmith::{Session, View, Weights};
use tokenizers::{Tokenizer, TruncationParams};

include!(concat!(env!("OUT_DIR"), "/search.rs"));

const BUILT_WEIGHTS: &str = concat!(env!("OUT_DIR"), "/search.weights");
const BATCH: usize = 16;
const WIDTH: usize = 384;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn run(arguments: &[String]) -> Fallible<()> {
    let [query, files @ ..] = arguments else {
        return Err(format!("usage: sentence-search QUERY FILE…\nweights: {}", weights()?.display()).into());
    };
    let read = |file: &String| fs::read_to_string(file).map_err(|error| format!("cannot read {file}: {error}"));
    let texts = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let numbered = files
        .iter()
        .zip(&texts)
        .flat_map(|(file, text)| text.lines().zip(1..).map(move |(line, number)| ((file, number), line.trim())));
    let (places, lines): (Vec<_>, Vec<_>) = numbered.filter(|(_, line)| line.contains(char::is_alphabetic)).unzip();
    for (score, index) in rank(query, &lines)?.into_iter().take(5) {
        println!("{score:.2}  {}:{}  {}", places[index].0, places[index].1, lines[index]);
    }
    Ok(())
}

fn weights() -> Fallible<PathBuf> {
    let beside = env::current_exe()?.with_file_name("search.weights");
    Ok(if beside.exists() { beside } else { BUILT_WEIGHTS.into() })
}

/// The cosine similarity and the position of each line, the best first.
fn rank(query: &str, lines: &[&str]) -> Fallible<Vec<(f32, usize)>> {
    let session = Session::new()?.with_weights(&Weights::open(search::ENTRIES, weights()?)?);
    let mut tokenizer = Tokenizer::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/tokenizer.json")))?;
    tokenizer.with_padding(None).with_truncation(Some(TruncationParams { max_length: 256, ..Default::default() }))?;
    let tokens = |line: &str| -> Fallible<Vec<u32>> { Ok(tokenizer.encode(line, true)?.get_ids().into()) };
    let query = embed(&session, &[&tokens(query)?])?;

    // Lines of like length go together, so that little of a batch is padding.
    let mut all =
        lines.iter().enumerate().map(|(index, line)| Ok((tokens(line)?, index))).collect::<Fallible<Vec<_>>>()?;
    all.sort_by_key(|(ids, _)| ids.len());
    let mut ranked = Vec::new();
    for batch in all.chunks(BATCH) {
        let embeddings = embed(&session, &batch.iter().map(|(ids, _)| &ids[..]).collect::<Vec<_>>())?;
        let scores = embeddings.chunks(WIDTH).map(|line| line.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>());
        ranked.extend(scores.zip(batch.iter().map(|&(_, index)| index)));
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(ranked)
}

/// Pads to a multiple of 16 tokens, which is often a gear. Any other shape takes the fallback.
fn embed(session: &Session, sentences: &[&[u32]]) -> Fallible<Vec<f32>> {
    let length = sentences.iter().map(|ids| ids.len()).max().unwrap_or(0).max(1).next_multiple_of(16);
    let padded = |value: fn(&u32) -> i64| -> Vec<i64> {
        sentences.iter().flat_map(|ids| (0..length).map(move |at| ids.get(at).map_or(0, value))).collect()
    };
    let tensors = [padded(|&id| id.into()), padded(|_| 1), padded(|_| 0)];
    let view = |input: usize| View::new(&tensors[input], [sentences.len(), length]);
    let (ids, mask, types) = (view(0)?, view(1)?, view(2)?);
    let plan = search::embed::plan(session, ids.spec(), mask.spec(), types.spec())?;
    Ok(plan.call((ids, mask, types))?[0].as_slice()?.into())
}

#[test]
fn meaning_counts_for_more_than_shared_words() {
    let lines =
        ["The bank raised its interest rates.", "A puppy is asleep on the sofa.", "Is the dog a film about a couch?"];
    let ranked = rank("A young dog naps on the couch.", &lines).unwrap();
    assert_eq!(ranked.iter().map(|&(_, index)| index).collect::<Vec<_>>(), [1, 2, 0]);
    assert!((rank(lines[0], &lines).unwrap()[0].0 - 1.0).abs() < 1e-5);
}

#[test]
fn any_text_can_be_ranked() {
    let lines = ["‖x‖ ≤ 1e-4 × ½, İstanbul, 动态分档 🙂\u{0}", &"long ".repeat(1000)];
    assert!(rank("", &lines).unwrap().iter().all(|(score, _)| score.is_finite()));
}
