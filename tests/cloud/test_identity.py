"""ID tokens for a private start function. One server stands for it and for Google's endpoints."""

import base64
import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from regrade.cloud.client import Cloud
from regrade.demo.server import serving
from regrade.errors import UsageError


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, google):
    """google-auth has addresses of its own. Ours answers for IAM; none is reached."""
    send = requests.adapters.HTTPAdapter.send

    def guarded(adapter, request, **options):
        request.url = request.url.replace("https://iamcredentials.googleapis.com", google.url)
        if not request.url.startswith(f"{google.url}/"):
            raise requests.ConnectionError(request.url)
        return send(adapter, request, **{**options, "proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", guarded)


@pytest.fixture
def google():
    state = SimpleNamespace(issued=[], lifetime=3600, accepted=None, seen=[])

    def issue(audience):
        claims = {"aud": audience, "exp": int(time.time()) + state.lifetime, "n": len(state.issued)}
        parts = (
            base64.urlsafe_b64encode(json.dumps(p).encode()).decode() for p in ({}, claims, {})
        )
        state.issued.append(".".join(parts))
        return state.issued[-1]

    async def handle(request):
        if request.path == "/token":
            claims = jwt.decode((await request.post())["assertion"], verify=False)
            return web.json_response({"id_token": issue(claims["target_audience"])})
        if request.path == "/sts":
            assert (await request.post())["subject_token"] == "from-github"
            return web.json_response({"access_token": "federated", "expires_in": 3600})
        if request.path.endswith("/ci@rig.invalid:generateIdToken"):
            assert request.headers["Authorization"] == "Bearer federated"
            return web.json_response({"token": issue((await request.json())["audience"])})
        if not request.path.startswith("/runs/"):
            return web.Response(status=404)
        state.seen.append(token := request.headers["Authorization"].removeprefix("Bearer "))
        valid = token in state.issued[state.accepted :]
        valid = valid and jwt.decode(token, verify=False)["aud"] == state.url
        return web.json_response([], status=200 if valid else 401)

    with serving(handle) as state.url:
        yield state


@pytest.fixture(scope="module")
def private_key():
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()


@pytest.fixture(params=["key in a variable", "key in a file", "federation"])
def cloud(request, google, private_key, monkeypatch):
    info = {"type": "service_account", "project_id": "rig", "client_email": "ci@rig.invalid"}
    info |= {"private_key": private_key, "token_uri": f"{google.url}/token"}
    if request.param == "federation":
        Path("oidc").write_text("from-github")
        account = f"{google.url}/v1/projects/-/serviceAccounts/ci@rig.invalid"
        info = {
            "type": "external_account",
            "audience": "pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{google.url}/sts",
            "service_account_impersonation_url": f"{account}:generateAccessToken",
            "credential_source": {"file": "oidc"},
        }
    if request.param == "key in a variable":
        monkeypatch.setenv("GOOGLE_CREDENTIALS_JSON", json.dumps(info))
    else:
        Path("credentials.json").write_text(json.dumps(info))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "credentials.json")
    return Cloud(f"{google.url}/")


def test_a_token_is_kept_while_it_lasts_and_renewed_when_it_does_not(google, cloud):
    google.lifetime = 5
    cloud.report_names("r")
    google.lifetime = 3600
    cloud.report_names("r")
    cloud.report_names("r")
    google.accepted = 2
    cloud.report_names("r")
    assert [google.issued.index(token) for token in google.seen] == [0, 1, 1, 1, 2]
    google.accepted = 99
    with pytest.raises(UsageError, match=r"roles/run\.invoker"):
        cloud.report_names("r")
