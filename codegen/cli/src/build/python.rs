//! `gearsmith compile`, which is behind Python's `gearsmith.compile`: a spec's library in the cache, found again
//! without reading the model. It answers with a line of JSON for each thing that happens.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, io};

use anyhow::Context;
use clap::Args;
use gearsmith_codegen::{Builder, CacheMode, CacheOptions, Diagnostics};

use super::platform::{self, Platform};
use crate::cache::{Cache, digest};
use crate::{console, sources};

/// The name of every library, so that its module has a known file.
const NAME: &str = "model";
/// In a request's folder: the files that its last build depended on. In a build's: that it is whole.
const FILES: &str = "files.json";

#[derive(Args)]
#[command(hide = true)]
pub struct Compile {
    /// The stem of the model's file, after which its bank is named
    name: String,
    /// The text of the spec, with paths from the current folder
    spec: String,
}

impl Compile {
    pub fn run(self) -> anyhow::Result<()> {
        let cache = Cache::open(CacheOptions { dir: None, mode: CacheMode::Enable });
        match cache.and_then(|cache| Ok((self.build(&cache)?, cache))) {
            Ok((dir, _cache)) => {
                answer("module", &dir.join(format!("{NAME}.py")).to_string_lossy())?;
                // The caller closes this when it has loaded the library. Until then nothing trims the cache.
                Ok(io::copy(&mut io::stdin(), &mut io::sink()).map(drop)?)
            }
            Err(error) => {
                let text = error.downcast_ref().map_or(format!("{error:#}"), |it: &Diagnostics| it.render(false));
                answer("error", text.trim_end()).and(Err(error))
            }
        }
    }

    /// Returns the library's folder.
    fn build(&self, cache: &Cache) -> anyhow::Result<PathBuf> {
        let (start, here) = (SystemTime::now(), env::current_dir().context("cannot find the current folder")?);
        let settings = (platform::compiler_settings(), env::var_os("TUNE_BANK_PATH"), stamp(&env::current_exe()?));
        let request = digest((&self.name, &self.spec, here, settings));
        let (record, stamps) =
            (cache.model(request), |files: &[PathBuf]| Vec::from_iter(files.iter().map(|it| stamp(it))));
        let files = fs::read(record.join(FILES)).ok().and_then(|text| serde_json::from_slice::<Vec<_>>(&text).ok());
        if let Some(dir) =
            files.map(|it| cache.model(digest((request, stamps(&it))))).filter(|it| it.join(FILES).exists())
        {
            return Ok(dir);
        }

        answer("stage", "reading the model")?;
        let builder =
            Builder::for_text(format!("{}.toml", self.name), self.spec.clone()).embedded_sources(sources::embedded);
        let prepared = builder.prepare()?;
        let (options, files) = (prepared.cache(), prepared.depends_on());
        let (stamps, may_reuse) = (stamps(&files), options.mode == CacheMode::Enable);
        answer("warnings", prepared.warnings().render(false).trim_end())?;
        let (native, builds) = (prepared.native(Some(NAME), false)?, Cache::open(options)?);

        answer("stage", "compiling")?;
        let package = native.write_package(builds.dir(), false)?;
        let platform = Platform::find(None, NAME, &package.dir)?;
        let mut built = builds.build(&package, &platform.job())?;
        built.retain(|file| file.ends_with(&platform.shared));

        answer("stage", "storing the weights")?;
        // A file that has changed since the start may have been read as it was before.
        let is_sure = may_reuse && package.self_contained && stamps.iter().flatten().all(|stamp| stamp.changed < start);
        let dir = cache.model(if is_sure { digest((request, stamps)) } else { digest((request, start)) });
        native.install(&dir, &built, &platform.shared)?;
        let text = serde_json::to_vec(&files)?;
        [&dir, &record]
            .iter()
            .try_for_each(|it| fs::write(it.join(FILES), &text))
            .context("cannot write to the cache")?;
        Ok(dir)
    }
}

/// What differs whenever a file's bytes do.
#[derive(Hash)]
struct Stamp {
    bytes: u64,
    changed: SystemTime,
    file: PathBuf,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok()?;
    // No program can set back the time of an inode's last change.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        SystemTime::UNIX_EPOCH
            + std::time::Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32)
    };
    #[cfg(not(unix))]
    let changed = metadata.modified().ok()?;
    Some(Stamp { bytes: metadata.len(), changed, file: path.canonicalize().ok()? })
}

fn answer(key: &str, text: &str) -> anyhow::Result<()> {
    console::print(serde_json::json!({ key: text }))
}
