//! Which spec or model the files of one name in a folder were made from, so that another of that name leaves them alone.
//!
//! The record is a file of its own, since generated text has no path in it.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{relative, resolve, shown};
use super::inputs::is_same_file;
use crate::diagnostics::Diagnostics;
use crate::source::Place;

pub(super) struct Claim {
    name: String,
    source: PathBuf,
    /// Whether the user has asked to replace what another source made.
    replaces: bool,
}

impl Claim {
    pub fn new(name: &str, source: &Path, replaces: bool) -> Self {
        // A link that is pointed at a retrained model is still the same source.
        let folder = resolve(source.parent().unwrap_or(Path::new("")));
        Self { name: name.into(), source: folder.join(source.file_name().unwrap_or_default()), replaces }
    }

    /// The record's name in the folder.
    pub fn file(&self) -> String {
        format!(".{}.source", self.name)
    }

    /// The record's last line. It is relative, so that a project can move as a whole.
    pub fn text(&self, dir: &Path) -> String {
        format!("{}\n", relative(&self.source, &resolve(dir)))
    }

    /// Decides whether files in `dir` may change. Where their source is gone, as after a move, they may, with a warning.
    pub fn check(&self, dir: &Path, warnings: &mut Diagnostics) -> Result<(), Diagnostics> {
        let record = fs::read_to_string(dir.join(self.file())).unwrap_or_default().replace("\r\n", "\n");
        let Some((_, written)) = record.split_once('\n') else { return Ok(()) };
        let earlier = resolve(&dir.join(written.trim_end_matches('\n')));
        if self.replaces || written == self.text(dir) || is_same_file(&earlier, &self.source) {
            return Ok(());
        }
        let made = format!("`{}` in `{}` was made from `{}`", self.name, dir.display(), shown(&earlier));
        if !earlier.exists() {
            warnings.warning(&Place::Nowhere, format!("{made}, which is gone, and is replaced"));
            return Ok(());
        }
        Err(Diagnostics::of(format!("{made}, not from `{}`", shown(&self.source)))
            .help("choose another name or another folder; nothing has been written")
            .help(format!("or replace it: pass `--replace`, or delete `{}`", dir.join(self.file()).display())))
    }
}
