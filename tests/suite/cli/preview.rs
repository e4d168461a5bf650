//! `penstock preview`, and Fluid's profile through it.

use std::fs;

use serde_json::{Value, json};
use testbed::{Cluster, Ran, objects::*, run};

use crate::{create_all, penstock, protect};

/// Previews `input` from standard input, with no cluster but `objects`.
fn preview(input: &[Value], objects: &[Value], flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cluster.json"), json!(objects).to_string()).unwrap();
    run(
        penstock(&["preview", "-f", "-", "--objects", "cluster.json"]).args(flags).current_dir(&folder),
        json!(input).to_string(),
    )
}

fn as_json(ran: Ran) -> Value {
    serde_json::from_str(&ran.exits(0).stdout).unwrap()
}

fn workload_of(kind: &str, pod: &Value) -> Value {
    let labels = &pod["metadata"]["labels"];
    let spec = json!({"spec": {"template": {"metadata": {"labels": labels}, "spec": pod["spec"]}}});
    match kind {
        "CronJob" => object("batch/v1", kind, "app", &json!({"spec": {"jobTemplate": spec}})),
        "Job" => object("batch/v1", kind, "app", &spec),
        _ => object("apps/v1", kind, "app", &spec),
    }
}

#[test]
fn every_workload_kind_shows_what_its_pods_get() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        let pod =
            as_json(preview(&[workload_of(kind, &reader("app", &["images"]))], &cached("images"), &["-o", "json"]));
        assert_eq!((&pod["kind"], preferred_keys(&pod)), (&json!("Pod"), vec!["fluid.io/s-ml-images"]), "{kind}");
    }
}

#[test]
fn an_operators_kind_shows_each_pod_template_in_it() {
    let role = |pod| workload_of("Job", &pod)["spec"].take();
    let roles =
        json!({"Master": role(reader("m", &["images"])), "Worker": [role(requiring(reader("w", &["gone"]), "gone"))]});
    let job = object("kubeflow.org/v1", "PyTorchJob", "fit", &json!({"spec": {"replicaSpecs": roles}}));
    let policy =
        object("example.com/v1", "Policy", "p", &json!({"spec": {"pattern": {"spec": {"containers": ["*"]}}}}));
    let shown = preview(&[job, policy, class("capped", "2Gi")], &cached("images"), &["--warnings-as-errors"]).exits(1);
    assert_eq!(shown.stdout.matches("its pods").count(), 2);
    shown
        .says("PyTorchJob ml/fit: its pods from spec.replicaSpecs.Master.template")
        .says("prefers fluid.io/s-ml-images")
        .says("warning: the required Dataset ml/gone does not exist, so the pod waits for it");
}

#[test]
fn a_near_miss_at_opting_in_or_out_is_a_warning_that_can_fail_the_run() {
    const INJECT: &str = "penstock.dev/inject";
    let job = |pod: Value| workload_of("Job", &pod);
    for (input, says) in [
        (opted_in(job(pod("app"))), "does not reach the pods"),
        (with(pod("app"), &json!({"metadata": {"annotations": {INJECT: "true"}}})), "not an annotation"),
        (job(labelled(pod("app"), INJECT, "True")), "not \"True\""),
        (job(requiring(pod("app"), "images")), "its .sched label needs"),
        (labelled(job(opted_in(pod("app"))), "penstock.dev/ignore", "true"), "put it in the pod template"),
    ] {
        preview(std::slice::from_ref(&input), &[], &[]).exits(0).says(says);
        preview(&[input], &[], &["--warnings-as-errors"]).exits(1);
    }
    let meant = [job(pod("app")), opted_in(job(opted_in(pod("app")))), labelled(pod("app"), INJECT, "false")];
    preview(&meant, &[], &["--warnings-as-errors"]).exits(0);
}

#[test]
fn an_edited_runtime_shows_what_the_loop_would_do_to_its_running_cache() {
    let applied = cache_runtime("demo", &tiered("4Gi", "8Gi"));
    let cluster = [class("capped", "2Gi"), applied.clone(), with_tmpfs(worker("demo", "12Gi"), "8Gi")];
    preview(&[applied], &cluster, &[]).exits(0).says("it changes no running cache");
    preview(&[cache_runtime("demo", &tiered("4Gi", "16Gi"))], &cluster, &[])
        .exits(0)
        .says("AdvancedStatefulSet ml/demo-worker would restart, because a volume changes")
        .says("worker memory limit 12Gi -> 20Gi");
    preview(&[cache_runtime("demo", &json!({"resources": limits("4Gi")}))], &cluster, &[])
        .exits(0)
        .says("worker volume tiered-store-level-0-memory -> unset (no level wants it");
}

#[test]
fn a_stateful_sets_own_claims_are_taken_to_exist() {
    let set = with(
        workload_of("StatefulSet", &opted_in(pod("app"))),
        &json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
    );
    assert_eq!(preferred_keys(&as_json(preview(&[set], &[], &["-o", "json"]))), ["fluid.io/dataset-num"]);
}

#[test]
fn a_cache_runtime_shows_each_component_with_its_arithmetic() {
    let runtime = with(cache_runtime("demo", &tiered("4Gi", "8Gi")), &json!({"spec": {"client": {"disabled": true}}}));
    let shown = preview(std::slice::from_ref(&runtime), &[class("capped", "2Gi")], &[]).exits(0);
    assert!(!shown.stdout.contains("client"));
    shown
        .says("CacheRuntime ml/demo: its master")
        .says("master memory limit unset -> 2Gi (from CacheRuntimeClass capped)")
        .says("worker memory limit unset -> 12Gi (4Gi from CacheRuntime ml/demo + 8Gi tier 0)");
    preview(&[runtime], &[], &[]).exits(0).says("warning: worker resources are left alone: CacheRuntimeClass capped");
}

#[test]
fn datasets_and_runtimes_in_the_input_count_as_the_cluster() {
    let [dataset, runtime, _] = cached("images");
    let manifest = with(dataset, &json!({"status": null}));
    let pod = requiring(reader("app", &["images"]), "images");
    let input = json!([pod, manifest, runtime]).to_string();
    run(&mut penstock(&["preview", "-f", "-"]), input)
        .exits(0)
        .says("requires fluid.io/s-ml-images=true")
        .says("taken as bound");
    let waiting = with(manifest.clone(), &json!({"status": {"phase": "NotBound"}}));
    preview(&[pod.clone(), manifest.clone(), runtime], &[waiting], &[]).exits(0).says("taken as bound");
    preview(&[pod.clone(), manifest.clone()], &[], &[])
        .exits(0)
        .says("gate penstock.dev/dataset (Dataset ml/images is not bound yet)");

    let [_, runtime, _] = cached("images");
    let input = [pod];
    preview(&input, &[manifest.clone(), runtime.clone()], &[]).exits(0).says("taken as bound");
    let stored = with(manifest, &json!({"metadata": {"uid": "applied-and-still-unbound"}}));
    preview(&input, &[stored, runtime], &[])
        .exits(0)
        .says("gate penstock.dev/dataset (Dataset ml/images is not bound yet)");
}

#[test]
fn the_formats_agree_and_a_denial_exits_one() {
    let pod = reader("app", &["images"]);
    let objects = cached("images");
    let output = |format| preview(std::slice::from_ref(&pod), &objects, &["-o", format]).exits(0).stdout;
    let mut patched = pod.clone();
    json_patch::patch(&mut patched, &serde_json::from_str::<json_patch::Patch>(&output("patch")).unwrap()).unwrap();
    assert_ne!(patched, pod);
    assert_eq!(serde_json::from_str::<Value>(&output("json")).unwrap(), patched);
    assert_eq!(testbed::yaml(&output("yaml")), [patched.clone()]);

    // A pod that has its node cannot wait.
    let late = with(requiring(reader("late", &["gone"]), "gone"), &json!({"spec": {"nodeName": "a"}}));
    let both = preview(&[pod, late], &objects, &["-o", "yaml"]).exits(1);
    assert_eq!(testbed::yaml(&both.stdout), [patched]);
    both.says("Pod ml/late: denied: the required Dataset ml/gone does not exist");
}

#[test]
fn colour_is_only_for_a_terminal_that_wants_it() {
    let coloured = |variables: &[(&str, &str)]| {
        let ran =
            run(penstock(&["preview", "-f", "-"]).envs(variables.iter().copied()), opted_in(pod("app")).to_string());
        ran.exits(0).says("+   affinity:").stdout.contains('\x1b')
    };
    assert!(
        !coloured(&[])
            && coloured(&[("CLICOLOR_FORCE", "1")])
            && !coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")])
    );
}

#[test]
fn against_a_cluster_it_shows_what_the_api_server_then_does() {
    let cluster = Cluster::start();
    let _penstock = protect(&cluster, &json!({}));
    create_all(&cluster, &cached("images"));
    let pod = reader("app", &["images"]);
    // The kubeconfig's namespace stands in for the missing one.
    let deployment = with(workload_of("Deployment", &pod), &json!({"metadata": {"namespace": null}}));
    let previewed = as_json(run(
        penstock(&["preview", "-f", "-", "-o", "json"]).env("KUBECONFIG", cluster.admin_kubeconfig()),
        deployment.to_string(),
    ));
    let admitted = cluster.dry_run(&pod).ok();
    assert_eq!(preferred_keys(&previewed), ["fluid.io/s-ml-images"]);
    assert_eq!(previewed["spec"]["affinity"], admitted["spec"]["affinity"]);
    assert_eq!(previewed["metadata"]["annotations"], admitted["metadata"]["annotations"]);
}

#[test]
fn fluids_profile_picks_the_plugins_and_localities() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plugins.profile");
    let with_profile = |text: &str, pod: Value| {
        fs::write(&path, text).unwrap();
        preview(&[pod], &cached("images"), &["-o", "json", "--fluid-profile", path.to_str().unwrap()])
    };
    let profile = "
plugins:
  serverful: {withDataset: [NodeAffinityWithCache, FilePrefetcher], withoutDataset: []}
  serverless: {withDataset: [FuseSidecar]}
pluginConfig:
  - name: NodeAffinityWithCache
    args: |
      preferred: [{name: fluid.io/fuse, weight: 7}]
";
    for text in [
        profile.to_owned(),
        with(config_map("webhook-plugins"), &json!({"data": {"pluginsProfile": profile}})).to_string(),
    ] {
        let pod = as_json(
            with_profile(&text, reader("app", &["images"]))
                .says("FilePrefetcher (serverful), FuseSidecar (serverless)"),
        );
        assert_eq!(preferred_keys(&pod), ["fluid.io/f-ml-images"]);
        assert!(["datasets-in-use", "mountPropagation"].iter().all(|added| !pod.to_string().contains(added)));
    }
    assert_eq!(as_json(with_profile(profile, opted_in(pod("app")))), opted_in(pod("app")));
    with_profile(&profile.replace("weight: 7", "weight: 700"), pod("app")).exits(2).says("preferred[0].weight: 700");
    with_profile(&profile.replace("name: NodeAffinityWithCache", "name: NodeAffinity"), pod("app"))
        .exits(2)
        .says("not a listed plugin");
    with_profile("mode: report", pod("app")).exits(2).says("--fluid-profile").says("missing field `plugins`");
}

#[test]
fn a_spark_application_shows_its_driver_and_executors_and_other_kinds_are_named_as_skipped() {
    let role = json!({
        "labels": {"penstock.dev/inject": "true", "fluid.io/dataset.images.sched": "required"},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "images"}}]);
    let spec = json!({"spec": {"volumes": volumes, "driver": role, "executor": role}});
    let application = object("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl", &spec);
    let flow = object("example.com/v1", "Flow", "nightly", &json!({"spec": {"steps": []}}));

    let shown = preview(&[application, flow], &cached("images"), &[]).exits(0);
    assert_eq!(shown.stdout.matches("why: requires fluid.io/s-ml-images=true").count(), 2);
    shown.says("etl: its driver").says("etl: its executors").says("no pod from them: 1 Flow");
}

#[test]
fn labels_that_miss_a_spark_gangs_placeholders_are_a_warning() {
    let labels = json!({"penstock.dev/inject": "true", "fluid.io/dataset.images.sched": "required"});
    let in_template = json!({"template": {"metadata": {"labels": labels}}});
    let own = json!({"labels": labels});
    for (scheduler, executor, code) in
        [("yunikorn", &in_template, 1), ("yunikorn", &own, 0), ("volcano", &in_template, 0)]
    {
        let executor = with(executor.clone(), &json!({"volumeMounts": [{"name": "v0", "mountPath": "/data"}]}));
        let volumes = &reader("app", &["images"])["spec"]["volumes"];
        let spec = json!({"spec": {"batchScheduler": scheduler, "volumes": volumes, "executor": executor}});
        let application = object("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl", &spec);
        let said = preview(&[application], &cached("images"), &["--warnings-as-errors"]).exits(code).stdout;
        assert_eq!(said.contains("only those reach the gang's placeholders"), code == 1, "{said}");
    }
}

#[test]
fn a_volcano_jobs_own_volumes_reach_its_pods() {
    let task = json!({"name": "worker", "template": template_of(&opted_in(pod("app")))});
    let spec = json!({"spec": {"volumes": [{"mountPath": "/data", "volumeClaimName": "images"}], "tasks": [task]}});
    let job = object("batch.volcano.sh/v1alpha1", "Job", "train", &spec);
    assert_eq!(preferred_keys(&as_json(preview(&[job], &cached("images"), &["-o", "json"]))), ["fluid.io/s-ml-images"]);
}

#[test]
fn nothing_is_claimed_of_what_an_unknown_operator_does() {
    let opt_in = json!({"labels": {"penstock.dev/inject": "true"}});
    let template = |pod| json!({"template": template_of(&pod)});
    let unlabelled = with(reader("app", &["images"]), &json!({"metadata": {"labels": null}}));
    for spec in [
        json!({"predictor": opt_in}),
        json!({"podMetadata": opt_in, "worker": template(unlabelled)}),
        json!({"worker": template(requiring(opted_in(pod("app")), "images")), "data": "images"}),
    ] {
        let manifest = object("example.com/v1", "Flow", "nightly", &json!({"spec": spec}));
        let said =
            preview(&[manifest], &cached("images"), &["--warnings-as-errors"]).exits(0).says("cannot tell").stdout;
        assert!(!said.contains("why:") && !said.contains("no change"), "{said}");
    }
    preview(&[opted_in(config_map("settings"))], &[], &["--warnings-as-errors"]).exits(1).says("only counts on a pod");
    let opted = namespace("ml", &opt_in["labels"]);
    preview(&[opted, pod("app")], &[], &["--warnings-as-errors"]).exits(0).says("its namespace has it");
}

#[test]
fn no_change_is_said_only_when_it_is_known_to_be_all_well() {
    let job = |claim| {
        workload_of(
            "Job",
            &with(reader("app", &[claim]), &json!({"metadata": {"labels": {"penstock.dev/inject": null}}})),
        )
    };
    let inner = json!({"name": "train", "template": opted_in(job("images"))});
    let set = object("jobset.x-k8s.io/v1alpha2", "JobSet", "set", &json!({"spec": {"replicatedJobs": [inner]}}));
    let objects = [&cached("images")[..], &[claim("scratch")]].concat();
    for (input, says) in [
        (job("images"), "it mounts Dataset images and has not opted in; the label penstock.dev/inject"),
        (job("unknown"), "claim unknown was not found"),
        (labelled(reader("app", &["images"]), "penstock.dev/wait-for", "load"), "must be an annotation, not a label"),
        (
            with(
                reader("app", &["images"]),
                &json!({"metadata": {"annotations": {"fluid.io/dataset.images.sched": "required"}}}),
            ),
            "must be a label, not an annotation",
        ),
        (set, "is in spec.replicatedJobs.0.template.metadata.labels, which does not reach the pods"),
    ] {
        assert!(!preview(&[input], &objects, &[]).exits(0).says(says).stdout.contains("no change"), "{says}");
    }
    preview(&[job("scratch")], &objects, &[]).exits(0).says("no change");
    let twice = &mut penstock(&["preview", "-f", "-", "--objects", "-"]);
    run(twice, pod("app").to_string()).exits(2).says("can be read only once");
}

#[test]
fn sources_and_chatter_are_not_taken_for_finished_manifests() {
    for (file, command) in
        [("kustomization.yaml", "kubectl kustomize 'my job'"), ("Chart.yaml", "helm template 'my job'")]
    {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("my job")).unwrap();
        fs::write(folder.path().join("my job").join(file), "").unwrap();
        fs::write(folder.path().join("my job/pod.json"), pod("app").to_string()).unwrap();
        run(penstock(&["preview", "-f", "my job"]).current_dir(&folder), "").exits(2).says(command);
    }
    let pulled = format!("Pulled: registry.example.com/job:1\nDigest: sha256:00\n---\n{}", pod("app"));
    run(&mut penstock(&["preview", "-f", "-"]), pulled).exits(2).says("this is Helm's own output");
}
