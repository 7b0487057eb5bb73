"""ID tokens for calling a private function, renewed as they expire."""

from typing import Any

from google.auth import external_account, impersonated_credentials
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request
from google.oauth2 import credentials as users
from google.oauth2 import id_token, service_account

from regrade.backends.google.credentials import SCOPES, credentials, service_key
from regrade.errors import RegradeError, UsageError


class Identity:
    def __init__(self, audience: str) -> None:
        self._request = Request()
        try:
            self._tokens = _token_source(credentials(), audience, self._request)
        except GoogleAuthError as error:
            raise UsageError(f"cloud: no Google credentials to call it with. {error}") from None

    def token(self, renew: bool = False) -> str:
        tokens = self._tokens
        if renew or not tokens.valid:
            try:
                tokens.refresh(self._request)
            except GoogleAuthError as error:
                raise RegradeError(f"Google gave no ID token: {error}") from None
        return str(tokens.id_token if isinstance(tokens, users.Credentials) else tokens.token)


def _token_source(found: Any, audience: str, request: Any) -> Any:
    if isinstance(found, external_account.Credentials):
        found = _impersonation(found)
    if isinstance(found, impersonated_credentials.Credentials):
        return impersonated_credentials.IDTokenCredentials(found, audience, include_email=True)
    if isinstance(found, users.Credentials):
        # A person's gcloud login: Cloud Run takes the ID token that comes with each refresh.
        return found
    if key := service_key():
        signed = service_account.IDTokenCredentials
        return signed.from_service_account_info(key, target_audience=audience)
    return id_token.fetch_id_token_credentials(audience, request)


def _impersonation(federated: Any) -> Any:
    """Workload Identity Federation gives no ID token itself; its service account does."""
    if not (account := federated.service_account_email):
        raise UsageError("cloud: Workload Identity Federation needs a service account to act as")
    info = dict(federated.info)
    del info["service_account_impersonation_url"]
    source = type(federated).from_info(info, scopes=SCOPES)
    return impersonated_credentials.Credentials(source, account, SCOPES)
