"""The origin of a past moment, with the flags that lead to the cluster that was recorded."""

from poolwatch.backends.storage.history.reader import Recorded
from poolwatch.console.flags.options import Options
from poolwatch.core.model.fleet import Origin


def recorded_origin(options: Options, cluster: Recorded) -> Origin:
    if not options.is_cluster:
        return Origin(kind="demo" if options.demo else "local", name=cluster.name, simulated=options.demo)
    # Never the current context, which may be another cluster by the time that a command is run.
    context = options.context or cluster.name
    named = (
        ("kubeconfig", options.kubeconfig),
        ("context", None if context == "in-cluster" else context),
        ("as", options.as_user),
        *(("as-group", group) for group in options.as_groups),
    )
    flags = tuple(f"--{flag}={value}" for flag, value in named if value)
    return Origin(
        kind="cluster", name=cluster.name, server=cluster.server, cluster_uid=cluster.uid, kubectl_flags=flags
    )
