"""Asks the API server who the caller is and what the caller may do. Any signed-in user may ask."""

from typing import Any

import msgspec

from poolwatch.backends.kube.api import Api
from poolwatch.backends.kube.errors import ApiError


class _User(msgspec.Struct):
    username: str | None = None


class _Status(msgspec.Struct, rename="camel"):
    allowed: bool | None = None
    user_info: _User | None = None


class _Review(msgspec.Struct):
    status: _Status


async def _review(api: Api, group: str, kind: str, body: dict[str, Any]) -> _Status:
    review = msgspec.json.encode({"apiVersion": f"{group}/v1", "kind": kind, **body})
    try:
        reply = await api.send("POST", f"/apis/{group}/v1/{kind.lower()}s", review, timeout=10)
        return msgspec.json.decode(reply, type=_Review).status
    except (ApiError, msgspec.DecodeError):
        return _Status()  # Some proxies in front of an API server pass on only reads.


async def user_name(api: Api) -> str | None:
    user = (await _review(api, "authentication.k8s.io", "SelfSubjectReview", {})).user_info
    return user.username if user else None


async def may(api: Api, verb: str, resource: str, namespace: str | None = None) -> bool | None:
    """`resource` is spelled as for kubectl, such as `jobs.batch` or `pods/log`. None if the server will not say."""
    name, _, subresource = resource.partition("/")
    plural, _, group = name.partition(".")
    asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource, "namespace": namespace or ""}
    spec = {"spec": {"resourceAttributes": asked}}
    return (await _review(api, "authorization.k8s.io", "SelfSubjectAccessReview", spec)).allowed
