//! Compiles the stand-in and the kernels, and loads them into this process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, mem, thread};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::Counts;

const DEVICE: &str = include_str!("device.hpp");
const DRIVER: [&str; 7] = [
    DEVICE,
    include_str!("blocks.cpp"),
    include_str!("streams.cpp"),
    include_str!("driver.cpp"),
    include_str!("libraries.cpp"),
    include_str!("cublas.cpp"),
    include_str!("cudnn.cpp"),
];

/// A fortified `longjmp` refuses to change stacks. A search for the driver finds a loaded library of its name first.
const FOR_DRIVER: &[&str] = &["-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-Wl,-soname,libcuda.so"];
/// Nothing is fused, as with NVRTC's options; and a misaligned access stops the test, as it would stop a GPU.
/// Each library calls its own formulas, as each module on a GPU does, though those of another spec may share their names.
const FOR_KERNELS: &[&str] =
    &["-Og", "-ffp-contract=off", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-Wl,-Bsymbolic"];

pub fn load(sources: &[&str]) -> Result<(), String> {
    let version = Command::new("g++").arg("-dumpversion").output().map_err(|_| "there is no g++")?.stdout;
    if String::from_utf8_lossy(&version).trim().split('.').next().and_then(|major| major.parse().ok()) < Some(12) {
        return Err("`_Float16` needs g++ 12 or later".into());
    }
    let mut libraries = thread::scope(|scope| {
        let driver = scope.spawn(|| compile(&DRIVER.concat(), FOR_DRIVER));
        let kernels = sources.iter().map(|source| scope.spawn(|| compile(&described(source), FOR_KERNELS)));
        let threads: Vec<_> = [driver].into_iter().chain(kernels).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    // These are empty, and lead a search for a symbol to the driver.
    let driver = libraries[0].display().to_string();
    for name in ["libcublasLt.so.12", "libcudnn.so.9"] {
        libraries.push(compile("", &["-Wl,--no-as-needed", &driver, &format!("-Wl,-soname,{name}")]));
    }
    for path in libraries {
        // SAFETY: these libraries run no code on loading but for their own statics, and stay loaded.
        mem::forget(unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL) }.unwrap());
    }
    Ok(())
}

pub fn spoil_recordings(count: u32) -> Option<()> {
    // SAFETY: `streams.cpp` declares it so.
    unsafe { Library::this().get::<extern "C" fn(u32)>("stand_in_spoil_recordings").ok().map(|spoil| spoil(count)) }
}

pub fn counts() -> Option<Counts> {
    // SAFETY: `streams.cpp` declares it so.
    unsafe { Library::this().get::<extern "C" fn() -> Counts>("stand_in_counts").ok().map(|counts| counts()) }
}

/// The source, with what the driver must know of each kernel.
fn described(source: &str) -> String {
    let describe = |kernel: &str| {
        let (threads, rest) = kernel.split_once(")\n").unwrap();
        format!("DESCRIBE({}, {threads})\n", rest.split_once('(').unwrap().0)
    };
    format!("{DEVICE}{source}{}", source.split("__launch_bounds__(").skip(1).map(describe).collect::<String>())
}

/// The library is kept beside the test's executable, under a digest of what it is made of.
fn compile(source: &str, options: &[&str]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (source, options).hash(&mut hasher);
    let library = env::current_exe().unwrap().with_file_name(format!("stand_in-{:016x}.so", hasher.finish()));
    if !library.exists() {
        let folder = tempfile::tempdir_in(library.parent().unwrap()).unwrap();
        fs::write(folder.path().join("in.cpp"), source).unwrap();
        let common = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-semantic-interposition"];
        let mut command = Command::new("g++");
        let output = command.current_dir(&folder).args(common).args(options).args(["in.cpp", "-o", "out.so"]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(folder.path().join("out.so"), &library).unwrap();
    }
    library
}
