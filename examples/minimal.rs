use gateway_install::{Expect, Launch, Lookup, PublicKey, Registry, Store};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let registry = Registry::new(Store::from_env()?);
    let expect = Expect::new().key(PublicKey::from_file("release.pub")?).require("selected-model-compaction");
    match registry.acquire(&expect, &Launch::new().args(["--version"]))? {
        Lookup::Verified(generation) => {
            let mut executor = generation.spawn(|command| command)?;
            executor.wait()?;
        }
        Lookup::Absent => println!("Nothing is installed yet, so the host falls back to its previous SDK."),
    }
    Ok(())
}
