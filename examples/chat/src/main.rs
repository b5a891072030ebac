//! `chat` answers each line that it reads, token by token. `chat PROMPT` answers just that.

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, thread};

use gearsmith::{DType, Input, Session, State, View, Weights};
use tokenizers::Tokenizer;

include!(concat!(env!("OUT_DIR"), "/chat.rs"));

/// The longest conversation that the model was trained on.
const CAPACITY: usize = 8192;
const LONGEST_ANSWER: usize = 512;
const SYSTEM: &str = "You are a helpful AI assistant named SmolLM, trained by Hugging Face";
/// The tokens around each message.
const START: u32 = 1;
const END: u32 = 2;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

fn main() -> ExitCode {
    let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>().join(" ")) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn run(prompt: &str) -> Fallible<()> {
    let (mut chat, mut out) = (Chat::new(0.3)?, io::stdout());
    if !prompt.is_empty() {
        return chat.answer(prompt, &mut out);
    }
    let ask = || io::stdin().is_terminal().then(|| eprint!("> "));
    ask();
    for line in io::stdin().lines() {
        match line?.trim() {
            "" => {}
            "/new" => chat.state.reset(),
            line => chat.answer(line, &mut out)?,
        }
        ask();
    }
    Ok(())
}

struct Chat {
    tokenizer: Tokenizer,
    state: State,
    temperature: f32,
}

impl Chat {
    fn new(temperature: f32) -> Fallible<Self> {
        let tokenizer =
            thread::spawn(|| Tokenizer::from_bytes(include_bytes!(concat!(env!("OUT_DIR"), "/tokenizer.json"))));
        let beside = env::current_exe()?.with_file_name("chat.weights");
        let file = if beside.exists() { beside } else { PathBuf::from(concat!(env!("OUT_DIR"), "/chat.weights")) };
        // SAFETY: nothing writes to the file while the program runs.
        let session = Session::new()?.with_weights(&unsafe { Weights::map(chat::ENTRIES, file) }?);
        let state = chat::smollm2::state(&session, CAPACITY)?.with_dtype(DType::F16)?;
        let mut tokenizer = tokenizer.join().map_err(|_| "the tokenizer cannot be read")??;
        // What the user types stays text, even if it spells a special token.
        tokenizer.set_encode_special_tokens(true);
        Ok(Self { tokenizer, state, temperature })
    }

    fn answer(&mut self, question: &str, out: &mut impl Write) -> Fallible<()> {
        let text = |text: &str| -> Fallible<Vec<u32>> { Ok(self.tokenizer.encode(text, false)?.get_ids().into()) };
        let (first, between) = (
            [vec![START], text(&format!("system\n{SYSTEM}"))?].concat(),
            [vec![END], text("\n")?, vec![START]].concat(),
        );
        let turn = [between.clone(), text(&format!("user\n{question}"))?, between, text("assistant\n")?].concat();
        if self.state.len() + turn.len() + LONGEST_ANSWER > CAPACITY && !self.state.is_empty() {
            eprintln!("(the conversation is too long, and begins again)");
            self.state.reset();
        }
        let prompt = if self.state.is_empty() { [first, turn].concat() } else { turn };
        if prompt.len() + LONGEST_ANSWER > CAPACITY {
            return Err(format!("that has {} tokens, and {} fit", prompt.len(), CAPACITY - LONGEST_ANSWER).into());
        }

        let (mut stream, mut token) = (self.tokenizer.decode_stream(true), END);
        for piece in prompt.chunks(512) {
            token = next(&mut self.state, piece, self.temperature)?;
        }
        for _ in 0..LONGEST_ANSWER {
            if token == END {
                break;
            }
            out.write_all(stream.step(token)?.unwrap_or_default().as_bytes()).and_then(|()| out.flush())?;
            token = next(&mut self.state, &[token], self.temperature)?;
        }
        Ok(writeln!(out)?)
    }
}

/// Adds some tokens to the conversation, and draws the one after them.
fn next(state: &mut State, tokens: &[u32], temperature: f32) -> Fallible<u32> {
    let (held, total) = (state.len() as i64, state.len() + tokens.len());
    let ids = Vec::from_iter(tokens.iter().map(|&id| i64::from(id)));
    let (mask, positions) = (vec![1; total], Vec::from_iter(held..total as i64));
    // Some exports find the positions themselves.
    let input = |name| {
        let values = match name {
            "attention_mask" => &mask,
            "position_ids" => &positions,
            _ => &ids,
        };
        View::new(values, [1, values.len()]).map(Input::from)
    };
    let mut inputs = chat::smollm2::ENTRY.inputs().map(input).collect::<Result<Vec<_>, _>>()?;
    let (logits, uniform) = (&state.run(&mut inputs[..])?[0], [fastrand::f32()]);
    let token = chat::sample(logits.view(), View::new(&uniform, [1, 1, 1])?, temperature, 0.1)?;
    Ok(token.as_slice::<i64>()?[0] as u32)
}

#[test]
fn it_remembers_the_conversation() {
    let mut chat = Chat::new(1e-3).unwrap();
    let mut answer = |question| {
        let mut out = Vec::new();
        chat.answer(question, &mut out).map(|()| String::from_utf8(out).unwrap()).unwrap()
    };
    assert!(answer("What is the capital of France?").contains("Paris"));
    assert!(answer("And that of Italy?").contains("Rome"));
}

#[test]
fn tokens_are_drawn_as_often_as_they_are_likely() {
    let mut logits = vec![0.0f32; 49152];
    (logits[7], logits[40_000]) = (30.0, 30.0 + 3f32.ln());
    let draw = |at: usize| {
        let (logits, uniform) = (View::new(&logits, [1, 1, 49152]).unwrap(), [at as f32 / 100.0]);
        chat::sample(logits, View::new(&uniform, [1, 1, 1]).unwrap(), 1.0, 0.1).unwrap().as_slice::<i64>().unwrap()[0]
    };
    assert_eq!([0, 24, 26, 100].map(draw), [7, 7, 40_000, 40_000]);
}
