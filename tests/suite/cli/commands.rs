//! What every command line has: a version, completions, and variables for its flags.

use testbed::{Server, objects::*, run};

use crate::{BINARY, penstock};

#[test]
fn there_are_a_version_and_completions() {
    run(&mut penstock(&["--version"]), "").exits(0).says(concat!("penstock ", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        run(&mut penstock(&["completions", shell]), "").exits(0).says("fluid-profile");
    }
    run(&mut penstock(&["completions", "sh"]), "").exits(2);
}

#[test]
fn serve_can_be_configured_by_the_environment_alone() {
    let help = run(&mut penstock(&["serve", "-h"]), "").exits(0).stdout;
    let flags = help.lines().filter_map(|line| line.trim_start().strip_prefix("--")?.split(' ').next());
    assert!(
        flags
            .map(|flag| assert!(
                help.contains(&format!("PENSTOCK_{}=", flag.to_uppercase().replace('-', "_"))),
                "{flag}"
            ))
            .count()
            > 10
    );

    let server = Server::new(BINARY)
        .objects(&cached("images"))
        .file("--profile", "plugins: {serverful: {withDataset: [DatasetUsageInjector, Other]}}");
    let mut command = penstock(&["serve"]);
    command.current_dir(&server.folder).envs([
        ("PENSTOCK_LISTEN", &*format!("127.0.0.1:{}", server.port)),
        ("PENSTOCK_ADMIN_LISTEN", &format!("127.0.0.1:{}", server.admin_port)),
        ("PENSTOCK_TLS_CERT", "tls.crt"),
        ("PENSTOCK_TLS_KEY", "tls.key"),
        ("PENSTOCK_OBJECTS", "objects.yaml"),
        ("PENSTOCK_FLUID_PROFILE", "profile.yaml"),
    ]);
    let penstock = server.spawn(&mut command);
    let admitted = penstock.admit(&reader("app", &["images"]));
    assert_eq!(
        (admitted.patch.len(), &admitted.object["metadata"]["annotations"]["fluid.io/datasets-in-use"]),
        (1, &"images".into())
    );
    testbed::eventually("the other plugin is named", || penstock.process.log().contains("Other (serverful)"));
}

#[test]
fn files_win_over_a_kubeconfig_in_the_environment_and_not_over_one_that_is_a_flag() {
    run(penstock(&["drift", "--objects", "-"]).env("PENSTOCK_KUBECONFIG", "absent"), "[]").exits(0).says("No drift.");
    run(penstock(&["drift", "--kubeconfig", "absent"]).env("PENSTOCK_OBJECTS", "-"), "[]").exits(2).says("absent");
    run(&mut penstock(&["drift", "--objects", "-", "--kubeconfig", "absent"]), "[]").exits(2).says("cannot be used");
}
