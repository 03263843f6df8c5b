"""A cluster of one real node: a kubelet, containerd and a control plane, in namespaces that end with the test."""

import contextlib
import inspect
import json
import os
import shutil
from pathlib import Path

from tests.support import nvml
from tests.support.cluster_client import ignoring
from tests.support.control_plane import ControlPlane, binary, write_kubeconfig
from tests.support.daemons import Daemon
from tests.support.node import device_plugin, images
from tests.support.node.fetched import FETCHED, require_a_machine_that_can
from tests.support.node.namespaces import OUTER_ID, Doorway, Namespaces
from tests.support.waiting import until

NAME = "gpu-1"
# The node's address, and that of the Service `kubernetes`, so that pods need no kube-proxy.
_ADDRESS = "10.96.0.1"
PATIENCE = 180

_MOUNTS = """
    mount -n -t proc proc /proc
    mount -n -t sysfs sysfs /sys
    mount -n -t cgroup2 -o ro cgroup2 /sys/fs/cgroup
    for folder in /var/lib /var/log; do mount -n -t tmpfs -o mode=755 tmpfs $folder; done
    mount -n --bind /dev/null /dev/kmsg
"""
# After the host's folders are shared, since they may lie under what this hides.
_MACHINE = f"""
    for folder in /home /tmp; do mount -n -t tmpfs tmpfs $folder; done
    mount -n --make-rshared /
    : >/run/resolv.conf
    [ ! -e /etc/resolv.conf ] || mount -n --bind /run/resolv.conf /etc/resolv.conf
    echo {NAME} >/proc/sys/kernel/hostname || hostname {NAME}
    ip link set lo up
    ip address add {_ADDRESS}/32 dev lo
"""
_CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{images.BUSYBOX}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
disable_hugetlb_controller = true
cni = {{bin_dir = "/opt/runtime/lib/cni", conf_dir = "/opt/node/cni"}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc = {{runtime_type = "io.containerd.runc.v2", options = {{BinaryName = "/opt/node/runc-by-default"}}}}
nvidia = {{runtime_type = "io.containerd.runc.v2", options = {{BinaryName = "/opt/node/nvidia"}}}}
"""
_ADDRESSES = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": f"{_ADDRESS}/32"}]}
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": _ADDRESSES}],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "1Mi"},
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "nodeStatusUpdateFrequency": "1s",
    "resolvConf": "",
}


class RealNode(ControlPlane):
    """Tests reach its API server on loopback, like any other control plane's."""

    server_names = (*ControlPlane.server_names, _ADDRESS)
    unused_admission = ("TaintNodesByCondition",)

    def __init__(self, folder, labels=None):
        require_a_machine_that_can()
        # First, since the port that the control plane picks would not stay free for the length of a build.
        self._archives = images.archives()
        inside = [f"--bind-address={_ADDRESS}", f"--advertise-address={_ADDRESS}", "--secure-port=443"]
        super().__init__(folder, apiserver_args=inside)
        self.shared = self.folder / "node"
        self._labels = labels or {}
        self._plugins = []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            archives = [stack.enter_context(archive) for archive in self._archives]
            self.inside = stack.enter_context(Namespaces())
            stack.enter_context(Doorway(self.inside, self._port, (_ADDRESS, 443)))
            self._furnish()
            stack.callback(super().__exit__)
            self._start_inside("containerd", "containerd --config=/opt/node/containerd.toml")
            super().__enter__()
            for archive in archives:
                self.inside.run("ctr --connect-timeout=120s --namespace=k8s.io images import -", archive)
            self.start_kubelet()
            self.wait(self._is_ready)
            self.label(self._labels)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        for plugin in self._plugins:
            plugin.stop()
        super().__exit__()
        if stack := vars(self).pop("_stack", None):
            stack.close()

    def _furnish(self):
        files = {
            "containerd.toml": _CONTAINERD,
            "cni/pods.conflist": json.dumps(_NETWORK),
            "kubelet.json": json.dumps(_KUBELET),
        }
        for name in ("cni", "driver", "plugins"):
            (self.shared / name).mkdir(parents=True)
        for name, text in files.items():
            (self.shared / name).write_text(text)
        for name in ("runc-by-default", "nvidia"):
            Path(shutil.copy(Path(__file__).with_name("runtime.sh"), self.shared / name)).chmod(0o755)
        shutil.copy(
            Path(nvml.environment(self.shared / "driver", [])["LD_LIBRARY_PATH"], nvml.LIBRARY), self.shared / "driver"
        )
        cluster = self.cluster | {"server": f"https://{_ADDRESS}"}
        write_kubeconfig(self.shared / "kubeconfig", cluster, {"token": self.token})
        for path in (self.shared, *self.shared.rglob("*")):
            os.chown(path, OUTER_ID, OUTER_ID)
        # The host's folders may lie under those that are about to be hidden, so they wait elsewhere.
        self.inside.run("mount -n -t tmpfs -o mode=755 tmpfs /run")
        self.inside.share(FETCHED / "runtime", "/run/shared/runtime")
        self.inside.share(binary("kubelet").parent, "/run/shared/kubernetes")
        self.inside.share(self.shared, "/run/shared/node", writable=True)
        self.inside.run(
            f"""{_MOUNTS}
            mount -n --rbind /run/shared /opt
            mkdir -p {device_plugin.FOLDER}
            mount -n --bind /opt/node/plugins {device_plugin.FOLDER}
            {_MACHINE}"""
        )

    def _start(self, name, *arguments):
        if name in ("kube-scheduler", "kube-controller-manager"):
            arguments += (f"--kubeconfig={self.shared / 'kubeconfig'}",)
        if name == "kube-controller-manager":
            key = self.folder / "accounts.key"
            arguments += (f"--root-ca-file={self.ca_file}", f"--service-account-private-key-file={key}")
        self.daemons[name] = Daemon(self.inside.on_its_network(binary(name), *arguments), self.folder / f"{name}.log")

    def _start_inside(self, name, command):
        script = f"echo $$ >/run/{name}.pid; exec {command}"
        self.daemons[name] = Daemon(self.inside.command("sh", "-c", script), self.folder / f"{name}.log")

    def start_kubelet(self):
        flags = f"--config=/opt/node/kubelet.json --kubeconfig=/opt/node/kubeconfig --node-ip={_ADDRESS}"
        self._start_inside("kubelet", f"/opt/kubernetes/kubelet {flags} --hostname-override={NAME}")

    def stop_kubelet(self):
        self.inside.run("kill $(cat /run/kubelet.pid)")
        self.daemons["kubelet"].process.wait(PATIENCE)
        self.daemons.pop("kubelet").stop()
        (self.shared / "plugins/kubelet.sock").unlink(missing_ok=True)

    def _is_ready(self):
        conditions = self.get("Node", NAME)["status"]["conditions"]
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    def wait(self, condition):
        """What does not exist yet is waited for too. A failure shows the state of the pods."""

        def holds():
            for daemon in self.daemons.values():
                daemon.check()
            with ignoring(400, 404, 429, 500, 503):
                return condition()

        try:
            return until(holds, PATIENCE, every=0.1)
        except AssertionError as error:
            error.add_note(inspect.getsource(condition) + self.kubectl("get", "pods", "--all-namespaces"))
            warnings = "--field-selector=type=Warning,reason!=MissingClusterDNS"
            error.add_note(self.kubectl("get", "events", "--all-namespaces", warnings)[-3000:])
            raise

    def label(self, labels):
        self.patch("Node", NAME, {"metadata": {"labels": labels}})

    def set_cards(self, gpus, **host):
        """What NVML sees in the containers that are given it."""
        nvml.environment(self.shared / "driver", gpus, **host)

    def make_nvidia_the_default_runtime(self, default=True):
        mark = self.shared / "nvidia-is-default"
        mark.touch() if default else mark.unlink(missing_ok=True)

    def offer(self, devices, resource="nvidia.com/gpu"):
        plugin = device_plugin.DevicePlugin(self.inside.path(device_plugin.FOLDER), resource, devices)
        self._plugins.append(plugin)
        plugin.start()
        self.wait(lambda: self.allocatable(resource) == len(devices))
        return plugin

    def allocatable(self, resource="nvidia.com/gpu"):
        return int(self.get("Node", NAME)["status"]["allocatable"].get(resource, 0))

    def running(self, namespace, prefix, other_than=None):
        """Waits for a pod whose containers all run."""

        def found():
            for pod in self.list("Pod", namespace):
                metadata, states = pod["metadata"], pod["status"].get("containerStatuses", ())
                fresh = metadata["uid"] != other_than and "deletionTimestamp" not in metadata
                if metadata["name"].startswith(prefix) and fresh and states and all(each["ready"] for each in states):
                    return pod
            return None

        return self.wait(found)

    def log(self, pod):
        metadata = pod["metadata"]
        return self.request("GET", f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}/log")["text"]
