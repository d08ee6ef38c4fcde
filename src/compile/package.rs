//! Puts the artifact's runtime files together in [`Part::Artifact`], and runs the pin's commands on them.

use super::{Part, Workshop, strip};
use crate::{
    Code, Result, Sha256,
    base::{digest, error::fail, files, names::RelativePath},
    outside::{process, sandbox},
    project::pin::{Executable, ExtraFile, Pin},
    source::fetch::{Content, Fetcher},
    store::loose,
    verifier::listing,
};
use std::{
    env,
    io::{self, Read},
    path::Path,
};

/// Copies in the files and folders that the build gets by a variable.
pub(super) fn lay_out_for_the_build(pin: &Pin, fetcher: &Fetcher, folder: &Path) -> Result<()> {
    for file in &pin.build.files {
        let Some(name) = file.name_for_build() else { continue };
        match file.take_out(fetcher, pin.label())?.content {
            Content::File(content) => write(folder, &name.parse()?, content, file.executable)?,
            Content::Folder { path, _scratch } => files::copy_tree(&path, &folder.join(name))?,
        }
    }
    Ok(())
}

pub(super) struct Package<'a> {
    shop: &'a Workshop<'a>,
    /// For what stripping takes out.
    symbols: &'a Path,
}

impl<'a> Package<'a> {
    /// With the pinned files in it. A file that the pin names takes the place of one that a folder has.
    pub(super) fn begin(shop: &'a Workshop<'a>, symbols: &'a Path) -> Result<Self> {
        let package = Self { shop, symbols };
        let mut pinned: Vec<&ExtraFile> = shop.request.pin.build.files.iter().collect();
        pinned.sort_by_key(|file| !file.unpack);
        pinned.into_iter().try_for_each(|file| package.add_pinned(file))?;
        Ok(package)
    }

    fn write(&self, path: &RelativePath, content: impl Read, executable: bool) -> Result<()> {
        write(&self.shop.place.real(Part::Artifact), path, content, executable)
    }

    fn add_pinned(&self, file: &ExtraFile) -> Result<()> {
        let Some(place) = &file.path else { return Ok(()) };
        match file.take_out(self.shop.request.fetcher, self.shop.request.pin.label())?.content {
            Content::File(content) => self.write(place, content, file.executable),
            Content::Folder { path, _scratch } => {
                for found in loose::list_files(&fs_err::canonicalize(path)?)? {
                    self.write(&format!("{place}/{}", found.path).parse()?, found.open()?, found.executable)?;
                }
                Ok(())
            }
        }
    }

    pub(super) fn add_templates(&self, target: &str) -> Result<()> {
        let mut templates = self.shop.request.pin.build.templates.iter();
        templates.try_for_each(|template| self.write(&template.path, template.text_for(target).as_bytes(), false))
    }

    /// Copies it from where cargo put it, strips it, and runs the commands for each executable.
    pub(super) fn add_executable(&self, executable: &Executable, output: &Path, target: &str) -> Result<()> {
        let build = &self.shop.request.pin.build;
        self.write(&executable.path, self.shop.place.open_output(output)?, true)?;
        if build.strip {
            strip::strip(self.shop, &executable.path, output, target, self.symbols)?;
        }
        build.after_each.iter().try_for_each(|words| self.run(words, executable))
    }

    pub(super) fn sha256_of(&self, executable: &Executable) -> Result<Sha256> {
        let folder = self.shop.place.real(Part::Artifact);
        check_no_link_above(&folder, &executable.path)?;
        let (file, _) = listing::open_regular(&folder.join(&executable.path), &executable.path)?;
        Ok(digest::sha256_of_file(&file)?)
    }

    pub(super) fn run_last_commands(&self) -> Result<()> {
        let build = &self.shop.request.pin.build;
        build.after.iter().try_for_each(|words| self.run(words, &build.executables[0]))
    }

    fn run(&self, words: &[String], executable: &Executable) -> Result<()> {
        let Workshop { place, request, .. } = self.shop;
        let sandbox = request.sandbox;
        request.fetcher.progress.say(&format!("Running {}", words[0]));
        let words: Vec<String> = words.iter().map(|word| self.shop.fill_in(word)).collect();
        let mut command = process::from_words(
            &words,
            &place.real(Part::Artifact),
            &place.seen(Part::Artifact),
            executable.path.as_ref(),
        )?;
        self.shop.set_variables(&mut command)?;
        if !sandbox.is_on() {
            // Code signing needs the caller's keychain, which lies in their home.
            command.envs(env::home_dir().map(|home| ("HOME", home)));
        }
        let mut reach = self.shop.reach(&[Part::Tree, Part::Files], &[Part::Artifact, Part::Temporary, Part::User]);
        reach.read.extend(sandbox.installation_of(words[0].as_ref()));
        let (status, said) = sandbox.run(&command, &reach)?;
        if status.success() {
            return Ok(());
        }
        let error = process::failure(Code::ToolFailed, &words[0], &said);
        Err(if sandbox.is_on() && error.code() == Code::ToolFailed { error.with_hint(sandbox::REMEDY) } else { error })
    }
}

/// It replaces a file that is there.
fn write(folder: &Path, path: &RelativePath, mut content: impl Read, executable: bool) -> Result<()> {
    check_no_link_above(folder, path)?;
    let place = folder.join(path);
    fs_err::create_dir_all(place.parent().unwrap_or(folder))?;
    if place.symlink_metadata().is_ok() {
        fs_err::remove_file(&place)?;
    }
    io::copy(&mut content, &mut fs_err::File::create_new(&place)?)?;
    Ok(files::set_mode(&place, if executable { 0o755 } else { 0o644 })?)
}

/// A command in the sandbox could have left one, to lead us to what it can't reach itself.
fn check_no_link_above(folder: &Path, path: &RelativePath) -> Result<()> {
    match path.parents().find(|parent| folder.join(parent).is_symlink()) {
        Some(link) => fail!(PathUnsafe, "a command has made {link} a link, and {path} lies below that"),
        None => Ok(()),
    }
}
