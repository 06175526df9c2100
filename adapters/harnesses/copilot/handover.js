// `/clear` ends the extension's process and starts another. A note tells that one whose address it keeps.

import { mkdirSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const FRESH_MS = 60_000;

export function leaveNote(dataFolder, sessionId) {
  try {
    mkdirSync(notesIn(dataFolder), { recursive: true, mode: 0o700 });
    writeFileSync(ownNoteIn(dataFolder), sessionId);
  } catch {
    // The next session then gets an address of its own.
  }
}

/** The id of the session that has just ended in this window, if any. */
export function takeNote(dataFolder) {
  try {
    dropStaleNotes(notesIn(dataFolder));
    const sessionId = readFileSync(ownNoteIn(dataFolder), "utf8");
    rmSync(ownNoteIn(dataFolder));
    return sessionId;
  } catch {
    return undefined;
  }
}

function dropStaleNotes(folder) {
  for (const name of readdirSync(folder)) {
    const note = join(folder, name);
    if (Date.now() - statSync(note, { throwIfNoEntry: false })?.mtimeMs > FRESH_MS) rmSync(note, { force: true });
  }
}

function notesIn(dataFolder) {
  return join(dataFolder, "adapters", "copilot");
}

function ownNoteIn(dataFolder) {
  return join(notesIn(dataFolder), String(process.ppid));
}
