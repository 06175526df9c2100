// The files that a tool of OpenCode has written, from its result. A tool that fails has no result.

export function editedBy(tool, result) {
  return namedIn(tool, result?.metadata ?? {}).filter((path) => typeof path === "string");
}

function namedIn(tool, { filepath, filediff, files = [] }) {
  if (tool === "write") return [filepath];
  if (tool === "edit") return [filediff?.file];
  if (tool === "apply_patch") return files.flatMap(({ filePath, movePath }) => [filePath, movePath]);
  return [];
}
