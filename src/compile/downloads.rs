//! Gets the locked packages. That happens outside the sandbox, and runs nothing of upstream's.

use super::{Part, Workshop, commands, sources};
use crate::{
    Result,
    base::input,
    outside::{
        cargo::{self, Cargo, config},
        process,
    },
};
use std::process::Stdio;

/// Far more than the packages of the largest workspace take.
const MAX_LISTING_BYTES: u64 = 256 * input::MIB;

/// Lays the packages out for the sandbox, and lists those that the build uses.
pub(super) fn get_dependencies(shop: &mut Workshop) -> Result<String> {
    commands::install_wrapper(shop, None)?;
    if shop.lockfile.outside_packages().next().is_none() {
        return list_dependencies(shop);
    }
    let fetcher = shop.request.fetcher;
    let workspace = shop.request.pin.build.workspace();
    let cargo = Cargo::new(fetcher.cargo_access(), shop.toolchain.clone())?;
    cargo.share_downloads()?;
    fs_err::os::unix::fs::symlink(shop.place.real(Part::Tree), cargo.tree())?;
    cargo.follow(&config::Upstream::read(&cargo.tree(), workspace)?)?;
    let what = "getting the locked dependencies";

    // `cargo tree` downloads just what the build needs.
    let mut needed = cargo.in_workspace("tree", workspace);
    needed.args(["--locked", "--edges=normal,build"]).args(shop.target_option()).args(commands::selection(shop));
    cargo.run(&mut needed, what)?;
    let has_tests = shop.request.pin.checks.iter().any(|check| check.cargo_test.is_some());
    if !has_tests {
        shop.vendored = sources::lay_out(&cargo, &shop.config, &shop.lockfile, &shop.place)?;
        if let Ok(listed) = list_dependencies(shop) {
            return Ok(listed);
        }
    }
    // Tests need more. So can upstream's flags, which count only in the sandbox.
    let fetched = cargo.run(cargo.in_workspace("fetch", workspace).arg("--locked"), what);
    shop.vendored = sources::lay_out(&cargo, &shop.config, &shop.lockfile, &shop.place)?;
    list_dependencies(shop).map_err(|error| fetched.err().unwrap_or(error))
}

/// It also has cargo unpack the crates, and compare each with its locked checksum.
fn list_dependencies(shop: &Workshop) -> Result<String> {
    let mut command = commands::cargo(shop, "tree")?;
    command.args(["--edges=normal,build", "--prefix=depth", "--format={p}|{l}"]).args(commands::selection(shop));
    let said = tempfile::tempfile_in(shop.place.real(Part::Temporary))?;
    // Upstream's wrapper runs here, and we are not done with the tree.
    let reach = commands::reach_for_listing(shop);
    let mut running = shop.request.sandbox.spawn(&command, &reach, Stdio::piped(), said.try_clone()?.into())?;
    let listed =
        input::read_limited(running.warden.stdout.take().expect("it is piped"), MAX_LISTING_BYTES, "cargo tree")?;
    if !running.warden.wait()?.success() {
        std::io::Seek::rewind(&mut &said)?;
        return Err(cargo::resolution_failure("listing the locked dependencies", &process::read_tail(said)?, false));
    }
    Ok(String::from_utf8_lossy(&listed).into_owned())
}
