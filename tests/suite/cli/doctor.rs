//! `penstock doctor`: each check passes on a sound installation and fails when its fault is staged.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::KeyPair;
use serde_json::{Value, json};
use testbed::{Authority, Cluster, Crds, Installation, Pair, eventually, objects::*, run};

use crate::{BINARY, penstock};

/// Waits for doctor to fail just these checks, and returns its output.
#[track_caller]
fn fails(cluster: &Cluster, checks: &[&str]) -> String {
    let mut output = String::new();
    eventually(&format!("doctor fails just {checks:?}"), || {
        let ran = run(penstock(&["doctor", "--kubeconfig"]).arg(cluster.admin_kubeconfig()), "");
        let failed: Vec<_> = ran.stdout.lines().filter(|line| line.starts_with("FAIL")).collect();
        assert_eq!((ran.stdout.lines().count(), ran.code), (15, Some(i32::from(!failed.is_empty()))), "{ran:?}");
        assert!(failed.iter().all(|line| line.contains("Remedy: ")));
        let matches = failed.iter().map(|line| line.split_whitespace().nth(1).unwrap()).eq(checks.iter().copied());
        if output != ran.stdout {
            println!("{}", failed.join("\n"));
        }
        output = ran.stdout;
        matches
    });
    output
}

fn expiring_soon(authority: &Authority) -> Pair {
    let soon = std::time::SystemTime::now() + std::time::Duration::from_hours(72);
    authority.issue_with(&KeyPair::generate().unwrap(), |params| params.not_after = soon.into())
}

fn trusting(mut registration: Value, authority: Option<&Authority>) -> Value {
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        merge(
            &mut webhook["clientConfig"],
            &json!({"caBundle": authority.map(|authority| BASE64_STANDARD.encode(authority.pem()))}),
        );
    }
    registration
}

#[test]
fn faults_of_the_installation_are_found() {
    let cluster = Cluster::bare(&[]);
    assert!(fails(&cluster, &["crds", "deployment", "registration"]).contains("cacheruntimes"));
    cluster.install_crds(&Crds::from_environment());
    let installation = Installation::new(&cluster, &json!({}));
    let penstock = installation.start(&cluster, BINARY);
    let registration = installation.registration(&penstock);
    fails(&cluster, &[]);

    let mut everywhere = registration.clone();
    everywhere["webhooks"][0]["namespaceSelector"] = json!({});
    let role = installation.object("ClusterRole");
    let config = installation.object("ConfigMap");
    for (sound, staged, checks, says) in [
        (&registration, everywhere, &["registration"][..], "own namespace"),
        (
            &registration,
            trusting(registration.clone(), Some(&Authority::default())),
            &["ca-bundle", "probe"],
            "does not vouch",
        ),
        (&registration, trusting(registration.clone(), None), &["ca-bundle", "probe"], "has no caBundle"),
        (
            role,
            serde_json::from_str(&role.to_string().replacen(",\"patch\"", "", 1)).unwrap(),
            &["rbac"],
            "may not patch advancedstatefulsets.",
        ),
        (
            config,
            with(config.clone(), &json!({"data": {"config.yaml": "mod: report"}})),
            &["deployment"],
            "unknown field `mod`",
        ),
        (
            config,
            with(config.clone(), &json!({"data": {"plugins.profile": "plugins: [FuseSidecar]"}})),
            &["deployment"],
            "plugins.profile: plugins",
        ),
    ] {
        cluster.apply(&staged);
        assert!(fails(&cluster, checks).contains(says), "{says}");
        cluster.apply(sound);
    }

    run(crate::penstock(&["doctor", "-n", "nowhere", "--kubeconfig"]).arg(cluster.admin_kubeconfig()), "")
        .exits(1)
        .says("name a namespace that exists");

    expiring_soon(&penstock.server.authority).mount(penstock.server.folder.path());
    fails(&cluster, &["expiry"]);
    penstock.kill();
    fails(&cluster, &["endpoints", "probe"]);
}

#[test]
fn behind_a_service_the_certificate_comes_from_the_secret_and_readiness_from_the_endpoints() {
    let cluster = Cluster::start();
    let installation = Installation::new(&cluster, &json!({}));
    let authority = Authority::default();
    // Only in kube-system, which it excludes, so that the API server never dials the Service's address.
    let mut registration = trusting(installation.object("MutatingWebhookConfiguration").clone(), Some(&authority));
    for webhook in registration["webhooks"].as_array_mut().unwrap() {
        webhook["namespaceSelector"]["matchLabels"] = json!({"kubernetes.io/metadata.name": "kube-system"});
    }
    cluster.apply(&registration);
    assert!(
        fails(&cluster, &["ca-bundle", "endpoints", "probe"])
            .contains("Secret penstock-system/penstock-tls is missing")
    );

    let at_home = |object| with(object, &json!({"metadata": {"namespace": "penstock-system"}}));
    let store = |pair: Pair| {
        cluster.apply(&at_home(object(
            "v1",
            "Secret",
            "penstock-tls",
            &json!({"data": {"tls.crt": BASE64_STANDARD.encode(pair.certificate)}}),
        )))
    };
    let endpoint = |ready: bool| {
        let slice =
            json!({"addressType": "IPv4", "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": ready}}]});
        cluster.apply(&at_home(labelled(
            object("discovery.k8s.io/v1", "EndpointSlice", "penstock", &slice),
            "kubernetes.io/service-name",
            "penstock",
        )))
    };
    store(authority.issue());
    endpoint(false);
    fails(&cluster, &["endpoints", "probe"]);
    endpoint(true);
    assert!(fails(&cluster, &["probe"]).contains("admitted without an answer from penstock"));
    store(expiring_soon(&authority));
    fails(&cluster, &["expiry", "probe"]);
    store(authority.issue_with(&KeyPair::generate().unwrap(), |params| params.subject_alt_names.truncate(1)));
    assert!(fails(&cluster, &["ca-bundle", "probe"]).contains("penstock.penstock-system.svc"));
}

#[test]
fn clashes_with_fluid_are_found_and_their_remedies_work() {
    let cluster = Cluster::start();
    let penstock =
        Installation::new(&cluster, &json!({"config": {"affinity": {"fluidLabel": true}}})).start(&cluster, BINARY);
    cluster.create(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "fluid"},
        "webhooks": [{"name": "fuse.serverful.fluid.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": penstock.server.url()}, "objectSelector": {"matchLabels": {"fuse.serverful.fluid.io/inject": "true"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]}]}));
    let mut controller =
        labelled(workload("Deployment", "fluid", "controller", &json!({})), "control-plane", "cacheruntime-controller");
    controller["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "FLUID_SCHEDULE_INFO_EXCLUDE_NODE_SELECTOR", "value": "edge, pool in (b,a)"}]);
    cluster.create(&controller);
    fails(&cluster, &["fluid-webhook", "exclude-selector"]);

    let remedied = json!({"config": {"affinity": {"fluidLabel": false}, "repair": {"excludeNodeSelector": "pool in (a, b),edge"}}});
    Installation::new(&cluster, &remedied).register(&cluster, &penstock);
    fails(&cluster, &[]);
}

#[test]
fn fluids_own_parts_are_checked() {
    let cluster = Cluster::start();
    let _penstock = crate::protect(&cluster, &json!({}));
    cluster.add_namespace("fluid-system");
    let verdicts = || {
        let output = crate::against(&cluster, &["doctor"], "").stdout;
        let verdict = |name| output.lines().find(|line| line[6..].starts_with(name)).unwrap()[..4].trim().to_owned();
        ["fluid-controller", "csi-plugin", "fuse-recovery"].map(verdict)
    };
    let controller = labelled(csi_plugin("fluid-system", true), "control-plane", "alluxioruntime-controller");
    let controller = cluster.create(&with(controller, &json!({"kind": "Deployment"})));
    assert_eq!(verdicts(), ["ok", "note", "note"]);

    let mut plugin = csi_plugin("fluid-system", true);
    plugin["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "MOUNT_ROOT", "value": "/mnt/fluid"}]);
    crate::create_all(&cluster, &[plugin.clone(), engine("AlluxioRuntime", "images", "1Gi")]);
    cluster.set_status(&plugin, &json!({"desiredNumberScheduled": 2, "numberReady": 1}));
    assert_eq!(verdicts(), ["FAIL"; 3]);

    cluster.set_status(&controller, &json!({"replicas": 1, "readyReplicas": 1}));
    cluster.set_status(&plugin, &json!({"numberReady": 2}));
    cluster.patch(
        &plugin,
        &json!([{"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": "/mnt"}]),
    );
    assert_eq!(verdicts(), ["ok"; 3]);
}
