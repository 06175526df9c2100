// The extension for Copilot CLI. Each session of a window runs it in a process of its own.

import { Adapter } from "../javascript/adapter.js";
import { Activity } from "./activity.js";
import { leaveNote, takeNote } from "./handover.js";
import { Session } from "./session.js";
import { transitToolIn } from "./transcript.js";

/** `copilot` is the session as Copilot's SDK gives it. */
export async function extension(copilot, settings) {
  // The MCP server and the hooks always use the data folder that was installed, so this must too.
  delete process.env.TRANSIT_DATA_DIR;
  const activity = new Activity();
  const session = new Session(copilot, activity);
  let adapter;
  let title;

  const report = () => adapter?.link.report(activity.status, title, activity.need);

  async function rename() {
    title = chosenTitle(await copilot.rpc.metadata.snapshot());
    report();
  }

  copilot.on((event) => {
    const { type, data } = event;
    session.follow(event);
    activity.follow(event);
    report();
    if (type === "session.title_changed") rename().catch(() => {});
    if (type === "tool.execution_complete") adapter?.link.reportEdits((data.fileEdits ?? []).map(({ path }) => path));
    const tool = transitToolIn(event);
    if (tool) adapter?.link.announce(tool, data.arguments);
  });

  const snapshot = await copilot.rpc.metadata.snapshot();
  activity.joined((await copilot.rpc.metadata.isProcessing()).processing);
  title = chosenTitle(snapshot);
  const predecessor = takeNote(settings.folder);
  const registration = {
    harness: "copilot",
    session_id: copilot.sessionId,
    pid: process.ppid,
    cwd: snapshot.workingDirectory,
    title,
    status: activity.status,
    ...activity.need,
    replaces: predecessor === copilot.sessionId ? undefined : predecessor,
  };
  adapter = new Adapter(settings, registration, session);

  // Copilot does not say whether it is clearing the session or closing it.
  process.once("SIGTERM", async () => {
    leaveNote(settings.folder, adapter.link.knownAs);
    session.leave();
    await adapter.end().finally(() => process.exit(0));
  });
}

// A title that Copilot has made is the text of the first prompt, which is not for others to read.
function chosenTitle({ workspace }) {
  return workspace?.user_named ? workspace.name : "";
}
