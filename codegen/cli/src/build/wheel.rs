//! A built library as a Python wheel: a package of its module, the shared library and the weights.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use base64::Engine;
use object::{Object, ObjectSection};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::platform::Platform;

/// The glibc that a wheel is linked against if zig is at hand, as 2 and this.
pub const GLIBC: u32 = 28;

pub fn version(text: &str) -> Result<String, &'static str> {
    let numbers: Result<Vec<u64>, _> = text.split('.').map(str::parse).collect();
    let numbers = numbers.map_err(|_| "it must be numbers with dots between them, as in 1.2.0")?;
    Ok(numbers.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
}

pub struct Wheel {
    /// Each file, and its name in the package.
    files: Vec<(PathBuf, String)>,
    package: String,
    version: String,
    tag: String,
    /// What it needs of glibc, as 2 and this.
    pub glibc: Option<u32>,
}

impl Wheel {
    /// Of a folder that `build` has written.
    pub fn of(dir: &Path, platform: &Platform, version: String, has_mpi: bool) -> anyhow::Result<Self> {
        let (mut files, mut package) = (Vec::new(), String::new());
        for entry in fs::read_dir(dir)? {
            let (path, name) = entry.map(|it| (it.path(), it.file_name().to_string_lossy().into_owned()))?;
            if let Some(stem) = name.strip_suffix(".py") {
                package = stem.into();
                files.push((path, "__init__.py".into()));
            } else if name == platform.shared || name.ends_with(".weights") {
                files.push((path, name));
            }
        }
        files.sort();
        let (triple, glibc) = (platform.triple(), glibc(&fs::read(dir.join(&platform.shared))?));
        let tag = match (triple.split_once('-').unwrap_or_default(), glibc) {
            // No manylinux has MPI.
            ((cpu @ ("x86_64" | "aarch64"), "unknown-linux-gnu"), _) if has_mpi => format!("linux_{cpu}"),
            ((cpu @ ("x86_64" | "aarch64"), "unknown-linux-gnu"), Some(it)) => {
                format!("manylinux_2_{}_{cpu}", it.max(GLIBC))
            }
            (("x86_64", "apple-darwin"), _) => "macosx_10_12_x86_64".into(),
            (("aarch64", "apple-darwin"), _) => "macosx_11_0_arm64".into(),
            (("x86_64", "pc-windows-msvc" | "pc-windows-gnu"), _) => "win_amd64".into(),
            (("aarch64", "pc-windows-msvc"), _) => "win_arm64".into(),
            _ => bail!("there is no tag for a wheel of `{triple}`"),
        };
        Ok(Self { files, package, version, tag: format!("py3-none-{tag}"), glibc })
    }

    /// A distribution's name is in lower case, and has single underscores between its words.
    fn stem(&self) -> (String, String) {
        let name = self.package.split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase();
        (format!("{name}-{}", self.version), name)
    }

    pub fn file(&self) -> String {
        format!("{}-{}.whl", self.stem().0, self.tag)
    }

    pub fn write(&self, file: impl Write + Seek) -> anyhow::Result<()> {
        let (Self { package, version, tag, .. }, (stem, name)) = (self, self.stem());
        let mut archive = Archive { zip: ZipWriter::new(file), record: String::new() };
        for (path, name) in &self.files {
            archive.add(&format!("{package}/{name}"), File::open(path)?, path.metadata()?.len())?;
        }
        let needs = "Requires-Python: >=3.10\nRequires-Dist: numpy";
        for (path, text) in [
            (format!("{package}/py.typed"), String::new()),
            (
                format!("{stem}.dist-info/METADATA"),
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}\n"),
            ),
            (
                format!("{stem}.dist-info/WHEEL"),
                format!("Wheel-Version: 1.0\nGenerator: gearsmith\nRoot-Is-Purelib: false\nTag: {tag}\n"),
            ),
        ] {
            archive.add(&path, text.as_bytes(), 0)?;
        }
        let record = format!("{}{stem}.dist-info/RECORD,,\n", archive.record);
        archive.add(&format!("{stem}.dist-info/RECORD"), record.as_bytes(), 0)?;
        Ok(archive.zip.finish().map(drop)?)
    }
}

struct Archive<W: Write + Seek> {
    zip: ZipWriter<W>,
    /// A line with the digest and the size of each file so far.
    record: String,
}

impl<W: Write + Seek> Archive<W> {
    fn add(&mut self, path: &str, mut content: impl Read, bytes: u64) -> anyhow::Result<()> {
        // Weights hardly shrink.
        let method = if path.ends_with(".weights") { CompressionMethod::Stored } else { CompressionMethod::Deflated };
        let options = SimpleFileOptions::default().compression_method(method).large_file(bytes >= 1 << 31);
        self.zip.start_file(path, options.unix_permissions(0o644))?;
        let (mut digest, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 1 << 16]);
        while let count @ 1.. = content.read(&mut buffer)? {
            self.zip.write_all(&buffer[..count])?;
            digest.update(&buffer[..count]);
            size += count;
        }
        let digest = base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(digest.finalize());
        self.record += &format!("{path},sha256={digest},{size}\n");
        Ok(())
    }
}

/// The newest version of glibc whose symbols a library names.
fn glibc(library: &[u8]) -> Option<u32> {
    let names = object::File::parse(library).ok()?.section_by_name(".dynstr")?.data().ok()?;
    let versions =
        names.split(|&byte| byte == 0).filter_map(|name| str::from_utf8(name.strip_prefix(b"GLIBC_2.")?).ok());
    versions.filter_map(|version| version.split('.').next()?.parse().ok()).max()
}
