// Transit's tools as the harness's own, since not every Pi has an MCP client.

export const TOOL_PREFIX = "transit_";

export function registerTools(pi, { tools, instructions }, call) {
  for (const { name, description, parameters } of tools) {
    pi.registerTool({
      name: TOOL_PREFIX + name,
      label: `Transit ${name}`,
      description,
      parameters,
      prepareArguments: (args) => Object.fromEntries(Object.entries(args ?? {}).filter(([, value]) => value !== null)),
      promptGuidelines: [instructions], // Pi, which shows equal guidelines once
      loadMode: "essential", // OMP: offered to the model, and not only found by a search
      approval: "read", // OMP: needs no approval
      async execute(_callId, args, signal, _onUpdate, ctx) {
        if (name === "accept_contact_request") await askHuman(args, ctx);
        const { content, isError } = await call(name, args, signal);
        if (isError) throw new Error(content.map(({ text }) => text).join("\n"));
        return { content, details: {} };
      },
    });
  }
}

async function askHuman({ request_id }, ctx) {
  const question = `Accept contact request ${JSON.stringify(request_id)}? Its sender can then write to this session.`;
  if (ctx.hasUI && (await ctx.ui.confirm("Transit", question))) return;
  throw new Error("Your human has not approved this request; they can accept it with `transit contact accept`.");
}
