//! Compares the commands and their flags with the list in `api`.

use clap::{Arg, Command, CommandFactory};
use gearsmith_codegen::ascend;

/// An argument's spellings, its values and its default.
fn describe(argument: &Arg) -> String {
    let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
    let shorts = argument.get_short().map(|short| format!("-{short}"));
    let mut words: Vec<String> = shorts.into_iter().chain(longs.map(|long| format!("--{long}"))).collect();
    if argument.get_action().takes_values() {
        let choices: Vec<String> = argument.get_possible_values().iter().map(|it| it.get_name().into()).collect();
        let name = argument.get_value_names().map_or(argument.get_id().as_str(), |names| names[0].as_str());
        let value = if choices.is_empty() { name.into() } else { choices.join("|") };
        let may_be_bare = argument.get_num_args().is_some_and(|count| count.min_values() == 0);
        words.push(if may_be_bare { format!("[{value}]") } else { format!("<{value}>") });
        words.extend(argument.get_default_values().iter().map(|value| format!("(default {})", value.display())));
    }
    words.extend(argument.is_required_set().then(|| "(required)".into()));
    format!("    {}\n", words.join(" "))
}

/// The flags of the option table are listed once, since every command that has one has all.
fn listing(program: &Command) -> String {
    let table: Vec<&str> = ascend::flags().map(|flag| flag.names[0]).collect();
    let (mut text, mut options) = (String::new(), String::new());
    for command in program.get_subcommands() {
        let (shared, own): (Vec<_>, Vec<_>) =
            command.get_arguments().partition(|argument| table.contains(&argument.get_id().as_str()));
        text += &format!("gearsmith {}{}\n", command.get_name(), if shared.is_empty() { "" } else { " [OPTIONS]" });
        text.extend(own.into_iter().map(describe));
        if !shared.is_empty() {
            assert_eq!(shared.len(), table.len(), "`{}` lacks some options", command.get_name());
            options = shared.into_iter().map(describe).collect();
        }
    }
    format!("{text}\nOPTIONS\n{options}")
}

#[test]
fn the_flags_are_those_on_record() {
    let api = concat!(env!("CARGO_MANIFEST_DIR"), "/../../api");
    insta::with_settings!({ snapshot_path => api, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("cli", listing(&crate::Command::command()));
    });
}
