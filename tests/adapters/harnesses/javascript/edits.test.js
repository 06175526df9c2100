import assert from "node:assert/strict";
import { homedir } from "node:os";
import { test } from "node:test";

import { editedBy as editedByOpenCode } from "./opencode/edits.js";
import { editedBy } from "./pi/edits.js";

test("Pi's paths are read as Pi reads them, and count only for a write that succeeded", () => {
  const edited = (toolName, path, isError) => editedBy({ toolName, input: { path }, isError }, "/shop", false);
  assert.deepEqual([...edited("write", "@a"), ...edited("edit", "~/b")], ["/shop/a", `${homedir()}/b`]);
  assert.deepEqual([...edited("read", "a"), ...edited("edit", "a", true), ...edited("write", 7)], []);
});

test("OMP's come from the result, with both ends of a move", () => {
  const edited = (toolName, details) => editedBy({ toolName, input: { path: "xd://tool" }, details }, "/shop", true);
  const perFileResults = [{ path: "/new", sourcePath: "/old" }, { path: "/failed", isError: true }];
  assert.deepEqual(edited("edit", { perFileResults }), ["/new", "/old"]);
  assert.deepEqual([...edited("write", { resolvedPath: "/a" }), ...edited("write")], ["/a"]);
});

test("OpenCode's patch counts with all its files", () => {
  const metadata = { files: [{ filePath: "/a" }, { filePath: "/old", movePath: "/new" }] };
  assert.deepEqual(editedByOpenCode("apply_patch", { metadata }), ["/a", "/old", "/new"]);
  assert.deepEqual([...editedByOpenCode("read", { metadata }), ...editedByOpenCode("write")], []);
});
