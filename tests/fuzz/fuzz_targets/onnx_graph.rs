//! Well-formed ONNX files whose nodes have arbitrary operands, so that the fuzzer gets past the file format.

#![no_main]

use gearsmith_fuzz::{compile, save};
use gearsmith_test_onnx::Model;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

const INTS: &str = "0 1 2 -1 3 4 -2 8 6 7 9 10 16 -3 4096 65536 16777215 2147483647 4294967296 \
                    4611686018427387904 9223372036854775807 -9223372036854775808";
const FLOATS: &str = "1.0 0.5 2.0 0.0 -1.0 3.0 0.001 9999.0 1.0e30 1.0e39 -1.0e39";
const DIMS: &str = "4 2 1 n m 3 8 0 65536 4294967296 4611686018427387904";
const ENTRIES: [&str; 4] =
    ["", "gears = [{ n = 4, m = 2 }]", "gears = [{ n = 0, m = '1~9' }]", "precision_mode = 'enforce_fp16'"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut writer = Writer { choices: Unstructured::new(bytes), lines: Vec::new(), values: Vec::new() };
    let Ok(keys) = writer.model() else { return };
    let text = writer.lines.join("\n");
    if std::env::var_os("SHOW_MODEL").is_some() {
        eprintln!("{text}\n# {keys}");
    }
    save("m.onnx", Model::parse(&text).encode());
    compile(format!("[model.m]\nonnx = 'm.onnx'\n{keys}"));
});

struct Writer<'a> {
    choices: Unstructured<'a>,
    lines: Vec<String>,
    values: Vec<String>,
}

impl Writer<'_> {
    /// Returns more keys for the model's entry.
    fn model(&mut self) -> Result<&'static str> {
        let (keys, forms) = (*self.choices.choose(&ENTRIES)?, include_str!("onnx_graph.txt").lines());
        let forms: Vec<&str> = forms.filter(|form| !form.starts_with('#')).collect();
        self.lines.push("input open f32 n m".into());
        self.values.push("open".into());
        // Only what an output needs is imported, but only a model without a fault is fused and lowered.
        let (keeps_all, mut outputs) = (!self.choices.len().is_multiple_of(2), Vec::new());
        while !self.choices.is_empty() {
            let mut words = self.choices.choose(&forms)?.split(' ');
            let kind = self.pick(&words.next().unwrap_or_default().replace('|', " "))?;
            let operands = words.map(|word| self.operand(word)).collect::<Result<Vec<_>>>()?;
            outputs.retain(|_| keeps_all);
            outputs.push(match self.choices.int_in_range(0..=7)? {
                7 => self.looped(&kind, &operands)?,
                _ => self.define(|name| format!("{name} = {kind} {}", operands.join(" "))),
            });
        }
        self.lines.extend(outputs.iter().map(|name| format!("output {name} f32")));
        Ok(keys)
    }

    /// A loop that carries the first operand of a node, or gathers its results.
    fn looped(&mut self, kind: &str, operands: &[String]) -> Result<String> {
        let (turns, gathers, rest) = (self.operand("I")?, self.choices.arbitrary()?, operands[1..].join(" "));
        let (node, next) = (format!("z = {kind} h {rest}"), if gathers { "output h f32" } else { "" });
        let body = ["input i i64", "input on bool", "input h f32", &node, "output on bool", next, "output z f32"];
        Ok(self.define(|name| {
            let lines = String::from_iter(body.iter().map(|line| format!("in {name} {line}\n")));
            let unused = if gathers { format!("{name}_last,") } else { String::new() };
            format!("{lines}{unused}{name} = Loop {turns} _ {} body=@{name}", operands[0])
        }))
    }

    fn define(&mut self, line: impl Fn(&str) -> String) -> String {
        let name = format!("v{}", self.values.len());
        self.lines.push(line(&name));
        self.values.push(name.clone());
        name
    }

    fn operand(&mut self, word: &str) -> Result<String> {
        if let Some((key, form)) = word.split_once('=') {
            let is_given = self.choices.int_in_range(0..=2)? < 2;
            return Ok(if is_given { format!("{key}={}", self.operand(form)?) } else { String::new() });
        }
        match (word, self.choices.int_in_range(0..=3)?) {
            ("T?" | "L?" | "F?" | "G?", 0) => Ok("_".into()),
            ("T" | "T?", 1) => {
                let (dtype, dims) = (self.pick("f32 i64 bool f16 f64 u64 u16")?, self.several(DIMS, 0, " ")?);
                Ok(self.define(|name| format!("input {name} {dtype} {dims}")))
            }
            ("T" | "T?", 2) => {
                let dims = self.several("4 2 1 3 0", 0, " ")?;
                Ok(self.define(|name| format!("weight {name} {dims}")))
            }
            ("T" | "T?", _) | ("L" | "L?" | "I", 3) => {
                Ok(self.values[self.values.len() - 1 - self.choices.choose_index(self.values.len())?].clone())
            }
            ("L" | "L?" | "l", _) => Ok(format!("[{}]", self.several(INTS, 1, ",")?)),
            ("G" | "G?", _) => Ok(format!("[{}]", self.several(FLOATS, 1, ",")?)),
            ("I" | "i", _) => self.pick(INTS),
            ("F" | "F?", _) => self.pick(FLOATS),
            (words, _) => self.pick(&words.replace('|', " ")),
        }
    }

    fn pick(&mut self, words: &str) -> Result<String> {
        self.choices.choose(&Vec::from_iter(words.split_whitespace())).map(|&word| word.into())
    }

    fn several(&mut self, words: &str, least: usize, between: &str) -> Result<String> {
        let count = *self.choices.choose(&[2, 4, 1, 3, least, 6])?;
        Ok((0..count).map(|_| self.pick(words)).collect::<Result<Vec<_>>>()?.join(between))
    }
}
