/** Calls `handle` with each JSON object of a newline-delimited stream. A bad line spoils no other. */
export function onLines(stream, handle) {
  let rest = "";
  stream.setEncoding("utf8");
  stream.on("data", (chunk) => {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      try {
        handle(JSON.parse(line));
      } catch {
        // An exception that got out of here would end the harness.
      }
    }
  });
}
