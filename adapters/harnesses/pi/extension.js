// The extension for Pi and OMP: follows the harness from session to session.

import { Adapter } from "../javascript/adapter.js";
import { McpClient } from "./mcp.js";
import { Session } from "./session.js";
import { registerTools } from "./tools.js";

const SWITCH_MS = 5000;
const COMPACTION_MS = 180_000;

// Pi loads the extension afresh for each session, and OMP once more for each subagent.
const shared = (globalThis[Symbol.for("transit.pi")] ??= { predecessor: undefined, adapters: new Set() });

export function extension(pi, settings) {
  const isOmp = "zod" in pi;
  const mcp = new McpClient(settings);
  let session = null;
  let adapter = null;

  function start(ctx) {
    const isSubagent = isOmp && ctx.mode === "print" && shared.adapters.size > 0;
    if (isSubagent) return;
    session = new Session(pi, ctx, isOmp);
    const registration = {
      harness: isOmp ? "omp" : "pi",
      session_id: session.id,
      cwd: ctx.cwd,
      title: pi.getSessionName(),
      status: ctx.isIdle() ? "idle" : "busy",
      replaces: shared.predecessor === session.id ? undefined : shared.predecessor,
    };
    shared.predecessor = undefined;
    shared.adapters.add((adapter = new Adapter(settings, registration, session)));
  }

  // A new conversation keeps the window's address. A resumed one has its own, and a fork gets one.
  async function stop(reason) {
    const leaving = adapter;
    session?.leave();
    shared.adapters.delete(leaving);
    session = adapter = null;
    if (!leaving) return;
    if (reason === "new" || reason === "reload") shared.predecessor = await leaving.handOver();
    else await leaving.end();
  }

  async function restart(reason, ctx) {
    await stop(reason);
    start(ctx);
  }

  pi.on("session_start", (_, ctx) => restart("reload", ctx));
  pi.on("session_before_switch", () => session?.pause(SWITCH_MS));
  pi.on("session_shutdown", async ({ reason }) => {
    mcp.close();
    await stop(reason);
  });
  pi.on("agent_start", () => {
    session?.resume();
    adapter?.link.report("busy", pi.getSessionName());
  });
  pi.on("agent_end", () => adapter?.link.report("idle", pi.getSessionName()));
  pi.on("message_end", ({ message }) => session?.expectResults(message));
  pi.on("tool_result", async (result, ctx) => {
    // An interrupted turn would store a message and not answer it. OMP shows an interruption only as an error.
    const mayBeInterrupted = isOmp ? result.isError : ctx.signal?.aborted;
    if (session?.endsStep(result) && !mayBeInterrupted) await adapter.courier.betweenSteps();
  });

  if (isOmp) {
    pi.on("session_switch", ({ reason }, ctx) => restart(reason, ctx));
    pi.on("session_branch", (_, ctx) => restart("fork", ctx));
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: [...systemPrompt, settings.instructions] }));
  } else {
    // Older Pis count as idle while they compact.
    pi.on("session_before_compact", ({ signal }) => session?.pause(COMPACTION_MS, signal));
    pi.on("session_compact", () => session?.resume());
    pi.on("session_compact_failed", () => session?.resume());
  }

  registerTools(pi, settings, async (tool, args, signal) => {
    await adapter?.link.announce(tool, args);
    return mcp.call(tool, args, signal);
  });
}
