"""Says what to do about a failed sign-in, in the words of the hub's config. The SDK's advice names its own classes."""

import re

import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

_SDK_WORDS = re.compile(r"ServerSettings|\w+Auth\b|OAuthApp|authorize_in_browser|\w+=")
_BY_REASON = {
    "pkce_not_advertised": (
        "If it does PKCE all the same, as Entra ID and Cognito do, set oauth.assume_pkce_support: true."
    ),
    "issuer_mismatch": "If you trust it, set oauth.skip_issuer_metadata_validation: true, or correct oauth.issuer.",
    "issuer_not_listed": "Set oauth.issuer to the one that you use.",
    "resource_mismatch": "Set oauth.resource to the one that you mean.",
    "metadata_not_found": "If you know its issuer, set oauth.issuer.",
    "insecure_server_url": "Use https, or set oauth.allow_insecure_http: true.",
    "scope_excluded": "Add the scope that the server asks for to oauth.scopes.",
    "scope_not_granted": "Add them to oauth.scopes, and allow the client those at the issuer.",
    "port_unavailable": "Free that port, or choose another in oauth.redirect_uri.",
    "invalid_settings": "Check the keys under oauth. A redirect_uri on this machine needs a port, which may be 0.",
    "registration_refused": "Register a client at the issuer yourself, and set oauth.issuer and oauth.client_id.",
    "network_error": "If your company signed its certificate, give the server a ca_file.",
}
_BY_CODE = {
    "invalid_target": "Set oauth.resource to what the issuer calls this server, or to false.",
    "invalid_resource": "Set oauth.resource to what the issuer calls this server, or to false.",
    "invalid_scope": "Set oauth.scopes to those that the issuer knows.",
    "invalid_client": "Check oauth.client_id and oauth.client_secret.",
    "unauthorized_client": "Check oauth.client_id, and what the issuer allows that client.",
}


def explain(error: OAuthError | ValueError) -> str:
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let the hub register itself. Register a client there by hand, and set "
            "oauth.issuer, oauth.client_id and oauth.redirect_uri. If it takes a Client ID Metadata Document, "
            "oauth.client_metadata_url will do."
        )
    sentences = [text.rstrip(".") + "." for text in re.split(r"(?<=\.) (?=[A-Z])", str(error))]
    said = [sentence for sentence in sentences if not _SDK_WORDS.search(sentence)]
    if not isinstance(error, OAuthError):
        return " ".join(said or [re.sub(r"(\w+)=", r"oauth.\1", sentences[0])])
    if error.description:
        said.append(f"The issuer says: {error.description[:300]!r}.")
    code = error.error_code or ""
    if code == "invalid_request" and "resource" in (error.description or ""):  # So say Cognito and Entra ID.
        code = "invalid_target"
    if advice := _BY_CODE.get(code) or _BY_REASON.get(error.reason):
        said.append(advice)
    return " ".join(said) or error.reason
