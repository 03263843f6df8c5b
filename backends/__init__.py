"""Everything that talks to the outside: clusters, files, history, NVML and agents."""
