//! The `gateway-install` command.

fn main() -> std::process::ExitCode {
    gateway_install::cli::main()
}
