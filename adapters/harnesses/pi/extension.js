// The extension for Pi and OMP: follows the harness from session to session.

import { Adapter } from "../javascript/adapter.js";
import { Activity } from "./activity.js";
import { editedBy } from "./edits.js";
import { McpClient } from "./mcp.js";
import { Session, inUsersRole } from "./session.js";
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
  let activity = null;
  let rewritesRoles = false;

  function start(ctx) {
    const isSubagent = isOmp && ctx.mode === "print" && shared.adapters.size > 0;
    if (isSubagent) return;
    session = new Session(pi, ctx, isOmp, keepInUsersRole);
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
    activity = new Activity(registration.status, (status, need) => {
      adapter?.link.report(status, pi.getSessionName(), need);
    });
  }

  // OMP shows the model a quiet message as the developer's, which outranks the user. It copies the conversation for
  // each request once there is such a handler, so a session gets one only with its first quiet message.
  function keepInUsersRole() {
    if (!isOmp || rewritesRoles) return;
    rewritesRoles = true;
    pi.on("context", ({ messages }) => ({ messages: messages.map(inUsersRole) }));
  }

  // A new conversation keeps the window's address. A resumed one has its own, and a fork gets one.
  async function stop(reason) {
    const leaving = adapter;
    session?.leave();
    shared.adapters.delete(leaving);
    session = adapter = activity = null;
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
    activity?.turnStarted();
  });
  pi.on("agent_end", (event, ctx) => activity?.turnEnded(event, ctx.signal?.aborted));
  pi.on("message_end", ({ message }) => session?.expectResults(message));
  pi.on("tool_result", async (result, ctx) => {
    const [parent] = shared.adapters; // A subagent has no adapter of its own.
    (adapter ?? parent)?.link.reportEdits(editedBy(result, ctx.cwd, isOmp));
    // An interrupted turn would store a message and not answer it. OMP shows an interruption only as an error.
    const mayBeInterrupted = isOmp ? result.isError : ctx.signal?.aborted;
    if (session?.endsStep(result) && !mayBeInterrupted) await adapter.courier.betweenSteps();
  });

  if (isOmp) {
    pi.on("session_switch", ({ reason }, ctx) => restart(reason, ctx));
    pi.on("session_branch", (_, ctx) => restart("fork", ctx));
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: [...systemPrompt, settings.instructions] }));
    pi.on("tool_approval_requested", (call) => activity?.dialogOpened(call.toolCallId, "permission", call.toolName));
    pi.on("tool_approval_resolved", (call) => activity?.dialogClosed(call.toolCallId));
    pi.on("tool_execution_start", (call) => {
      if (call.toolName === "ask") activity?.dialogOpened(call.toolCallId, "question");
    });
    pi.on("tool_execution_end", (call) => activity?.dialogClosed(call.toolCallId));
  } else {
    pi.on("ui_prompt_start", () => activity?.dialogOpened("prompt", "dialog", session.toolInUse()));
    pi.on("ui_prompt_end", () => activity?.dialogClosed("prompt"));
    // Older Pis count as idle while they compact.
    pi.on("session_before_compact", ({ signal }) => session?.pause(COMPACTION_MS, signal));
    pi.on("session_compact", () => session?.resume());
    pi.on("session_compact_failed", () => session?.resume());
  }

  registerTools(pi, settings, {
    async call(tool, args, signal) {
      await adapter?.link.announce(tool, args);
      return mcp.call(tool, args, signal);
    },
    // Only a recent Pi tells of an extension's dialog itself.
    async whileAsking(tool, ask) {
      activity?.dialogOpened(ask, "permission", tool);
      return ask().finally(() => activity?.dialogClosed(ask));
    },
  });
}
