fn main() -> std::process::ExitCode {
    penstock::run()
}
