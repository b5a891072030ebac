//! The flags of Ascend's `atc` and of MindSpore Lite's converter, so that their command lines can be pasted.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use gearsmith_codegen::ascend::{self, Arguments, Flag};
use gearsmith_core::limits;

#[derive(Args)]
pub struct AscendFlags {
    /// A config file of MindSpore Lite's converter. Flags override it
    #[arg(long, value_name = "FILE", aliases = ["configFile", "config_file", "config-file"])]
    pub config: Option<PathBuf>,

    /// An ONNX model, in place of a spec
    #[arg(long, value_name = "FILE", alias = "modelFile")]
    pub model: Option<PathBuf>,

    /// Refuse whatever Ascend's tools would refuse
    #[arg(long)]
    pub strict: bool,

    #[command(flatten)]
    settings: Settings,
}

/// What a pasted command says of its result, for a command that writes none.
#[derive(Args)]
pub struct Unused {
    #[arg(long = "output", value_name = "PATH", aliases = ["out", "outputFile"], hide = true)]
    _output: Option<PathBuf>,

    #[arg(long = "name", value_name = "NAME", hide = true)]
    _name: Option<String>,

    #[command(flatten)]
    _chip: Chip,
}

/// MindSpore Lite's `--device`. It is no option, since `run` has one of its own.
#[derive(Args)]
pub struct Chip {
    #[arg(long = "device", hide = true, ignore_case = true, value_name = "CHIP", value_parser = ["Ascend", "Ascend310", "Ascend310P"])]
    _device: Option<String>,
}

impl AscendFlags {
    /// The ids of the arguments that can describe shapes, for a command that requires one.
    pub fn shape_ids() -> impl Iterator<Item = &'static str> {
        ascend::flags().filter(|flag| flag.describes_shapes).map(|flag| flag.names[0]).chain(["config"])
    }

    /// Whether a key names an option.
    pub fn is_known(key: &str) -> bool {
        ascend::flags().any(|flag| {
            !flag.describes_shapes && flag.names.iter().any(|name| name.eq_ignore_ascii_case(&key.replace('-', "_")))
        })
    }

    /// Removes a flag, and returns its last value.
    pub fn take(&mut self, key: &str) -> Option<String> {
        self.settings.0.extract_if(.., |(own, _)| own == key).last().map(|(_, value)| value)
    }

    /// Reads the config file, if there is one.
    pub fn load(&self) -> anyhow::Result<Arguments> {
        let load = |path: &Path| read_source(path).map(|bytes| (path.display().to_string(), bytes));
        let config = self.config.as_deref().map(load).transpose()?;
        Ok(Arguments { config, flags: self.settings.0.clone(), changes: Vec::new(), strict: self.strict })
    }
}

/// Stops one byte past the limit, which is enough for the generator to refuse the file.
pub fn read_source(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limits::SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read `{}`", path.display())).map(|_| bytes)
}

/// The keys of the option table that were given as flags, with their values.
struct Settings(Vec<(String, String)>);

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        command.args(ascend::flags().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = Self(Vec::new());
        settings.update_from_arg_matches(matches)?;
        Ok(settings)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for key in ascend::flags().map(|flag| flag.names[0]) {
            let values = matches.get_many::<String>(key).into_iter().flatten();
            self.0.extend(values.map(|value| (key.into(), value.clone())));
        }
        Ok(())
    }
}

fn argument(Flag { names, help, describes_shapes }: Flag) -> Arg {
    let hyphenated = names.iter().filter(|name| name.contains('_')).map(|name| name.replace('_', "-"));
    Arg::new(names[0])
        .long(names[0])
        .aliases(&names[1..])
        .aliases(hyphenated)
        .value_name("VALUE")
        .action(ArgAction::Append)
        .allow_negative_numbers(true)
        // A nameless input can start with -1.
        .allow_hyphen_values(names[0] == "input_shape")
        .help(help)
        .help_heading("Shapes and gears")
        .hide(!describes_shapes)
}
