// The files that a tool of Pi or OMP has written, from its result.

import { homedir } from "node:os";
import { resolve } from "node:path";

export function editedBy({ toolName, isError, input, details }, cwd, isOmp) {
  if (isError || !["write", "edit"].includes(toolName)) return [];
  // OMP's arguments may be a patch, or an address that is no file. Its result says what was written.
  const paths = isOmp ? namedIn(details ?? {}) : [input?.path];
  return paths.filter((path) => path && typeof path === "string").map((path) => resolve(cwd, expanded(path)));
}

function namedIn(details) {
  const files = details.perFileResults ?? [details];
  return files.filter(({ isError }) => !isError).flatMap((file) => [file.resolvedPath, file.path, file.sourcePath]);
}

// As Pi reads a path.
function expanded(path) {
  return path.replace(/^@/, "").replace(/^~(?=\/)/, homedir);
}
