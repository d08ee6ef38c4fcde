//! Moves symbols and debug information out of the executables, for any target.

use super::{Builder, Built, Part};
use crate::{Code, Error, Result, outside::process};
use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

impl Builder<'_> {
    /// Strips the executables in [`Part::Artifact`], and writes `<path>.debug` for each below `symbols`.
    pub(crate) fn strip(&self, built: &Built, symbols: &Path) -> Result<()> {
        let keep = |mut content: std::fs::File, name: String| -> Result<()> {
            let path = symbols.join(name);
            fs_err::create_dir_all(path.parent().unwrap_or(symbols))?;
            Ok(io::copy(&mut content, &mut fs_err::File::create(path)?).map(drop)?)
        };
        for (executable, output) in self.request.pin.build.executables.iter().zip(&built.paths) {
            let path = &executable.path;
            let seen = self.place.seen(Part::Artifact).join(path);
            let debug = self.place.seen(Part::Symbols).join("debug");
            if built.target.contains("apple") {
                // Mach-O has no form that holds only the symbols, so the whole file is kept.
                self.objcopy(&[], &[&seen, &debug])?;
                self.objcopy(&["--strip-all"], &[&seen])?;
            } else {
                self.objcopy(&["--only-keep-debug"], &[&seen, &debug])?;
                self.objcopy(&["--strip-debug", "--strip-unneeded"], &[&seen])?;
            }
            keep(fs_err::File::open(self.place.real(Part::Symbols).join("debug"))?.into(), format!("{path}.debug"))?;
            for (ending, packed) in self.packed_debug_files(output) {
                keep(packed, format!("{path}.{ending}"))?;
            }
        }
        Ok(())
    }

    /// What cargo puts beside an executable under `split-debuginfo = "packed"`.
    fn packed_debug_files(&self, output: &Path) -> Vec<(&'static str, std::fs::File)> {
        let folder = output.with_added_extension("dSYM").join("Contents/Resources/DWARF");
        let below = folder.strip_prefix(self.place.seen_target()).unwrap_or(&folder);
        let in_bundle = std::fs::read_dir(self.place.real_target().join(below)).into_iter().flatten().flatten();
        let candidates = in_bundle.take(1).map(|entry| ("dwarf", folder.join(entry.file_name())));
        let candidates = candidates.chain([("dwp", output.with_added_extension("dwp"))]);
        candidates.filter_map(|(ending, path)| Some((ending, self.place.open_output(&path).ok()?))).collect()
    }

    /// It reads files that upstream's code shaped, so it runs in the sandbox too.
    fn objcopy(&self, options: &[&str], files: &[&Path]) -> Result<()> {
        let mut command = Command::new(self.objcopy_program()?);
        self.set_variables(&mut command)?;
        // Some toolchains do not tell it where their LLVM is.
        let libraries = if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
        command.env(libraries, self.toolchain.sysroot.join("lib")).args(options).args(files);
        let mut reach = self.place.reach(&[], &[Part::Artifact, Part::Symbols, Part::Temporary]);
        reach.read.extend(self.machine_folders());
        let (status, said) = self.request.sandbox.run(&command, &reach)?;
        if status.success() {
            Ok(())
        } else {
            Err(process::failure(Code::ToolFailed, "stripping", &said).with_hint(WITHOUT))
        }
    }

    /// The toolchain's own comes first: it reads every target's files, and the manifest records its version.
    fn objcopy_program(&self) -> Result<PathBuf> {
        let own =
            self.toolchain.sysroot.join("lib/rustlib").join(self.toolchain.field("host")).join("bin/rust-objcopy");
        let of_target = self.request.target.map(|target| format!("{}-objcopy", target.replace("-unknown", "")));
        let others = ["llvm-objcopy".to_owned()].into_iter().chain(of_target).chain(["objcopy".to_owned()]);
        let mut programs = [own].into_iter().chain(others.filter_map(|name| which::which(name).ok()));
        let missing = || {
            Error::new(Code::ToolMissing, "stripping needs Rust's own objcopy, or llvm-objcopy on PATH")
                .with_hint(WITHOUT)
        };
        programs.find(|program| program.exists()).ok_or_else(missing)
    }
}

const WITHOUT: &str = "To build without stripping, set `strip = false` under [build] in the pin.";
