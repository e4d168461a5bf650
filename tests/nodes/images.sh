# shellcheck shell=bash
# Sourced by the scripts that make images with no registry. They run in the folder that the nodes import from.

# add_programs FOLDER PROGRAM...: copies programs of this machine to the same paths below FOLDER, with their libraries.
add_programs() {
  local folder=$1
  shift
  { printf '%s\n' "$@"; { ldd "$@" 2>/dev/null || true; } | grep -P '^\t' | grep -o '/[^ ]*'; } | sort -u |
    xargs -n 1 cp --parents --dereference --target-directory "$folder"
}

# pack NAMES CONFIG FOLDER...: writes an archive for containerd, with a layer for each folder. NAMES are the image's.
pack() {
  local names=$1 config=$2 layers=() sums=() work
  shift 2
  work=$(mktemp -d)
  for folder in "$@"; do
    layers+=("\"${#layers[@]}\"")
    tar --create --sort name --mtime @0 --file "$work/${#sums[@]}" --directory "$folder" .
    sums+=("\"sha256:$(sha256sum <"$work/${#sums[@]}" | cut -d ' ' -f 1)\"")
  done
  local IFS=,
  cat >"$work/config" <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": [${sums[*]}]}}
END
  echo "[{\"RepoTags\": [\"${names// /\",\"}\"], \"Config\": \"config\", \"Layers\": [${layers[*]}]}]" >"$work/manifest.json"
  (cd "$work" && tar --create -- *) >"$(basename "${*: -1}").tar"
  rm -r "$work"
}
