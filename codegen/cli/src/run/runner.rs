//! The program that `gearsmith run` builds around a spec's code.
//!
//! This file is compiled twice: into that program, and into the command, which shares [`Exchange`] with it. It may
//! depend on `gearsmith` alone.

use std::error::Error;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use gearsmith::{DType, Device, Entry, Input, Session, Tensor, Weights};

pub const INPUT: &str = "input";
pub const OUTPUT: &str = "output";

/// The library's weights file, if it has one to load.
pub const WEIGHTS: &str = "weights";

/// The file that names the gear, or the error.
pub const OUTCOME: &str = "outcome";

/// The program's tasks: to write the outputs and name the gear, to give the seconds of a call, or to look for an overflow.
pub const RUN: &str = "run";
pub const TIME: &str = "time";
pub const INSPECT: &str = "inspect";

type Fallible<T> = Result<T, Box<dyn Error>>;

/// The folder through which tensors pass. Each is a file of bytes, and a file with lines for dtype, shape and name.
pub struct Exchange<'a>(pub &'a Path);

impl Exchange<'_> {
    pub fn put(&self, side: &str, number: usize, name: &str, tensor: &Tensor) -> io::Result<()> {
        let (head, data) = self.files(side, number);
        let shape: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
        fs::write(head, format!("{}\n{}\n{name}", tensor.dtype(), shape.join(" ")))?;
        fs::write(data, tensor.as_bytes().map_err(io::Error::other)?)
    }

    /// All the tensors of one side, with their names.
    pub fn take(&self, side: &str) -> io::Result<Vec<(String, Tensor)>> {
        let present = (0..).map(|number| self.files(side, number)).take_while(|(head, _)| head.exists());
        let read = |(head, data)| {
            let (name, mut tensor) = described(&fs::read_to_string(head)?).ok_or(io::ErrorKind::OutOfMemory)?;
            fs::File::open(data)?.read_exact(tensor.as_bytes_mut().map_err(io::Error::other)?)?;
            Ok((name, tensor))
        };
        present.map(read).collect()
    }

    fn files(&self, side: &str, number: usize) -> (PathBuf, PathBuf) {
        (self.0.join(format!("{side}-{number}.head")), self.0.join(format!("{side}-{number}.data")))
    }
}

fn described(head: &str) -> Option<(String, Tensor)> {
    let mut lines = head.splitn(3, '\n');
    let dtype = DType::from_name(lines.next()?)?;
    let shape: Vec<usize> = lines.next()?.split_whitespace().map(|dim| dim.parse().ok()).collect::<Option<_>>()?;
    Some((lines.next()?.into(), Tensor::zeros(dtype, shape).ok()?))
}

/// The program's `main`. Its arguments are the folder, the task, the device, the entry's name or nothing, and attributes as `NAME=VALUE`.
#[allow(dead_code, reason = "the command only passes this on as text")]
pub fn serve(entries: &[&'static Entry]) -> ExitCode {
    let folder = PathBuf::from(env::args_os().nth(1).unwrap_or_default());
    let mut arguments = env::args_os().skip(2).map(|argument| argument.to_string_lossy().into_owned());
    let [task, device, name] = [(); 3].map(|()| arguments.next().unwrap_or_default());
    let result = choose(entries, &name).and_then(|entry| {
        call(entries, entry, (&task, device.parse()?), &Exchange(&folder), &arguments.collect::<Vec<_>>())
    });
    let (outcome, status) = match result {
        Ok(outcome) => (outcome, ExitCode::SUCCESS),
        Err(error) => (error.to_string(), ExitCode::FAILURE),
    };
    fs::write(folder.join(OUTCOME), outcome).map_or(ExitCode::FAILURE, |()| status)
}

fn choose(entries: &[&'static Entry], name: &str) -> Fallible<&'static Entry> {
    let names = || listed(entries.iter().map(|entry| entry.name()));
    match (entries, name) {
        ([only], "") => Ok(only),
        _ => Ok(entries
            .iter()
            .find(|entry| entry.name() == name)
            .ok_or(format!("choose an entry with `--op`; the spec has {}", names()))?),
    }
}

fn call(
    entries: &[&'static Entry],
    entry: &'static Entry,
    (task, device): (&str, Device),
    exchange: &Exchange<'_>,
    assignments: &[String],
) -> Fallible<String> {
    let (weights, given): (Vec<_>, Vec<_>) = exchange.take(INPUT)?.into_iter().partition(|(name, _)| {
        entry.weights().any(|weight| weight == name)
            || (entry.stores(name) && entry.inputs().all(|input| input != name))
    });
    let inputs = entry.arrange("input", entry.inputs(), given.iter().map(|(name, tensor)| (&**name, tensor)))?;
    let attributes = entry.parse_attributes(assignments.iter().filter_map(|text| text.split_once('=')))?;
    let specs: Vec<_> = inputs.iter().map(|input| input.map(Tensor::spec)).collect();
    let weights: Vec<_> = weights.iter().map(|(name, tensor)| (&**name, tensor.view())).collect();
    let mut session = Session::builder().device(device).build()?.with_weights(&Weights::pack(entry, &weights)?);
    if let Some(file) = Some(exchange.0.join(WEIGHTS)).filter(|file| file.exists()) {
        session = session.with_weights(&Weights::open(entries, file)?);
    }
    let put = |outputs: &[Tensor]| -> Fallible<()> {
        let mut named = entry.outputs().zip(outputs).enumerate();
        named.try_for_each(|(number, (name, tensor))| {
            Ok(exchange.put(OUTPUT, number, name, &tensor.to(Device::Cpu)?)?)
        })
    };
    if entry.has_state() {
        let mut views: Vec<Input<'_>> = inputs.iter().map(|input| input.map(Tensor::view).into()).collect();
        let mut run =
            |then: &dyn Fn(&[Tensor]) -> Fallible<()>| then(entry.state(&session, usize::MAX)?.run(&mut views[..])?);
        return match task {
            TIME => Ok(time(|| run(&|_| Ok(())))?.to_string()),
            INSPECT => Ok("the nodes of an entry with a state are not inspected".into()),
            _ => run(&put).map(|()| format!("{}: from a new state, on {device}", entry.name())),
        };
    }
    let plan = entry.plan(&session, &specs, &attributes)?;

    // A binding moves the inputs to the device, and is a way in that `enable_cuda_graph` allows.
    let mut binding =
        plan.bind(inputs.iter().flatten().map(|input| input.to(device)).collect::<Result<Vec<_>, _>>()?)?;
    let key = binding.replay()?;
    match task {
        TIME => return Ok(time(|| Ok(binding.replay().map(drop)?))?.to_string()),
        INSPECT => {
            let overflow = binding
                .find_overflow()?
                .map(|(node, value)| format!("the first node that overflows is `{node}`: it gives {value}"));
            return Ok(overflow.unwrap_or("no node overflows".into()));
        }
        _ => {}
    }
    put(binding.outputs())?;

    let gear = match key.gear().and_then(|number| Some((number, entry.gears().nth(number - 1)?))) {
        Some((number, dims)) if dims.is_empty() => format!("gear {number}"),
        Some((number, dims)) => format!("gear {number} ({dims})"),
        None => "fallback (no gear matches)".into(),
    };
    let threads = if session.threads() == 1 { "1 thread".into() } else { format!("{} threads", session.threads()) };
    let place = if device == Device::Cpu { format!("{}, {threads}", session.isa()) } else { device.to_string() };
    Ok(format!("{}: {gear}, key {key}, {place}", entry.name()))
}

/// The median seconds of a call, over a fifth of a second.
fn time(mut call: impl FnMut() -> Fallible<()>) -> Fallible<f64> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || start.elapsed() < Duration::from_millis(200) {
        let before = Instant::now();
        call()?;
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64())
}

/// As "`a`, `b`".
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
