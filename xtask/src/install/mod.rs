//! Installs Gearsmith as a user would, away from this checkout, and uses what was installed.

mod source;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX, EXE_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use gearsmith_test_onnx::{Array, Model};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::{LIBRARIES, cargo, run, target_dir};
use source::{COMMAND, Route, Source};

/// A crate that uses `#[kernel]`, `include_spec!` and a build script, and asserts their results.
const USER: [(&str, &str); 4] = [
    ("build.rs", include_str!("user/build.rs")),
    ("src/main.rs", include_str!("user/main.rs")),
    ("included.toml", include_str!("user/included.toml")),
    ("built.toml", include_str!("user/built.toml")),
];

const MODEL: &str = "input x f32 2 3; weight w 3 4; h = MatMul x w; y = Relu h; output y f32";

#[derive(clap::Args)]
pub struct Install {
    /// Where to install from
    route: Route,
}

/// A folder outside every workspace, in which commands share what the tests have compiled.
struct Trial {
    dir: PathBuf,
    target: PathBuf,
}

impl Install {
    pub fn run(self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (trial, source) = (Trial { dir: folder.path().into(), target: target_dir()? }, Source::new(self.route)?);
        trial.install_command(&source).context("the command does not install")?;
        trial.run_crate(&source).context("a fresh crate does not work")?;
        source.remove()?;
        trial.build_model().context("the installed command does not build a model")?;
        println!("The command installs and builds a model, and a fresh crate works.");
        Ok(())
    }
}

impl Trial {
    fn install_command(&self, source: &Source) -> Result<()> {
        let mut install = self.cargo("install --debug --root . --config profile.dev.package.gearsmith.opt-level=0");
        // The workspace's target folder has the dependencies. But Cargo would also take Gearsmith's own crates from there,
        // however stale, since it never checks the files of a git checkout. A setting that is new each time prevents that.
        let units = SystemTime::UNIX_EPOCH.elapsed()?.as_secs() % (1 << 30) + 1;
        let own = LIBRARIES.into_iter().chain([COMMAND]);
        install.args(own.map(|package| format!("--config=profile.dev.package.{package}.codegen-units={units}")));
        run(install.args(source.install_arguments()).env("CARGO_TARGET_DIR", &self.target))
    }

    fn run_crate(&self, source: &Source) -> Result<()> {
        let manifest = format!("[package]\nname = 'user'\nedition = '2024'\n\n[workspace]\n{}", source.dependencies());
        fs::create_dir_all(self.dir.join("user/src"))?;
        for (path, text) in USER.into_iter().chain([("Cargo.toml", &*manifest)]) {
            fs::write(self.dir.join("user").join(path), text)?;
        }
        run(&mut self.cargo("run --manifest-path user/Cargo.toml"))
    }

    fn build_model(&self) -> Result<()> {
        let (model, x) = (Model::parse(MODEL), Array::from_fn(&[2, 3], |at| at[1] as f64 - 2.0 * at[0] as f64));
        fs::write(self.dir.join("tiny.onnx"), model.encode())?;
        run(&mut self.gearsmith("build --model tiny.onnx --out lib"))?;
        for file in ["tiny.h", "tiny.py", "tiny.weights", &format!("{DLL_PREFIX}tiny{DLL_SUFFIX}")] {
            ensure!(self.dir.join("lib").join(file).is_file(), "`{file}` is missing");
        }

        write_tensor(&self.dir.join("x.safetensors"), &x)?;
        run(&mut self.gearsmith("run --model tiny.onnx --input x=x.safetensors --out out"))?;
        let (file, expected) = (fs::read(self.dir.join("out/y.npy"))?, &model.evaluate(&[x])["y"].values);
        // The header ends with the file's first newline.
        let data = file.splitn(2, |&byte| byte == b'\n').nth(1).context("`y.npy` has no header")?;
        let y: Vec<f32> = data.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect();
        let is_close = y.iter().zip(expected).all(|(&y, expected)| (f64::from(y) - expected).abs() < 1e-5);
        ensure!(is_close && y.len() == expected.len(), "it gives {y:?}, not {expected:?}");
        Ok(())
    }

    fn cargo(&self, line: &str) -> Command {
        self.prepared(cargo(), line)
    }

    fn gearsmith(&self, line: &str) -> Command {
        self.prepared(Command::new(self.dir.join(format!("bin/gearsmith{EXE_SUFFIX}"))), line)
    }

    /// The folders and the settings are those of the tests in `codegen/cli/tests/drivers`.
    fn prepared(&self, mut command: Command, line: &str) -> Command {
        let kept = self.target.join("tmp");
        command.args(line.split(' ')).current_dir(&self.dir);
        command.env("CARGO_TARGET_DIR", kept.join("projects")).env("GEARSMITH_CACHE", kept.join("cache"));
        command.env("CARGO_INCREMENTAL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        command.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1").env("CARGO_PROFILE_RELEASE_LTO", "off");
        command
    }
}

fn write_tensor(path: &Path, array: &Array) -> Result<()> {
    let bytes: Vec<u8> = array.values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect();
    let view = TensorView::new(Dtype::F32, array.shape.clone(), &bytes)?;
    Ok(fs::write(path, safetensors::serialize([("x", view)], None)?)?)
}
