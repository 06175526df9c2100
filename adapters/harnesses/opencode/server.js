// The plugin's half in OpenCode's server: adds the tools, and passes on what the sessions do.

import { dataFolder } from "../javascript/adapter.js";
import { editedBy } from "./edits.js";
import { Fleet } from "./fleet.js";
import { Guest } from "./guest.js";
import { Sessions, TOOL_PREFIX } from "./sessions.js";
import { takeTurns } from "./turns.js";
import { Window } from "./window.js";

// A call that moves files lasts as long as bytes move.
const CALL_TIMEOUT_MS = 7 * 24 * 3600 * 1000;
const INTERRUPTED = "User aborted the command"; // OpenCode gives the hook no other sign of it.
const FOLLOWED = /^(session\.(created|updated|deleted|status|error)|(permission|question)\.(asked|replied|rejected))$/;

export function server({ client, directory }, settings) {
  let member = null; // a Fleet or a Guest, once the configuration says which
  let queue = Promise.resolve();

  // Changes are followed one at a time, and none that fails may fail the user's turn.
  const inOrder = (step) => (queue = queue.then(() => member && step()).catch(() => {}));
  const window = new Window(directory, (id) => inOrder(async () => member.shown(id && (await sessions.rootOf(id)))));
  const sessions = new Sessions(client, window);

  async function follow({ type, properties }) {
    const { info, sessionID, status, error, requestID } = properties;
    if (type === "session.deleted") return member.deleted(info.id);
    if (type === "session.status") sessions.setBusy(sessionID, status.type !== "idle");
    else if (type === "session.error") sessions.noteError(sessionID, error);
    else if (type.endsWith(".asked")) await sessions.openDialog(properties);
    else if (requestID) sessions.closeDialog(requestID);
    else sessions.remember(info);
    const id = sessionID ?? info.id;
    const rootId = await sessions.rootOf(id);
    return type === "session.created" && id === rootId ? member.created(id) : member.changed(rootId);
  }

  return {
    async config(config) {
      const tools = configure(config, settings);
      if (tools.enabled === false) return;
      if (tools.type === "remote") member ??= new Guest(tools, sessions, window);
      else member ??= new Fleet(settings, directory, sessions, window);
    },
    async event({ event }) {
      if (FOLLOWED.test(event.type)) inOrder(() => follow(event));
    },
    async "tool.execute.before"({ tool, sessionID }, { args }) {
      if (!tool.startsWith(TOOL_PREFIX)) return;
      await takeTurns(sessionID, tool, args);
      await inOrder(async () => member.calling(await sessions.rootOf(sessionID), tool.slice(TOOL_PREFIX.length), args));
    },
    async "tool.execute.after"({ tool, sessionID }, result) {
      const paths = editedBy(tool, result);
      if (paths.length) inOrder(async () => member.edited(await sessions.rootOf(sessionID), paths));
      // Kilo hides from a running turn whatever is added to it, and starts no other turn for that.
      if (settings.harness === "kilo") return;
      // The result is stored later, so an envelope in it would look as if it had yet to be delivered.
      if (tool.startsWith(TOOL_PREFIX) && JSON.stringify(result ?? "").includes("<transit ")) return;
      // An interrupted command still has a result, but its turn has no next step that would take a message along.
      if (String(result?.output).includes(INTERRUPTED)) return;
      await inOrder(() => member.betweenSteps(sessionID));
    },
    async dispose() {
      await inOrder(() => member.close());
      member = null;
      window.close();
    },
  };
}

/** Adds the MCP server and its permissions, where the user has not set them, and gives that server. */
function configure(config, settings) {
  const local = { type: "local", command: settings.command, environment: { TRANSIT_DATA_DIR: dataFolder(settings) } };
  const chosen = config.mcp?.transit;
  const tools = { timeout: CALL_TIMEOUT_MS, ...(chosen?.type ? {} : local), ...chosen };
  config.mcp = { ...config.mcp, transit: tools };

  // The last rule that matches wins: ours go after the user's general ones, and before theirs for Transit.
  const { permission = {} } = config;
  const rules = Object.entries(typeof permission === "string" ? { "*": permission } : permission);
  const isSpecific = ([pattern]) => pattern.startsWith(TOOL_PREFIX);
  const approval = permission[`${TOOL_PREFIX}*`] === "deny" ? "deny" : "ask";
  config.permission = Object.fromEntries([
    ...rules.filter((rule) => !isSpecific(rule)),
    [`${TOOL_PREFIX}*`, "allow"],
    ...settings.needsApproval.map((tool) => [TOOL_PREFIX + tool, approval]),
    ...rules.filter(isSpecific),
  ]);
  return tools;
}
