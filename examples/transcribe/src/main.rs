//! `transcribe FILE.wav…` prints what is said, a line for each 30 seconds.

mod sound;

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, thread};

use gearsmith::{DType, Session, State, View, Weights};
use sound::{BANDS, FRAMES, HOP};
use tokenizers::Tokenizer;

include!(concat!(env!("OUT_DIR"), "/whisper.rs"));

/// Whisper's special tokens. All before `END` are text.
const END: i64 = 50257;
const START: i64 = 50258;
const LANGUAGES: Range<usize> = 50259..50358;
const TRANSCRIBE: i64 = 50359;
const NO_TIMESTAMPS: i64 = 50363;
/// The positions that the decoder has.
const CAPACITY: usize = 448;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn run(files: &[String]) -> Fallible<()> {
    if files.is_empty() {
        return Err("usage: transcribe FILE.wav…".into());
    }
    let whisper = Whisper::new()?;
    for file in files {
        let (start, sound) =
            (Instant::now(), sound::read(file).map_err(|cause| format!("cannot read {file}: {cause}"))?);
        for piece in sound.chunks(FRAMES * HOP) {
            println!("{}", whisper.transcribe(piece)?.trim());
        }
        eprintln!("{file}: {} s of sound in {} ms", sound.len() / sound::RATE, start.elapsed().as_millis());
    }
    Ok(())
}

struct Whisper {
    session: Session,
    tokenizer: Tokenizer,
    of_features: Weights,
}

impl Whisper {
    fn new() -> Fallible<Self> {
        let tokenizer =
            thread::spawn(|| Tokenizer::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/tokenizer.json"))));
        let beside = env::current_exe()?.with_file_name("whisper.weights");
        let file = if beside.exists() { beside } else { PathBuf::from(concat!(env!("OUT_DIR"), "/whisper.weights")) };
        let (session, of_features) =
            (Session::new()?.with_weights(&Weights::open(whisper::ENTRIES, file)?), sound::weights()?);
        Ok(Self { session, of_features, tokenizer: tokenizer.join().map_err(|_| "the tokenizer cannot be read")?? })
    }

    fn transcribe(&self, sound: &[f32]) -> Fallible<String> {
        let features = sound::features(sound, &self.of_features)?;
        let features = View::strided(features.as_slice::<f32>()?, [1, BANDS, FRAMES], [0, 1, BANDS as isize])?;
        let heard = whisper::encoder::plan(&self.session, features.spec())?.call(features)?;

        // The first call writes the cache of what was heard, and the others only read it.
        let mut state = whisper::decoder::state(&self.session, CAPACITY)?.with_dtype(DType::F16)?;
        let next = |state: &mut State, token: i64, among: Range<usize>| -> Fallible<i64> {
            let (ids, has_cache) = ([token], [!state.is_empty()]);
            let logits = &state.run((View::new(&ids, [1, 1])?, &heard[0], View::new(&has_cache, [1])?))?[0];
            let logits = View::new(&logits.as_slice::<f32>()?[among.clone()], [among.len()])?;
            Ok(among.start as i64 + whisper::likeliest(logits)?.as_slice::<i64>()?[0])
        };
        let (language, text) = (next(&mut state, START, LANGUAGES)?, 0..END as usize + 1);
        let (mut token, mut tokens) = (END, Vec::new());
        for given in [language, TRANSCRIBE, NO_TIMESTAMPS] {
            token = next(&mut state, given, text.clone())?;
        }
        while token != END && state.len() < CAPACITY {
            tokens.push(token as u32);
            token = next(&mut state, token, text.clone())?;
        }
        self.tokenizer.decode(&tokens, true)
    }
}

#[test]
fn speech_becomes_its_words() {
    let file = env::temp_dir().join(format!("transcribe-{}.wav", std::process::id()));
    let words = "The weather is nice today, and we are going to the park.";
    let spoken = std::process::Command::new("espeak-ng").args(["-s", "140", words, "-w"]).arg(&file).status();
    assert!(spoken.is_ok_and(|status| status.success()), "this test needs espeak-ng");
    let sound = sound::read(file.to_str().unwrap()).unwrap();
    std::fs::remove_file(file).unwrap();
    let text = Whisper::new().unwrap().transcribe(&sound).unwrap();
    assert!(text.contains("we are going to the park"), "{text}");
}
