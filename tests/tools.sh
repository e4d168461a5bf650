# shellcheck shell=bash
# Sourced by the scripts that need a control plane. Sets PENSTOCK_TEST_BIN, installing its programs if need be.

tools=(etcd kube-apiserver kube-controller-manager kube-scheduler kubectl helm)
packages=(kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd kubernetes-helm)
cache="${XDG_CACHE_HOME:-$HOME/.cache}/penstock"

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1 installer
  shift
  # The marker tells a finished installation from an interrupted one.
  [ -e "$prefix/.installed" ] && return
  installer=$(type -P micromamba mamba conda | head -n 1) || true
  if [ -z "$installer" ]; then
    echo "Install micromamba, mamba or conda, so that these can be fetched from conda-forge: $*" >&2
    echo "Or set PENSTOCK_TEST_BIN to a folder that holds: ${tools[*]}" >&2
    exit 2
  fi
  echo "Installing $* into $prefix" >&2
  rm -rf "$prefix"
  "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  touch "$prefix/.installed"
}

if [ -z "${PENSTOCK_TEST_BIN:-}" ]; then
  conda_install "$cache/kubernetes-1.34.3" "${packages[@]}"
  PENSTOCK_TEST_BIN="$cache/kubernetes-1.34.3/bin"
fi
for tool in "${tools[@]}"; do
  if [ ! -x "$PENSTOCK_TEST_BIN/$tool" ]; then
    echo "PENSTOCK_TEST_BIN: $PENSTOCK_TEST_BIN has no $tool; it must hold: ${tools[*]}" >&2
    exit 2
  fi
done

# Absolute, because the tests run from other folders.
PENSTOCK_TEST_BIN=$(cd "$PENSTOCK_TEST_BIN" && pwd)
export PENSTOCK_TEST_BIN
if [ -n "${PENSTOCK_TEST_CRDS:-}" ]; then
  PENSTOCK_TEST_CRDS=$(cd "$PENSTOCK_TEST_CRDS" && pwd)
  export PENSTOCK_TEST_CRDS
else
  unset PENSTOCK_TEST_CRDS
fi
# The connection tests hold more sockets than the usual limit of 1,024.
[ "$(ulimit -n)" = unlimited ] || [ "$(ulimit -n)" -ge 4096 ] || ulimit -n 4096
