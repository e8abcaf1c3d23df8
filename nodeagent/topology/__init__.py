"""Which CPUs, memory and devices a pod gets. The planners here are pure; `pods/topology/` applies them."""
