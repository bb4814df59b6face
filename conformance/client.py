"""The client that the suite starts. It lists a server's tools, and calls them over our transport."""

import json
import os
import sys

import httpx2
from mcp.client.auth import OAuthClientProvider
from mcp.client.auth.extensions.client_credentials import (
    ClientCredentialsOAuthProvider,
    PrivateKeyJWTOAuthProvider,
    SignedJWTParameters,
)
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata

from algenta_contract.config._endpoint import resolve_endpoint
from algenta_contract.engine._connection import connection_to
from algenta_contract.engine._loop import run

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
CALLBACK = "http://127.0.0.1/callback"  # Read from a redirect, and never requested.
CLIENT_ID_URL = "https://conformance-test.local/client-metadata.json"  # The suite compares it, as text.
EXAMPLES = {"number": 1, "integer": 1, "boolean": True, "object": {}, "array": []}


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


def oauth(url):
    """The SDK's OAuth client, as a user would pass it in `auth=`."""
    storage, answer, client_id = Storage(), {}, CONTEXT.get("client_id")
    if SCENARIO == "auth/client-credentials-basic":
        return ClientCredentialsOAuthProvider(url, storage, client_id, CONTEXT["client_secret"])
    if SCENARIO == "auth/client-credentials-jwt":
        signer = SignedJWTParameters(
            issuer=client_id,
            subject=client_id,
            signing_key=CONTEXT["private_key_pem"],
            signing_algorithm=CONTEXT["signing_algorithm"],
        )
        return PrivateKeyJWTOAuthProvider(url, storage, client_id, signer.create_assertion_provider())
    if client_id:
        storage.client = OAuthClientInformationFull(
            client_id=client_id,
            client_secret=CONTEXT["client_secret"],
            redirect_uris=[CALLBACK],
            token_endpoint_auth_method="client_secret_basic",
        )

    async def visit(page):
        async with httpx2.AsyncClient(trust_env=False) as browser:
            answer.update((await browser.get(page)).next_request.url.params)

    async def returned():
        return AuthorizationCodeResult(**answer)

    metadata = OAuthClientMetadata(client_name="algenta-contract", redirect_uris=[CALLBACK])
    return OAuthClientProvider(url, metadata, storage, visit, returned, CLIENT_ID_URL)


def calls(tools):
    """The calls that the scenario asks for, or else one of each tool."""
    if "json_schema_echo" in tools:
        return [("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"].input_schema})]
    if "toolCalls" in CONTEXT:
        return [(call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    return [(name, required_by(tool.input_schema)) for name, tool in tools.items()]


def required_by(schema):
    return {n: EXAMPLES.get(schema["properties"][n].get("type"), "text") for n in schema.get("required", ())}


def main(url):
    auth = oauth(url) if SCENARIO.startswith("auth/") else None
    connection = connection_to(resolve_endpoint(base_url=url, api_key="", auth=auth, read_timeout=10))
    tools = {tool.name: tool for tool in run(connection.list_tools(accept_stale=False))}
    if SCENARIO != "json-schema-ref-no-deref":  # Its server lists a tool, but cannot run it.
        for name, arguments in calls(tools):
            print(run(connection.call_tool(tools[name], arguments)))


if __name__ == "__main__":
    main(sys.argv[1])
