// Transit's tools as the harness's own, since not every Pi has an MCP client.

export const TOOL_PREFIX = "transit_";

// What the human is asked, and what the model is told without a yes. A tool may have words of its own.
const usualWording = (name, args) => ({
  question: `Allow ${name} with ${JSON.stringify(args)}?`,
  declined: `Your human has not approved ${name}; ask them before you call it again.`,
});
const OWN_WORDING = {
  accept_contact_request: (_name, { request_id }) => ({
    question: `Accept contact request ${JSON.stringify(request_id)}? Its sender can then write to this session.`,
    declined: "Your human has not approved this request; they can accept it with `transit contact accept`.",
  }),
};

export function registerTools(pi, { tools, instructions, needsApproval, ignoredArguments }, { call, whileAsking }) {
  // Pi checks the arguments against the schema, before Transit could overlook these.
  const counts = ([key, value]) => value !== null && !ignoredArguments.includes(key);
  for (const { name, title, description, parameters } of tools) {
    pi.registerTool({
      name: TOOL_PREFIX + name,
      label: `Transit: ${title}`,
      description,
      parameters,
      prepareArguments: (args) => Object.fromEntries(Object.entries(args ?? {}).filter(counts)),
      promptGuidelines: [instructions], // Pi, which shows equal guidelines once
      loadMode: "essential", // OMP: offered to the model, and not only found by a search
      approval: "read", // OMP does not ask. Pi never does, so `execute` asks for both.
      async execute(_callId, args, signal, _onUpdate, ctx) {
        if (needsApproval.includes(name)) await whileAsking(TOOL_PREFIX + name, () => askHuman(name, args, ctx));
        const { content, isError } = await call(name, args, signal);
        if (isError) throw new Error(content.map(({ text }) => text).join("\n"));
        return { content, details: {} };
      },
    });
  }
}

async function askHuman(name, args, ctx) {
  const { question, declined } = (OWN_WORDING[name] ?? usualWording)(name, args);
  if (ctx.hasUI && (await ctx.ui.confirm("Transit", question))) return;
  throw new Error(declined);
}
