use gateway_install::{Executors, Expect, Launch, Lookup, PublicKey, Registry, Sharing, Store};
use std::os::unix::net::UnixStream;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let expect = Expect::new().key(PublicKey::from_file("release.pub")?);
    let sharing = Sharing::new(expect, Launch::new().args(["app-server"])).on_event(|event| eprintln!("{event:?}"));
    let executors = Executors::new(Registry::new(Store::from_env()?), sharing)?;

    if let Lookup::Verified(lease) = executors.lease("chat-42")? {
        let _connection = UnixStream::connect(lease.socket())?;
        println!("chat-42 is connected to pid {}", lease.pid());
    } // The lease ends here.
    executors.close();
    Ok(())
}
