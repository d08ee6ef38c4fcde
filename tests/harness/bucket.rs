//! A real S3 server, where there is nothing but loopback.

use super::{World, outside::input, stdout, wait_until};
use std::process::{Child, Command, Stdio};

pub const PLACE: &str = "s3://releases/sdk";
const ADDRESS: &str = "127.0.0.1:9000";
const KEY: &str = "dummy-key";
const SECRET: &str = "dummy-secret";

pub struct S3 {
    child: Child,
}

impl S3 {
    /// MinIO, which heeds a write's conditions.
    pub fn start(world: &mut World) -> Self {
        let server = Self::with(world, "minio", &["server", "--quiet", "--address", ADDRESS, "s3-data"]);
        wait_until("the server has made the bucket", || {
            Self::curl(world, "releases", &["-XPUT"]).status().unwrap().success()
        });
        server
    }

    /// rclone, which does not.
    pub fn start_careless(world: &mut World) -> Self {
        world.sh("mkdir -p s3-data/releases");
        Self::with(
            world,
            "rclone",
            &["serve", "s3", "--addr", ADDRESS, "--auth-key", &format!("{KEY},{SECRET}"), "s3-data"],
        )
    }

    /// This thread, and all that it starts, has only loopback from here on.
    fn with(world: &mut World, program: &str, args: &[&str]) -> Self {
        #[cfg(target_os = "linux")]
        // SAFETY: it leaves the table of descriptors alone.
        unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }.unwrap();
        world.sh("ip link set lo up");
        let endpoint = format!("http://{ADDRESS}");
        let variables = [
            ("ACCESS_KEY_ID", KEY),
            ("SECRET_ACCESS_KEY", SECRET),
            ("ENDPOINT_URL", &endpoint),
            ("ALLOW_HTTP", "true"),
        ];
        world.variables.extend(variables.map(|(name, value)| (format!("AWS_{name}"), value.into())));
        let mut server = world.program(input("s3/bin").join(program));
        server
            .env("MINIO_ROOT_USER", KEY)
            .env("MINIO_ROOT_PASSWORD", SECRET)
            .env("MINIO_BROWSER", "off")
            .env("MINIO_UPDATE", "off");
        let child = server.args(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the server listens", || std::net::TcpStream::connect(ADDRESS).is_ok());
        Self { child }
    }

    fn curl(world: &World, path: &str, options: &[&str]) -> Command {
        let mut curl = world.program("curl");
        curl.args(["-sf", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY}:{SECRET}")]);
        curl.args(options).arg(format!("http://{ADDRESS}/{path}"));
        curl
    }

    /// In lower case.
    pub fn headers(&self, world: &World, path: &str) -> String {
        stdout(&mut Self::curl(world, &format!("releases/sdk/{path}"), &["--head"])).to_lowercase()
    }

    /// Runs another client, which knows the repository as `bucket:releases/sdk`.
    pub fn rclone(&self, world: &World, args: &str) -> String {
        let mut rclone = world.program(input("s3/bin/rclone"));
        rclone
            .env("RCLONE_CONFIG_BUCKET_TYPE", "s3")
            .env("RCLONE_CONFIG_BUCKET_PROVIDER", "Minio")
            .env_remove("AWS_CA_BUNDLE");
        rclone
            .env("RCLONE_CONFIG_BUCKET_ENV_AUTH", "true")
            .env("RCLONE_CONFIG_BUCKET_ENDPOINT", format!("http://{ADDRESS}"));
        stdout(rclone.arg("-q").args(args.split_whitespace()))
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
