# Sourced by the other scripts, from the top of the checkout: puts what scripts/setup fetched within reach.
export PATH="$PWD/.venv/bin:$PATH"
newer_containerd=${NODEAGENT_CONTAINERD_SUITE:+$PWD/.cache/containerd-$NODEAGENT_CONTAINERD_SUITE/bin:}
export NODEAGENT_LAB_PATH="$newer_containerd${NODEAGENT_LAB_PATH:+$NODEAGENT_LAB_PATH:}$PWD/.cache/bin"
