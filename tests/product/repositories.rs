//! Git repositories as people have them.

use crate::harness::{server::*, *};

const ADD_SUBMODULE: &str = "git -c protocol.file.allow=always submodule -q add";

/// Release `v1` prints a file of a submodule's submodule.
fn world_with_submodules() -> World {
    let world = World::new();
    git_package(&world, "inner", &[("word", "nested")]);
    git_package(&world, "library", &[]);
    git_package(&world, "corpus", &[]);
    world.sh(&format!("cd library; {ADD_SUBMODULE} ../inner inner; git commit -qm inner"));
    write_upstream(
        &world,
        "",
        &[("src/main.rs", "fn main() { print!(include_str!(\"../vendor/library/inner/word\")); }")],
    );
    world.sh(&format!("cd upstream; git init -q; cargo generate-lockfile -q; {ADD_SUBMODULE} ../library vendor/library; {ADD_SUBMODULE} ../corpus tests/corpus"));
    world.release("v1", &[]);
    world
}

/// Serves bare copies of repositories over git's plainest protocol.
fn serve(world: &World, names: &[&str]) -> Server {
    for name in names {
        world.sh(&format!("git clone -q --bare {name} www/{name}; git -C www/{name} update-server-info"));
    }
    Server::files(world)
}

#[test]
fn submodules_are_fetched_and_pinned() {
    let world = world_with_submodules();
    let server = serve(&world, &["upstream", "library", "inner", "corpus"]);
    world.ok(&format!("pin --sdk-rev v1 --source {}/upstream", server.url));
    world.ok("--store other --sdk-rev v1");
    assert_eq!(world.stdout("--store other exec"), "nested");

    world.ok("checkout --sdk-rev v1 work");
    world.sh("cd work; printf patched > vendor/library/inner/word; git commit -qam word");
    world.ok("pin --sdk-rev v1 --from-checkout work");
    world.ok("--offline --sdk-rev v1");
    assert_eq!(world.stdout("exec"), "patched");
}

#[test]
fn a_submodule_is_left_out_where_git_leaves_it_out_or_the_pin_says_so() {
    let world = world_with_submodules();
    world.sh("git clone -q upstream clone; rm -rf corpus upstream/tests/corpus; mkdir upstream/tests/corpus; git -C clone archive -o ../v1.tar.gz HEAD");
    assert_has(&world.fails("pin --sdk-rev v1 --source upstream", 3, "submodule"), "--skip-submodule tests/corpus");
    world.ok("pin --sdk-rev v1 --source upstream --skip-submodule tests/corpus");
    world.ok("--store other --sdk-rev v1");

    world.sh("git -C upstream config -f .gitmodules submodule.tests/corpus.update none");
    world.release("v2", &[]);
    world.ok("--project plain pin --sdk-rev v2 --source upstream");
    world.ok("--project archive pin --sdk-rev v1 --source v1.tar.gz");
}

#[test]
fn a_remote_source_cannot_make_us_read_a_local_repository() {
    let world = world_with_submodules();
    world.sh("git -C upstream config -f .gitmodules submodule.tests/corpus.url \"$PWD/corpus\"");
    world.release("v2", &[]);
    let server = serve(&world, &["upstream", "library", "inner"]);
    assert_has(
        &world.fails(&format!("pin --sdk-rev v2 --source {}/upstream", server.url), 3, "submodule"),
        "on this machine",
    );
}

#[test]
fn sha256_ids_and_a_ban_on_bare_repositories_are_no_obstacle() {
    let world = World::new();
    world.sh("git init -q --object-format=sha256 upstream");
    let commit = world.tiny_sdk();
    let server = serve(&world, &["upstream"]);
    world.write("user/.gitconfig", "[safe]\nbareRepository = explicit\n");
    for (source, store) in [("upstream", "a"), ("www/upstream", "b"), (&format!("{}/upstream", server.url), "c")] {
        assert_eq!(world.ok(&format!("--store {store} pin --sdk-rev v1 --source {source}"))["sdk_rev"], commit);
    }
    assert_eq!((commit.len(), text(&world.ok("--sdk-rev v1"), "sdk_rev")), (64, &*commit));
    world.ok("checkout --sdk-rev v1 work");
}

#[test]
fn a_partial_clone_fetches_what_it_lacks_unless_we_are_offline() {
    let world = World::new();
    world.tiny_sdk();
    world.sh("git -C upstream config uploadpack.allowFilter true; git clone -q --no-local --no-checkout --filter=blob:none upstream partial");
    let before = snapshot(&world.path("partial/.git/objects"));
    assert_has(&world.fails("--offline pin --sdk-rev v1 --source partial", 1, "offline"), "partial clone");
    assert_eq!(snapshot(&world.path("partial/.git/objects")), before);
    world.ok("pin --sdk-rev v1 --source partial");
    world.ok("--offline --store other --sdk-rev v1");
}
