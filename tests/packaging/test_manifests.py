"""Every manifest in deploy/, on a real API server."""

import pytest
import yaml

from tests.support.paths import ROOT

MANIFESTS = sorted((ROOT / "deploy").glob("*.yaml"))
# A dry run leaves no admission policy or CRD behind on the shared control plane.
VALIDATE = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")


@pytest.mark.parametrize("path", MANIFESTS, ids=lambda path: path.name)
def test_the_api_server_accepts(control_plane, path):
    objects = [each for each in yaml.safe_load_all(path.read_text()) if each]
    for namespace in {each["metadata"].get("namespace") for each in objects} - {None}:
        control_plane.create_namespace(namespace)
    assert control_plane.kubectl(*VALIDATE, input=path.read_text()).count("(server dry run)") == len(objects)


def test_a_misspelt_field_would_be_noticed(control_plane):
    with pytest.raises(RuntimeError, match="unknown field"):
        control_plane.kubectl(*VALIDATE, input=(ROOT / "deploy/reader.yaml").read_text().replace("verbs:", "verb:"))
