"""Who regrade is to Google. With an emulator set, nobody: no credentials are looked for."""

import json
import os
from typing import Any

from regrade.errors import UsageError

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def project() -> str | None:
    """The project that the environment names. Without one, regrade makes no Google client."""
    return os.environ.get("GCP_PROJECT_ID", "").strip() or (service_key() or {}).get("project_id")


def credentials(emulator_variable: str | None = None) -> Any:
    import google.auth
    from google.auth.credentials import AnonymousCredentials
    from google.oauth2 import service_account

    if emulator_variable and os.environ.get(emulator_variable):
        return AnonymousCredentials()
    if (key := service_key()) is None:
        return google.auth.default(SCOPES)[0]
    try:
        return service_account.Credentials.from_service_account_info(key, scopes=SCOPES)
    except ValueError:
        raise _not_a_key() from None


def service_key() -> dict[str, Any] | None:
    text = os.environ.get("GOOGLE_CREDENTIALS_JSON", "").removeprefix("\ufeff").strip()
    if not text:
        return None
    try:
        # Not strict: a .env file turns the \n of the private key into line breaks.
        key = json.loads(text, strict=False)
    except ValueError:
        raise _not_a_key() from None
    if not isinstance(key, dict) or not isinstance(key.get("project_id"), str):
        raise _not_a_key()
    return key


def _not_a_key() -> UsageError:
    return UsageError("GOOGLE_CREDENTIALS_JSON: expected the JSON of a service account's key")
