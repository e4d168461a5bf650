//! Finds the cluster as kubectl does, or else from inside a pod.

use std::path::Path;

use kube::Client;
use kube::config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError};

/// No client could be made. `file` names the kubeconfig as the user did.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no cluster found; pass --kubeconfig ({0})")]
    NotFound(#[from] InferConfigError),
    #[error("{file}: {source}")]
    Unreadable { file: String, source: KubeconfigError },
    #[error("--context: {file} has no context named {name:?}")]
    NoContext { file: String, name: String },
    #[error("{file}: {source}")]
    Unusable { file: String, source: Box<kube::Error> },
}

pub async fn client(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, ConnectError> {
    let file = kubeconfig.map_or_else(|| "the kubeconfig".into(), |path| format!("--kubeconfig {}", path.display()));
    let mut config = if kubeconfig.is_none() && context.is_none() {
        kube::Config::infer().await?
    } else {
        let unreadable = |source| ConnectError::Unreadable { file: file.clone(), source };
        let contents = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(unreadable)?;
        if let Some(name) = context.filter(|name| contents.contexts.iter().all(|known| known.name != *name)) {
            return Err(ConnectError::NoContext { file, name: name.into() });
        }
        let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
        kube::Config::from_custom_kubeconfig(contents, &options).await.map_err(unreadable)?
    };
    // The client's retries would outlast a review's timeout. Watches and the loop have their own.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| ConnectError::Unusable { file, source: error.into() })
}
