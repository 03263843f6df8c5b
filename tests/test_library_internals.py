"""What Poolwatch takes from libraries beyond their public interfaces. If one fails, mend the module that it names."""

import asyncio.sslproto
import inspect
import json
import ssl

import msgspec
import pytest
from kubernetes_asyncio.client import Configuration, CoreV1Api
from kubernetes_asyncio.client.rest import RESTClientObject

from poolwatch.backends.decoding import complaints
from poolwatch.backends.kube.target import Target
from poolwatch.backends.kube.transport import Transport, routed_client
from poolwatch.console.app.discreet import DiscreetApp
from poolwatch.widgets.plotting import colour, plotted


def complaint(text, kind=msgspec.Raw):
    with pytest.raises(msgspec.DecodeError) as caught:
        msgspec.json.decode(text, type=kind)
    return caught.value


def test_complaints_reads_where_msgspec_stopped():
    assert complaints.first_value_ends_at(complaint(b'{"a":1},{')) == 7
    assert complaints.is_cut_short(complaint(b'{"a":'))
    assert not complaints.is_cut_short(complaint(b'{"a":!}'))
    assert complaints.cause_and_offset(complaint(b'{"a":!}')) == ("invalid character", 5)


def test_complaints_names_the_setting_at_fault():
    section = msgspec.defstruct("Section", [("days", int | None)])
    assert complaints.in_toml_terms(complaint(b'{"days":{}}', section)) == "days: Expected `int`, got a table"
    assert complaints.in_toml_terms(complaint(b"{}", section)) == "Missing required field `days`"


def test_plotting_gets_the_size_and_colour_that_it_asks_for():
    lines = plotted(300, 70, lambda figure: figure.plot([0, 1], [0, 1], color=colour("warn"), marker="x"))
    assert (len(lines), {len(line) for line in lines}) == (70, {300})
    assert ("x", "warn") in lines[0]


async def test_transport_has_every_attribute_that_the_rest_client_reads():
    theirs = RESTClientObject(Configuration())
    ours = Transport(Target("test", "https://127.0.0.1"), ssl.create_default_context())
    await theirs.close()
    await ours.close()
    assert [name for name in vars(theirs) if not hasattr(ours, name)] == []
    assert {"headers", "body", "_preload_content"} <= inspect.signature(RESTClientObject.request).parameters.keys()


async def test_transport_routes_every_request_of_the_generated_client():
    sent = []

    async def send(method, path, query, _headers, body):
        sent.append((method, path, dict(query), body))
        return json.dumps({"metadata": {"name": "a/b", "uid": "u"}}).encode()

    node = await CoreV1Api(await routed_client(send)).patch_node("a/b", {"spec": {}}, dry_run="All")
    assert sent == [("PATCH", "/api/v1/nodes/a%2Fb", {"dryRun": "All"}, {"spec": {}})]
    assert node.metadata.uid == "u"


async def test_routed_clients_load_the_authorities_once_and_keep_their_own_routes(monkeypatch):
    def route(uid):
        async def send(*_):
            return json.dumps({"metadata": {"uid": uid}}).encode()

        return send

    first = await routed_client(route("first"))
    monkeypatch.delattr(ssl, "create_default_context")
    second = await routed_client(route("second"))
    assert [(await CoreV1Api(each).read_node("n")).metadata.uid for each in (first, second)] == ["first", "second"]


async def test_discreet_ends_the_app_without_printing_its_variables(capfd):
    class Crashing(DiscreetApp):
        causes = []

        def crashed(self, error):
            self.causes.append(error)

        def on_mount(self):
            token = "hunter" + str(2)
            raise LookupError(len(token))

    app = Crashing()
    assert not app.exiting
    await app.run_async(headless=True)
    assert [type(cause) for cause in app.causes] == [LookupError]
    assert "hunter2" not in "".join(capfd.readouterr())
    app.exit()
    assert app.exiting


def test_asyncio_sizes_a_tls_connections_buffer_by_a_class_attribute():
    assert "bytearray(self.max_size)" in inspect.getsource(asyncio.sslproto.SSLProtocol.__init__)
