//! Moves symbols and debug information out of the executables, for any target.

use super::{Part, Workshop};
use crate::{Code, Error, Result, base::names::RelativePath, outside::process};
use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

/// Strips the executable at `path` in [`Part::Artifact`], and writes `<path>.debug` below `symbols`.
/// `output` is where cargo put it.
pub(super) fn strip(shop: &Workshop, path: &RelativePath, output: &Path, target: &str, symbols: &Path) -> Result<()> {
    let keep = |mut content: std::fs::File, ending: &str| -> Result<()> {
        let kept = symbols.join(format!("{path}.{ending}"));
        fs_err::create_dir_all(kept.parent().unwrap_or(symbols))?;
        Ok(io::copy(&mut content, &mut fs_err::File::create(kept)?).map(drop)?)
    };
    let seen = shop.place.seen(Part::Artifact).join(path);
    let debug = shop.place.seen(Part::Symbols).join("debug");
    if target.contains("apple") {
        // Mach-O has no form that holds only the symbols, so the whole file is kept.
        objcopy(shop, &[], &[&seen, &debug])?;
        objcopy(shop, &["--strip-all"], &[&seen])?;
    } else {
        objcopy(shop, &["--only-keep-debug"], &[&seen, &debug])?;
        objcopy(shop, &["--strip-debug", "--strip-unneeded"], &[&seen])?;
    }
    keep(fs_err::File::open(shop.place.real(Part::Symbols).join("debug"))?.into(), "debug")?;
    packed_debug_files(shop, output).into_iter().try_for_each(|(ending, packed)| keep(packed, ending))
}

/// What cargo puts beside an executable under `split-debuginfo = "packed"`.
fn packed_debug_files(shop: &Workshop, output: &Path) -> Vec<(&'static str, std::fs::File)> {
    let folder = output.with_added_extension("dSYM").join("Contents/Resources/DWARF");
    let below = folder.strip_prefix(shop.place.seen_target()).unwrap_or(&folder);
    let in_bundle = std::fs::read_dir(shop.place.real_target().join(below)).into_iter().flatten().flatten();
    let candidates = in_bundle.take(1).map(|entry| ("dwarf", folder.join(entry.file_name())));
    let candidates = candidates.chain([("dwp", output.with_added_extension("dwp"))]);
    candidates.filter_map(|(ending, path)| Some((ending, shop.place.open_output(&path).ok()?))).collect()
}

/// It reads files that upstream's code shaped, so it runs in the sandbox too.
fn objcopy(shop: &Workshop, options: &[&str], files: &[&Path]) -> Result<()> {
    let mut command = Command::new(objcopy_program(shop)?);
    shop.set_variables(&mut command)?;
    // Some toolchains do not tell it where their LLVM is.
    let libraries = if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
    command.env(libraries, shop.toolchain.sysroot.join("lib")).args(options).args(files);
    let reach = shop.reach(&[], &[Part::Artifact, Part::Symbols, Part::Temporary]);
    let (status, said) = shop.request.sandbox.run(&command, &reach)?;
    if status.success() {
        Ok(())
    } else {
        Err(process::failure(Code::ToolFailed, "stripping", &said).with_hint(WITHOUT))
    }
}

/// The toolchain's own comes first: it reads every target's files, and the manifest records its version.
fn objcopy_program(shop: &Workshop) -> Result<PathBuf> {
    let own = shop.toolchain.sysroot.join("lib/rustlib").join(shop.toolchain.field("host")).join("bin/rust-objcopy");
    let of_target = shop.request.target.map(|target| format!("{}-objcopy", target.replace("-unknown", "")));
    let others = ["llvm-objcopy".to_owned()].into_iter().chain(of_target).chain(["objcopy".to_owned()]);
    let mut programs = [own].into_iter().chain(others.filter_map(|name| which::which(name).ok()));
    let missing = || {
        Error::new(Code::ToolMissing, "stripping needs Rust's own objcopy, or llvm-objcopy on PATH").with_hint(WITHOUT)
    };
    programs.find(|program| program.exists()).ok_or_else(missing)
}

const WITHOUT: &str = "To build without stripping, set `strip = false` under [build] in the pin.";
