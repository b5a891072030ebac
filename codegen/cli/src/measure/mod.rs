//! Builds a spec into a program that measures, and talks to it.

mod server;
pub mod turns;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::str::FromStr;
use std::{fmt, fs};

use anyhow::{Context, anyhow, bail};
use gearsmith::measure;
use gearsmith_codegen::bank::{Case, Study, Subject, Survey};
use gearsmith_codegen::{Diagnostics, Inputs};
use tempfile::TempDir;

use crate::cache::Cache;
use crate::generate::Target;
use crate::{console, files};

pub const AFTER_HELP: &str = "GEARSMITH_ISA caps the instruction set, and GEARSMITH_THREADS sets the threads.\n\
                              Builds are kept in GEARSMITH_CACHE, or else in your cache folder.";

/// A *lane* is one way to run a case. These need no tunings: the gear on all threads and on one, and the fallback.
pub const GEAR: &str = "all";
pub const ONE_THREAD: &str = "one";
const FALLBACK: &str = "fallback";

/// A running program. It ends when its input does, so it never outlives the command.
pub struct Harness {
    child: Child,
    answers: BufReader<ChildStdout>,
    pub program: PathBuf,
    pub inputs: Inputs,
    _kept: (TempDir, Cache),
}

/// What a bank knows a machine by.
pub struct Machine {
    processor: String,
    isa: String,
    pub threads: usize,
}

/// An entry at its position in a survey, and one of its cases.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub index: usize,
    pub subject: &'a Subject,
    pub case: &'a Case,
}

impl Harness {
    /// Programs that share a folder can hold one's results to the other's.
    pub fn start(target: &Target, study: Study, shared: Option<&Path>) -> anyhow::Result<(Self, Survey, Diagnostics)> {
        Self::of(include_str!("server.rs"), target, study, shared)
    }

    /// The same for another program, from the text of its module.
    pub fn of(
        module: &str,
        target: &Target,
        study: Study,
        shared: Option<&Path>,
    ) -> anyhow::Result<(Self, Survey, Diagnostics)> {
        let builder = target.builder()?.study(study);
        let prepared = console::with_progress("generating", || builder.prepare())?;
        let (cache, folder) = (Cache::open(prepared.cache())?, files::temporary_folder()?);
        let package =
            prepared.write_program(cache.dir(), None, module, &[("requests", include_str!("../requests.rs"))])?;
        let program = cache.build_program(&package)?;

        let mut command = Command::new(&program);
        if let Some(weights) = prepared.weights() {
            let file = folder.path().join("weights");
            fs::write(&file, weights).context("cannot write a temporary file")?;
            command.arg(file);
        }
        command.envs(shared.map(|folder| (measure::SHARED, folder))).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot start `{}`", program.display()))?;
        let answers = BufReader::new(child.stdout.take().context("the program has no output")?);
        Ok((
            Self { child, answers, program, inputs: prepared.inputs().clone(), _kept: (folder, cache) },
            prepared.survey(),
            prepared.warnings(),
        ))
    }

    /// The answer, or the program's reason for having none.
    fn try_ask(&mut self, request: fmt::Arguments<'_>) -> anyhow::Result<Result<String, String>> {
        // A program that has ended is noticed when its answer is missing.
        let _ = self.child.stdin.as_mut().map(|input| input.write_all(format!("{request}\n").as_bytes()));
        for line in (&mut self.answers).split(b'\n').map_while(Result::ok) {
            if let Some(answer) = String::from_utf8_lossy(&line).strip_prefix(measure::ANSWER) {
                return Ok(answer.strip_prefix(measure::FAILED).map_or(Ok(answer.into()), |cause| Err(cause.into())));
            }
        }
        bail!("the kernels' program failed ({})", self.child.wait()?)
    }

    /// The words of the answer to one of the server's requests.
    pub fn list<T: FromStr>(&mut self, verb: &str, rest: &str) -> anyhow::Result<Vec<T>> {
        let answer = self.try_ask(format_args!("{verb} {rest}"))?.map_err(|cause| anyhow!(cause))?;
        answer
            .split_whitespace()
            .map(|word| word.parse().map_err(|_| anyhow!("the program answered `{answer}`")))
            .collect()
    }

    pub fn number(&mut self, verb: &str, rest: &str) -> anyhow::Result<f64> {
        self.list(verb, rest)?.pop().context("the program gave no number")
    }

    /// The answers to a request for the gear and for the fallback, asked in so many turns.
    pub fn against_fallback(&mut self, verb: &str, turns: usize) -> anyhow::Result<Vec<turns::Times>> {
        turns::race_whole(2, turns, |lane| self.number(verb, [GEAR, FALLBACK][lane]))
    }

    pub fn machine(&mut self) -> anyhow::Result<Machine> {
        let [isa, threads]: [String; 2] =
            self.list("machine", "")?.try_into().map_err(|_| anyhow!("the program named no machine"))?;
        Ok(Machine { processor: processor(), isa, threads: threads.parse()? })
    }

    /// Makes up inputs for a case, and returns their shapes. If it cannot, it warns and returns `None`.
    pub fn load(&mut self, trial: Trial<'_>, sizes: &[(String, usize)]) -> anyhow::Result<Option<String>> {
        let Trial { index, subject, case } = trial;
        let size = |(name, size): &(String, usize)| {
            Some(format!(" {}={size}", subject.symbols.iter().position(|own| own == name)?))
        };
        let (gear, sizes) =
            (case.gear.map_or("-".into(), |gear| gear.to_string()), sizes.iter().filter_map(size).collect::<String>());
        let answer = self.try_ask(format_args!("load {index} {gear} {}{sizes}", case.dtype))?;
        Ok(answer.inspect_err(|cause| console::say(format_args!("warning: {trial} is left out: {cause}"))).ok())
    }

    /// Whether a lane's results are within the error bound of the reference; with `exactly`, whether they are the same.
    pub fn is_right(&mut self, lane: &str, exactly: bool) -> anyhow::Result<bool> {
        Ok(self.number("error", lane)? <= if exactly { 0.0 } else { 1.0 })
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

impl<'a> Trial<'a> {
    pub fn all(survey: &'a Survey) -> impl Iterator<Item = Self> {
        survey
            .subjects
            .iter()
            .enumerate()
            .flat_map(|(index, subject)| subject.cases.iter().map(move |case| Self { index, subject, case }))
    }
}

impl fmt::Display for Trial<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({}, {})",
            self.subject.name.escape_debug(),
            self.case.title.replace('\n', "\\n"),
            self.case.dtype
        )
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {}, {} thread{}",
            self.processor,
            self.isa,
            self.threads,
            if self.threads == 1 { "" } else { "s" }
        )
    }
}

/// A virtual machine's brand may name no model, so the numbers are added.
fn processor() -> String {
    #[cfg(target_arch = "x86_64")]
    if let (cpu, Some(brand)) = (raw_cpuid::CpuId::new(), raw_cpuid::CpuId::new().get_processor_brand_string())
        && let Some(info) = cpu.get_feature_info()
    {
        return format!("{} (family {}, model {})", brand.as_str().trim(), info.family_id(), info.model_id());
    }
    let described = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let part = described.lines().find_map(|line| line.strip_prefix("CPU part")?.rsplit(' ').next());
    format!("{}{}", std::env::consts::ARCH, part.map(|part| format!(" (part {part})")).unwrap_or_default())
}

/// As `812 µs`.
pub fn duration(seconds: f64) -> String {
    let (scale, unit) =
        [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")].into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-9, "ns"));
    let value = seconds / scale;
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}
