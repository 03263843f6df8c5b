"""The fields of a pod that are read, by their numbers in Kubernetes's protobuf encoding."""

import re
import time
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

from poolwatch.backends.objects.common import YEAR_9000

# Each field is `number name type`. A type with * repeats, and a name with ! differs from one replica to the next.
_MESSAGES = {
    "List": "1 metadata ListMeta, 2 items *Pod",
    "ListMeta": "2 resourceVersion string, 3 continue string",
    "Pod": "1 metadata Metadata, 2 spec Spec, 3 status Status",
    "Metadata": "1 !name string, 3 !namespace string, 5 !uid string, 8 !creationTimestamp Time,"
    " 9 !deletionTimestamp Time, 11 !labels *texts, 12 !annotations *texts, 13 !ownerReferences *Owner",
    "Owner": "1 kind string, 3 name string, 4 uid string, 5 apiVersion string, 6 controller bool",
    "Spec": "1 volumes *Volume, 2 containers *Container, 7 nodeSelector *texts, 10 !nodeName string,"
    " 18 affinity Affinity, 20 initContainers *Container, 22 tolerations *Toleration, 32 overhead *Amount,"
    " 33 topologySpreadConstraints *Spread, 38 schedulingGates *Named, 39 resourceClaims *Claim,"
    " 40 resources Resources, 43 schedulingGroup Group",
    "Volume": "1 !name string, 2 inline Source",
    "Source": "1 hostPath Present, 10 persistentVolumeClaim Claimed, 29 ephemeral Present",
    "Claimed": "1 claimName string",
    "Container": "1 name string, 6 ports *Port, 8 resources Resources, 11 readinessProbe Present,"
    " 24 restartPolicy string",
    "Port": "2 hostPort int32, 3 containerPort int32, 4 protocol string",
    "Resources": "1 limits *Amount, 2 requests *Amount",
    "Amount": "1 key string, 2 value Quantity",
    "Quantity": "1 text string",
    "Affinity": "1 nodeAffinity NodeAffinity, 2 podAffinity PodAffinity, 3 podAntiAffinity PodAffinity",
    "NodeAffinity": "1 requiredDuringSchedulingIgnoredDuringExecution NodeSelector",
    "NodeSelector": "1 nodeSelectorTerms *NodeTerm",
    "NodeTerm": "1 matchExpressions *Expression, 2 matchFields *FieldExpression",
    "Expression": "1 key string, 2 operator string, 3 values *string",
    "FieldExpression": "1 key string, 2 operator string, 3 !values *string",
    "PodAffinity": "1 requiredDuringSchedulingIgnoredDuringExecution *PodTerm",
    "PodTerm": "1 labelSelector Selector, 2 namespaces *string, 4 namespaceSelector Present",
    "Selector": "1 matchLabels *texts, 2 matchExpressions *Expression",
    "Toleration": "1 key string, 2 operator string, 3 value string, 4 effect string",
    "Spread": "3 whenUnsatisfiable string",
    "Named": "1 name string",
    "Claim": "1 name string, 3 resourceClaimName string, 4 resourceClaimTemplateName string",
    "Group": "1 podGroupName string",
    "Status": "1 phase string, 2 conditions *Condition, 4 reason string, 6 !podIP string, 7 !startTime Time,"
    " 8 containerStatuses *ContainerStatus, 10 initContainerStatuses *ContainerStatus, 11 nominatedNodeName string,"
    " 15 resourceClaimStatuses *ClaimStatus, 18 extendedResourceClaimStatus ExtendedClaim",
    "Condition": "1 type string, 2 status string, 4 !lastTransitionTime Time, 5 reason string, 6 message bytes",
    "ContainerStatus": "1 name string, 2 state State, 3 lastState State, 4 ready bool, 5 restartCount int32,"
    " 11 resources Resources, 14 allocatedResourcesStatus *Devices",
    "State": "1 waiting Waiting, 2 running Present, 3 terminated Terminated",
    "Waiting": "1 reason string, 2 message bytes",
    "Terminated": "1 exitCode int32, 3 reason string, 4 message bytes, 6 !finishedAt Time",
    "Devices": "1 name string, 2 !resources *Device",
    "Device": "1 resourceID string, 2 health string",
    "ClaimStatus": "1 name string, 2 resourceClaimName string",
    "ExtendedClaim": "1 requestMappings *Mapping, 2 resourceClaimName string",
    "Mapping": "2 resourceName string",
    "Entry": "1 key string, 2 value bytes",
    "Time": "1 seconds int64",
    "Present": "",
}
_Field = descriptor_pb2.FieldDescriptorProto


def _classes(own_fields: bool, *wanted: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="pod.proto", syntax="proto3")
    for title, fields in _MESSAGES.items():
        message = file.message_type.add(name=title)
        for number, marked, kind in map(str.split, filter(None, fields.split(","))):
            if own_fields or not marked.startswith("!"):
                name, base = marked.lstrip("!"), kind.lstrip("*")
                field = message.field.add(number=int(number), json_name=name)
                # As in the wire structs, so that helpers can take either.
                field.name = re.sub("[A-Z]+", r"_\g<0>", name).lower()
                field.label = _Field.LABEL_REPEATED if kind.startswith("*") else _Field.LABEL_OPTIONAL
                if base in _MESSAGES:
                    field.type, field.type_name = _Field.TYPE_MESSAGE, f".{base}"
                else:
                    # The entries of a map of texts stay encoded, which makes them keys for a cache.
                    field.type = getattr(_Field, f"TYPE_{'BYTES' if base == 'texts' else base.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in wanted]


WholeList, _Entry = _classes(True, "List", "Entry")
SharedList, SharedPod = _classes(False, "List", "Pod")


def entries(encoded: Any) -> dict[str, str]:
    return {entry.key: entry.value.decode(errors="replace") for entry in map(_Entry.FromString, encoded)}


def plain(message: Any) -> Any:
    """What the API server would have sent as JSON."""
    title = message.DESCRIPTOR.name
    if title == "Time":
        known = 0 < message.seconds < YEAR_9000
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(message.seconds)) if known else ""
    found: dict[str, Any] = {"exitCode": 0} if title == "Terminated" else {}
    for field, value in message.ListFields():
        if isinstance(value, Message):
            value = plain(value)
        elif isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif field.type == field.TYPE_BYTES:
            value = entries(value)
        elif field.message_type and field.message_type.name == "Amount":
            value = {amount.key: amount.value.text for amount in value}
        elif field.is_repeated:
            value = [*map(plain, value)] if field.message_type else [*value]
        found.update(value if field.name == "inline" else {field.json_name: value})
    return found
