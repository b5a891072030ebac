//! What a cache holds, and how it is kept within its limit.
//!
//! A spec may put the cache in a folder that has other things, so only names that Gearsmith gives count as its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use walkdir::WalkDir;

const LIMIT: &str = "GEARSMITH_CACHE_LIMIT";
const DEFAULT_LIMIT: u64 = 2 << 30;

/// The file in an item's folder whose time is that of its last use.
const USED: &str = "used";

/// For each kind of item: its name in reports, its folder, and what stands before and after the digest in its name.
const KINDS: [(&str, &str, &str, &str); 5] = [
    ("model", "models", "", ""),
    ("library", "programs", "library_", ""),
    ("program", "programs", "program_", ""),
    ("runtime", "sources", "", ""),
    ("device code", "cuda", "", ".rs"),
];

/// A folder or a file that is kept or removed as a whole.
pub struct Item {
    pub kind: &'static str,
    pub path: PathBuf,
    pub bytes: u64,
    pub used: SystemTime,
}

/// The most bytes that a cache keeps.
pub fn limit() -> anyhow::Result<u64> {
    let text = std::env::var_os(LIMIT).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(DEFAULT_LIMIT),
        text => gearsmith_core::parse_bytes(text)
            .with_context(|| format!("{LIMIT} is `{text}`, but must be a number of bytes, KiB, MiB or GiB")),
    }
}

/// The items of a cache, the most recently used first.
pub fn list(dir: &Path) -> Vec<Item> {
    let mut items = Vec::new();
    for (kind, folder, before, after) in KINDS {
        for entry in fs::read_dir(dir.join(folder)).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let digest = name.to_str().and_then(|name| name.strip_prefix(before)?.strip_suffix(after));
            if digest.is_some_and(|digest| digest.len() == 16 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())) {
                let files =
                    WalkDir::new(&path).follow_root_links(false).into_iter().flatten().flat_map(|it| it.metadata());
                let bytes = files.filter(fs::Metadata::is_file).map(|file| file.len()).sum();
                let used = path.join(USED).metadata().or_else(|_| entry.metadata()).and_then(|it| it.modified());
                items.push(Item { kind, path, bytes, used: used.unwrap_or(SystemTime::UNIX_EPOCH) });
            }
        }
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.used));
    items
}

/// Notes that the item in this folder is used now. A cache that is read-only still serves.
pub fn touch(item: &Path) {
    let stamp = fs::create_dir_all(item).and_then(|()| File::create(item.join(USED)));
    let _ = stamp.and_then(|stamp| stamp.set_modified(SystemTime::now()));
}

/// Removes the least recently used items until the rest fit in `limit`, and returns the bytes that this frees.
pub fn trim(dir: &Path, limit: u64) -> anyhow::Result<u64> {
    let (mut items, mut freed) = (list(dir), 0);
    let total: u64 = items.iter().map(|item| item.bytes).sum();
    while let Some(Item { path, bytes, .. }) = items.pop_if(|_| total - freed > limit || limit == 0) {
        let removed: io::Result<()> = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        removed.with_context(|| format!("cannot remove `{}`", path.display()))?;
        freed += bytes;
    }
    Ok(freed)
}
