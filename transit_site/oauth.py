"""How django-oauth-toolkit is set up, as MCP's authorization specification wants it."""

from typing import Any

from mesh.protocol import limits

_STRICT = ("IMPLICIT_GRANT", "PASSWORD_GRANT", "PKCE_METHOD", "AUTHZ_RESPONSE_ISS", "TOKEN_STORAGE")


def issuer_at(url: str) -> str:
    """Clients drop a default port, and then compare URLs letter by letter."""
    return url.removesuffix(":443" if url.startswith("https:") else ":80")


def provider_settings(issuer: str, resource: str) -> dict[str, Any]:
    return {f"COMPLIANT_BCP_RFC9700_{rule}": True for rule in _STRICT} | {
        # With these, no URL in the metadata depends on what a proxy has made of the request.
        "OIDC_ISS_ENDPOINT": issuer,
        "OAUTH2_PROTECTED_RESOURCE_IDENTIFIER": resource,
        "OAUTH2_PROTECTED_RESOURCE_NAME": "Transit",
        # This server has no other grant. The usual one would check a password, past the console's throttle.
        "OAUTH2_SERVER_CLASS": "oauthlib.oauth2.WebApplicationServer",
        "OAUTH2_GRANT_TYPES_SUPPORTED": ["authorization_code", "refresh_token"],
        "OAUTH2_RESPONSE_TYPES_SUPPORTED": ["code"],
        "OAUTH2_TOKEN_ENDPOINT_AUTH_METHODS_SUPPORTED": ["none", "client_secret_basic", "client_secret_post"],
        "OAUTH2_BACKEND_CLASS": "mesh.ledger.oauth.tokens.Backend",
        "OAUTH2_VALIDATOR_CLASS": "mesh.ledger.oauth.tokens.Validator",
        "ACCESS_TOKEN_GENERATOR": "mesh.ledger.oauth.tokens.new_access_token",
        "REFRESH_TOKEN_GENERATOR": "mesh.ledger.oauth.tokens.new_refresh_token",
        "AUTHORIZATION_CODE_EXPIRE_SECONDS": limits.OAUTH_CODE_SECONDS,
        "ACCESS_TOKEN_EXPIRE_SECONDS": limits.OAUTH_ACCESS_SECONDS,
        "SCOPES": {"mcp": "Act as a guest, within its permissions"},
        "ALLOW_LOCALHOST_LOOPBACK": True,  # A program on the browser's machine may listen on any port.
        # These two only advertise what `mesh.ledger.oauth.clients` does.
        "DCR_ENABLED": True,
        "CIMD_ENABLED": True,
    }
