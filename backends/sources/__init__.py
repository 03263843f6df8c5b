"""Where Fleets come from: a cluster, saved files, this host or Containarium."""
