"""Runs a Ray cluster of two nodes on loopback, until its standard input is closed."""

import sys

from ray.cluster_utils import Cluster

from tenon.serve._cluster import local_only

with local_only():
    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, include_dashboard=False, no_monitor=True)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
