// The official TypeScript client, given only the hub's URL. It prints the consent page's URL, reads the URL that the
// browser was sent to, and then prints what it saw. Its arguments: the package's folder, that URL, the redirect URI,
// and optionally the URL of its metadata document.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [folder, url, redirectUrl, clientMetadataUrl] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = createRequire(`${folder}/`)(
  "@modelcontextprotocol/client",
);

const kept = {};
const requests = [];
const authProvider = {
  redirectUrl,
  clientMetadataUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (page) => console.log(page.href),
};

async function recordingFetch(target, options) {
  const response = await fetch(target, options);
  requests.push(`${response.status} ${new URL(target).pathname}`);
  return response;
}

const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider, fetch: recordingFetch });
const newClient = () => new Client({ name: "test", version: "1" });

const refused = newTransport();
try {
  await newClient().connect(refused);
  throw new Error("The hub asked for no token.");
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
}
for await (const line of createInterface({ input: process.stdin })) {
  await refused.finishAuth(new URL(line).searchParams);
}

const client = newClient();
await client.connect(newTransport());
const whoami = async () => (await client.callTool({ name: "whoami", arguments: {} })).structuredContent.address;
const addresses = [await whoami()];

const first = kept.tokens;
kept.tokens = { ...first, access_token: "tra_expired" };
addresses.push(await whoami());

await client.close();
console.log(JSON.stringify({ addresses, requests, clientId: kept.client.client_id, tokens: [first, kept.tokens] }));
