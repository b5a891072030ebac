//! `gearsmith cache`: shows what the cache holds, or empties it.

use std::fmt::Write;
use std::fs::TryLockError;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::contents::{self, Item};
use crate::console;

/// Show what the cache of builds holds, or empty it
#[derive(Args)]
#[command(after_help = "GEARSMITH_CACHE_LIMIT bounds the cache, as in `500MiB`. The default is 2GiB.")]
pub struct CacheCommand {
    #[arg(value_enum, default_value = "show")]
    action: Action,

    /// The cache's folder. The default is GEARSMITH_CACHE, or else `gearsmith` in your cache folder
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// List each build, the most recently used first
    Show,
    /// Remove every build
    Clear,
}

impl CacheCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let dir = self.dir.map_or_else(|| super::folder(None), Ok)?;
        match self.action {
            Action::Show => {
                let items = contents::list(&dir);
                let (total, limit) = (size(items.iter().map(|item| item.bytes).sum()), size(contents::limit()?));
                let mut text = format!("`{}` holds {total} of at most {limit}\n", dir.display());
                for Item { kind, path, bytes, used } in items {
                    let (age, name) = (age(used.elapsed().unwrap_or_default().as_secs()), path.strip_prefix(&dir)?);
                    writeln!(text, "{kind:<11} {:>10}  used {age:>7} ago  {}", size(bytes), name.display())?;
                }
                console::print(text)
            }
            Action::Clear => {
                let users = super::users(&dir).ok();
                if let Some(users) = users.as_ref().filter(|it| matches!(it.try_lock(), Err(TryLockError::WouldBlock)))
                {
                    console::say("waiting for the commands that use the cache");
                    users.lock()?;
                }
                console::print(format_args!("removed {} from `{}`", size(contents::trim(&dir, 0)?), dir.display()))
            }
        }
    }
}

fn size(bytes: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0);
    unit.map_or(format!("{bytes} B"), |(shift, unit)| format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64))
}

fn age(seconds: u64) -> String {
    let (scale, unit) =
        [(86_400, "d"), (3600, "h"), (60, "min")].into_iter().find(|it| seconds >= it.0).unwrap_or((1, "s"));
    format!("{} {unit}", seconds / scale)
}
